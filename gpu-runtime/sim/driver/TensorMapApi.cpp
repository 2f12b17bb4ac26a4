//===- TensorMapApi.cpp - Tensor maps -------------------------------------===//

#include "driver/Device.h"
#include "machine/TensorMap.h"

#include <algorithm>
#include <cstdio>
#include <cstring>

using namespace raddle::sim;

static void requireInRange(const char *name, uint32_t index, uint64_t value,
                           uint64_t most) {
  if (value == 0 || value > most)
    throw Error(
        CUDA_ERROR_INVALID_VALUE,
        concat(name, "[", index, "] is ", value, ", not from 1 to ", most));
}

static Type typeOf(CUtensorMapDataType dataType) {
  // In the order of CUtensorMapDataType.
  static constexpr std::array types = {
      Type::U8,  Type::U16,  Type::U32, Type::S32, Type::U64,
      Type::S64, Type::F16,  Type::F32, Type::F64, Type::BF16,
      Type::F32, Type::TF32, Type::TF32};
  requireValid(static_cast<size_t>(dataType) < types.size(),
               "tensorDataType is unknown, or a packed type");
  return types[dataType];
}

static void setAddress(TensorMap &map, void *address) {
  map.address = reinterpret_cast<uintptr_t>(address);
  requireValid(map.address % 16 == 0, "globalAddress is not a multiple of 16");
}

static void requireAligned(const CUtensorMap *encoded) {
  requireValid(encoded && reinterpret_cast<uintptr_t>(encoded) %
                                  TensorMap::alignment ==
                              0,
               "tensorMap is null or not aligned to 64 bytes");
}

/// cuda.h wants each stride to cover the dimension before it. CUTLASS and
/// Triton list dimensions in any order, and give a stride of 0 to a broadcast,
/// so only the dimensions that move are compared, in the order of the strides.
static std::string findOverlap(const TensorMap &map) {
  std::vector<uint32_t> axes;
  for (uint32_t axis = 0; axis < map.rank; ++axis)
    if (map.sizes[axis] > 1 && map.strides[axis] != 0)
      axes.push_back(axis);
  std::ranges::sort(axes, {}, [&](uint32_t axis) { return map.strides[axis]; });
  for (size_t next = 1; next < axes.size(); ++next) {
    uint32_t inner = axes[next - 1];
    uint32_t outer = axes[next];
    if (map.strides[outer] / map.strides[inner] < map.sizes[inner])
      return concat("globalStrides[", outer - 1, "] is ", map.strides[outer],
                    ", which does not cover the ", map.sizes[inner],
                    " steps of ", map.strides[inner], " bytes in dimension ",
                    inner);
  }
  return {};
}

/// An address outside all allocations may be one that is replaced later.
static std::string findOverrun(const TensorMap &map, const AddressMap &memory) {
  const Allocation *allocation = memory.find(map.address);
  if (!allocation)
    return {};
  unsigned __int128 bytes = bytesOf(map.type);
  for (uint32_t axis = 0; axis < map.rank; ++axis)
    bytes +=
        static_cast<unsigned __int128>(map.sizes[axis] - 1) * map.strides[axis];
  if (bytes <= allocation->bytes && allocation->holds(map.address, bytes))
    return {};
  return concat("the tensor reaches past the end of ", allocation->describe());
}

/// Some programs rely on such maps, so the policy for races decides.
static void checkExtent(const TensorMap &map, const Device &device) {
  std::string problem = findOverlap(map);
  if (problem.empty())
    problem = findOverrun(map, device.memory());
  if (problem.empty() || device.settings.races == RacePolicy::Off)
    return;
  if (device.settings.races == RacePolicy::Error)
    throw Error(CUDA_ERROR_INVALID_VALUE,
                problem + " (RADDLE_SIM_RACES=warn allows this)");
  std::fprintf(stderr, "raddle-sim: warning: tensor map: %s\n",
               problem.c_str());
}

/// All but the box.
static TensorMap
describe(const Device &device, CUtensorMapDataType dataType, cuuint32_t rank,
         void *address, const cuuint64_t *sizes, const cuuint64_t *strides,
         const cuuint32_t *steps, CUtensorMapInterleave interleave,
         CUtensorMapSwizzle swizzle, CUtensorMapL2promotion promotion,
         CUtensorMapFloatOOBfill fill) {
  if (device.settings.chip.sm < 90)
    throw Error(CUDA_ERROR_NOT_SUPPORTED,
                concat(device.settings.chip.name, " has no tensor maps"));
  if (interleave != CU_TENSOR_MAP_INTERLEAVE_NONE)
    throw Error(CUDA_ERROR_NOT_SUPPORTED,
                "interleaved layouts are not simulated");
  requireValid(rank >= 1 && rank <= TensorMap::maxRank,
               "tensorRank is not from 1 to 5");
  requireValid(sizes && steps && (strides || rank == 1),
               "an array of sizes or strides is null");
  requireValid(swizzle <= CU_TENSOR_MAP_SWIZZLE_128B,
               "swizzle is not none, 32B, 64B or 128B");
  requireValid(promotion <= CU_TENSOR_MAP_L2_PROMOTION_L2_256B,
               "l2Promotion is unknown");

  TensorMap map{};
  setAddress(map, address);
  map.type = typeOf(dataType);
  map.rank = rank;
  map.swizzleBytes = swizzle == CU_TENSOR_MAP_SWIZZLE_NONE ? 0 : 16 << swizzle;
  map.fillsNaN = fill == CU_TENSOR_MAP_FLOAT_OOB_FILL_NAN_REQUEST_ZERO_FMA;
  requireValid(fill == CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE ||
                   (map.fillsNaN && isFloat(map.type)),
               "oobFill is unknown, or asks for NaN in an integer type");
  for (uint32_t axis = 0; axis < rank; ++axis) {
    requireInRange("globalDim", axis, sizes[axis], uint64_t{1} << 32);
    requireInRange("elementStrides", axis, steps[axis], 8);
    map.sizes[axis] = sizes[axis];
    // Without interleaving, the innermost step has no effect.
    map.steps[axis] = axis == 0 ? 1 : steps[axis];
    map.strides[axis] = axis == 0 ? bytesOf(map.type) : strides[axis - 1];
    if (axis != 0 &&
        (map.strides[axis] % 16 != 0 || map.strides[axis] >> 40 != 0))
      throw Error(CUDA_ERROR_INVALID_VALUE,
                  concat("globalStrides[", axis - 1, "] is ", map.strides[axis],
                         ", not a multiple of 16 below 2^40"));
  }
  return map;
}

static void finish(const Device &device, TensorMap &map, CUtensorMap *encoded) {
  requireAligned(encoded);
  uint32_t rowBytes = map.box[0] * bytesOf(map.type);
  if (rowBytes % 16 != 0 ||
      (map.swizzleBytes != 0 && rowBytes > map.swizzleBytes))
    throw Error(CUDA_ERROR_INVALID_VALUE,
                concat(map.isIm2col ? "channelsPerPixel" : "boxDim[0]",
                       " spans ", rowBytes,
                       " bytes; it must be a multiple of 16, and no wider "
                       "than the swizzle"));
  checkExtent(map, device);
  map.seal();
  std::memcpy(static_cast<void *>(encoded), &map, sizeof(map));
}

extern "C" {

CUresult cuTensorMapEncodeTiled(
    CUtensorMap *encoded, CUtensorMapDataType dataType, cuuint32_t rank,
    void *address, const cuuint64_t *sizes, const cuuint64_t *strides,
    const cuuint32_t *box, const cuuint32_t *steps,
    CUtensorMapInterleave interleave, CUtensorMapSwizzle swizzle,
    CUtensorMapL2promotion promotion, CUtensorMapFloatOOBfill fill) {
  return enter([&](Device &device) {
    TensorMap map = describe(device, dataType, rank, address, sizes, strides,
                             steps, interleave, swizzle, promotion, fill);
    requireValid(box, "boxDim is null");
    for (uint32_t axis = 0; axis < rank; ++axis) {
      requireInRange("boxDim", axis, box[axis], 256);
      map.box[axis] = box[axis];
    }
    finish(device, map, encoded);
  });
}

/// cuda.h lists the corners as {D, H, W}, but CUTLASS passes W first.
CUresult cuTensorMapEncodeIm2col(
    CUtensorMap *encoded, CUtensorMapDataType dataType, cuuint32_t rank,
    void *address, const cuuint64_t *sizes, const cuuint64_t *strides,
    const int *lower, const int *upper, cuuint32_t channels, cuuint32_t pixels,
    const cuuint32_t *steps, CUtensorMapInterleave interleave,
    CUtensorMapSwizzle swizzle, CUtensorMapL2promotion promotion,
    CUtensorMapFloatOOBfill fill) {
  return enter([&](Device &device) {
    TensorMap map = describe(device, dataType, rank, address, sizes, strides,
                             steps, interleave, swizzle, promotion, fill);
    requireValid(rank >= 3, "tensorRank is not from 3 to 5");
    requireValid(lower && upper, "a corner is null");
    requireValid(channels - 1 < 256, "channelsPerPixel is not from 1 to 256");
    requireValid(pixels - 1 < 1024, "pixelsPerColumn is not from 1 to 1024");
    map.isIm2col = true;
    map.box = {static_cast<uint16_t>(channels), static_cast<uint16_t>(pixels),
               1, 1, 1};
    const int limit = 1 << (map.offsetBits() - 1);
    for (uint32_t axis = 0; axis + 2 < rank; ++axis) {
      for (int corner : {lower[axis], upper[axis]})
        if (corner < -limit || corner >= limit)
          throw Error(CUDA_ERROR_INVALID_VALUE,
                      concat("a corner's offset is ", corner, ", not from ",
                             -limit, " to ", limit - 1));
      requireValid(lower[axis] <
                       static_cast<int64_t>(sizes[axis + 1]) + upper[axis],
                   "no pixel lies between the corners");
      map.lower[axis] = static_cast<int16_t>(lower[axis]);
      map.upper[axis] = static_cast<int16_t>(upper[axis]);
    }
    finish(device, map, encoded);
  });
}

CUresult cuTensorMapReplaceAddress(CUtensorMap *encoded, void *address) {
  return enter([&](Device &) {
    requireAligned(encoded);
    TensorMap map;
    std::memcpy(&map, static_cast<void *>(encoded), sizeof(map));
    requireValid(map.isIntact(), "tensorMap has not been encoded");
    setAddress(map, address);
    map.seal();
    std::memcpy(static_cast<void *>(encoded), &map, sizeof(map));
  });
}

} // extern "C"
