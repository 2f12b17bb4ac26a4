// An array in device memory.

#ifndef RADDLE_GPU_RUNTIME_LIBRARY_VIEW_H
#define RADDLE_GPU_RUNTIME_LIBRARY_VIEW_H

#include <cstdint>
#include <span>
#include <string>

namespace raddle_runtime {

/// What kernels assume of the start of every buffer.
constexpr uintptr_t kBufferAlignment = 16;

struct View {
  /// The element whose indices are all zero.
  char *data = nullptr;
  int64_t elementBytes = 0;
  std::span<int64_t> sizes;
  std::span<int64_t> strides;

  bool isEmpty() const;
  bool isDense() const;
  /// Of the elements alone, whatever lies between them.
  int64_t countBytes() const;
  /// From the lowest byte to past the highest.
  std::pair<char *, char *> getExtent() const;
  /// False if the strides span more bytes than any memory has.
  bool hasExtent() const;
  bool extentMeets(const View &other) const;
  void setDenseStrides();
  /// As in "37x129".
  std::string formatShape() const;
};

} // namespace raddle_runtime

#endif // RADDLE_GPU_RUNTIME_LIBRARY_VIEW_H
