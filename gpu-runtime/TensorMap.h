// Describes a matrix to TMA.

#ifndef RADDLE_GPU_RUNTIME_TENSORMAP_H
#define RADDLE_GPU_RUNTIME_TENSORMAP_H

#include "Driver.h"

#include <cstdint>

namespace raddle_runtime {

/// Sizes count elements. A box's lines are swizzled over their whole length.
struct Matrix {
  void *address;
  int64_t elementBytes;
  /// Whether reads round f32 elements to TF32.
  bool isTF32;
  int64_t length, lines, stride;
  int64_t boxLength, boxLines;
};

/// The map has a third coordinate, which moves the matrix by 16 bytes a step.
/// So a kernel can lay out its batches in any way. `map` need not be aligned.
Status encodeTensorMap(const Driver &driver, const Matrix &matrix, void *map);

} // namespace raddle_runtime

#endif // RADDLE_GPU_RUNTIME_TENSORMAP_H
