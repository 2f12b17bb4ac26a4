#include "TensorMap.h"

#include <algorithm>
#include <array>
#include <cstring>

using namespace raddle_runtime;

constexpr size_t kMaxRank = 5;

static CUtensorMapDataType getDataType(const MappedTensor &tensor) {
  if (tensor.elementBytes == 4)
    return tensor.isTF32 ? CU_TENSOR_MAP_DATA_TYPE_TFLOAT32
                         : CU_TENSOR_MAP_DATA_TYPE_UINT32;
  return tensor.elementBytes == 2 ? CU_TENSOR_MAP_DATA_TYPE_UINT16
                                  : CU_TENSOR_MAP_DATA_TYPE_UINT8;
}

static CUtensorMapSwizzle getSwizzle(int64_t bytes) {
  if (bytes == 32)
    return CU_TENSOR_MAP_SWIZZLE_32B;
  return bytes == 64 ? CU_TENSOR_MAP_SWIZZLE_64B : CU_TENSOR_MAP_SWIZZLE_128B;
}

/// In bytes. A dimension of size 1 is never stepped along, but the driver's
/// rule binds it too, so it takes a stride that fits between its neighbours.
static std::array<cuuint64_t, kMaxRank> getStrides(const MappedTensor &tensor) {
  std::array<cuuint64_t, kMaxRank> strides{};
  cuuint64_t covered = (tensor.dims[0].size * tensor.elementBytes + 15) & ~15;
  for (size_t axis = 1; axis < tensor.dims.size(); ++axis) {
    std::span<const MapDim> rest = tensor.dims.subspan(axis);
    auto stepped = std::ranges::find_if(
        rest, [](const MapDim &dim) { return dim.size != 1; });
    strides[axis] =
        stepped == rest.end() ? covered : stepped->stride * tensor.elementBytes;
    covered = strides[axis] * tensor.dims[axis].size;
  }
  return strides;
}

static Status encode(const Driver &driver, const MappedTensor &tensor,
                     CUtensorMap &map) {
  std::array<cuuint64_t, kMaxRank> sizes{};
  std::array<cuuint32_t, kMaxRank> box{};
  std::ranges::transform(tensor.dims, sizes.begin(), &MapDim::size);
  std::ranges::transform(tensor.dims, box.begin(), &MapDim::box);
  std::array<cuuint64_t, kMaxRank> strides = getStrides(tensor);
  std::array<cuuint32_t, kMaxRank> steps = {1, 1, 1, 1, 1};
  CUtensorMapSwizzle swizzle = getSwizzle(box[0] * tensor.elementBytes);
  if (!tensor.windows)
    return driver.cuTensorMapEncodeTiled(
        &map, getDataType(tensor), tensor.dims.size(), tensor.address,
        sizes.data(), strides.data() + 1, box.data(), steps.data(),
        CU_TENSOR_MAP_INTERLEAVE_NONE, swizzle,
        CU_TENSOR_MAP_L2_PROMOTION_L2_128B, CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE);

  // The upper corner is the last window's start, counted from the last pixel.
  std::array<int, kMaxRank> lower{}, upper{};
  for (size_t axis = 0; axis + 2 < tensor.dims.size(); ++axis) {
    auto [start, count, step] = tensor.windows[axis];
    lower[axis] = static_cast<int>(start);
    upper[axis] = static_cast<int>(start + ((count - 1) * step) + 1 -
                                   tensor.dims[axis + 1].size);
    steps[axis + 1] = step;
  }
  return driver.cuTensorMapEncodeIm2col(
      &map, getDataType(tensor), tensor.dims.size(), tensor.address,
      sizes.data(), strides.data() + 1, lower.data(), upper.data(), box[0],
      box[1], steps.data(), CU_TENSOR_MAP_INTERLEAVE_NONE, swizzle,
      CU_TENSOR_MAP_L2_PROMOTION_L2_128B, CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE);
}

Status raddle_runtime::encodeTensorMap(const Driver &driver,
                                       const MappedTensor &tensor, void *map) {
  CUtensorMap encoded{};
  // The driver refuses an empty tensor, which no kernel touches.
  if (std::ranges::all_of(tensor.dims,
                          [](const MapDim &dim) { return dim.size > 0; }))
    RADDLE_TRY(encode(driver, tensor, encoded));
  std::memcpy(map, &encoded, sizeof(encoded));
  return {};
}
