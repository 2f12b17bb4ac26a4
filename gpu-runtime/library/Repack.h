#ifndef RADDLE_GPU_RUNTIME_LIBRARY_REPACK_H
#define RADDLE_GPU_RUNTIME_LIBRARY_REPACK_H

#include "View.h"
#include "gpu-runtime/Device.h"

namespace raddle_runtime {

/// Copies between views of any strides and alignment, for arguments that are
/// not laid out as the kernels expect.
class Repacker {
public:
  explicit Repacker(Device &device) : device(device) {}
  Repacker(const Repacker &) = delete;
  Repacker &operator=(const Repacker &) = delete;
  ~Repacker();

  Status copy(const View &to, const View &from);

private:
  Device &device;
  /// Loaded when it is first needed.
  CUmodule module = nullptr;
  Function kernel{"raddle_repack"};
};

} // namespace raddle_runtime

#endif // RADDLE_GPU_RUNTIME_LIBRARY_REPACK_H
