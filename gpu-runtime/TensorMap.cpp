#include "TensorMap.h"

#include <cstring>

using namespace raddle_runtime;

static CUtensorMapDataType getDataType(const Matrix &matrix) {
  if (matrix.elementBytes == 4)
    return matrix.isTF32 ? CU_TENSOR_MAP_DATA_TYPE_TFLOAT32
                         : CU_TENSOR_MAP_DATA_TYPE_UINT32;
  return matrix.elementBytes == 2 ? CU_TENSOR_MAP_DATA_TYPE_UINT16
                                  : CU_TENSOR_MAP_DATA_TYPE_UINT8;
}

static CUtensorMapSwizzle getSwizzle(int64_t bytes) {
  if (bytes == 32)
    return CU_TENSOR_MAP_SWIZZLE_32B;
  return bytes == 64 ? CU_TENSOR_MAP_SWIZZLE_64B : CU_TENSOR_MAP_SWIZZLE_128B;
}

Status raddle_runtime::encodeTensorMap(const Driver &driver,
                                       const Matrix &matrix, void *map) {
  CUtensorMap encoded{};
  // The driver refuses an empty matrix, which no kernel touches.
  if (matrix.length > 0 && matrix.lines > 0 && matrix.address) {
    cuuint64_t sizes[] = {static_cast<cuuint64_t>(matrix.length),
                          static_cast<cuuint64_t>(matrix.lines),
                          cuuint64_t{1} << 30};
    cuuint64_t strides[] = {
        static_cast<cuuint64_t>(matrix.stride * matrix.elementBytes), 16};
    cuuint32_t box[] = {static_cast<cuuint32_t>(matrix.boxLength),
                        static_cast<cuuint32_t>(matrix.boxLines), 1};
    cuuint32_t steps[] = {1, 1, 1};
    RADDLE_TRY(driver.cuTensorMapEncodeTiled(
        &encoded, getDataType(matrix), 3, matrix.address, sizes, strides, box,
        steps, CU_TENSOR_MAP_INTERLEAVE_NONE,
        getSwizzle(matrix.boxLength * matrix.elementBytes),
        CU_TENSOR_MAP_L2_PROMOTION_L2_128B, CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE));
  }
  std::memcpy(map, &encoded, sizeof(encoded));
  return {};
}
