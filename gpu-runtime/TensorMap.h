// Describes a tensor to TMA.

#ifndef RADDLE_GPU_RUNTIME_TENSORMAP_H
#define RADDLE_GPU_RUNTIME_TENSORMAP_H

#include "Driver.h"

#include <cstdint>
#include <span>

namespace raddle_runtime {

/// In elements. Host code writes these as three numbers in a row.
struct MapDim {
  int64_t size, stride, box;
};

/// A convolution's windows along one dimension of its pixels.
struct MapWindows {
  int64_t start, count, step;
};

/// A box is swizzled over its whole first dimension.
struct MappedTensor {
  void *address;
  int64_t elementBytes;
  /// Whether reads round f32 elements to TF32.
  bool isTF32;
  /// Two to five, from the innermost out. Unless its size is 1, each has a
  /// stride that covers those before it.
  std::span<const MapDim> dims;
  /// Null, or one for each dimension but the first and the last. The second
  /// dimension's `box` then counts windows.
  const MapWindows *windows = nullptr;
};

/// `map` need not be aligned.
Status encodeTensorMap(const Driver &driver, const MappedTensor &tensor,
                       void *map);

} // namespace raddle_runtime

#endif // RADDLE_GPU_RUNTIME_TENSORMAP_H
