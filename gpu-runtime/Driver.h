// The CUDA Driver API, loaded at run time. The simulator is one more library
// that implements it, so everything above this file has one code path.

#ifndef RADDLE_GPU_RUNTIME_DRIVER_H
#define RADDLE_GPU_RUNTIME_DRIVER_H

#include "Status.h"

#include <cuda.h>

#include <memory>
#include <optional>
#include <string_view>

// cuda.h offers only the newest form of these, which older drivers lack.
#undef cuEventElapsedTime
extern "C" {
CUresult cuEventElapsedTime(float *, CUevent, CUevent);
// NOLINTNEXTLINE(readability-identifier-naming): the driver's name.
CUresult cuStreamGetCaptureInfo_v2(CUstream, CUstreamCaptureStatus *,
                                   cuuint64_t *, CUgraph *,
                                   const CUgraphNode **, size_t *);
}

// cuda.h renames many of these to versioned symbols, as in cuMemFree_v2. The
// renaming reaches the members, their users and the look-up alike. Each must be
// in the driver of CUDA 12.0.
#define RADDLE_DRIVER_CALLS(X)                                                 \
  X(cuCtxGetCurrent)                                                           \
  X(cuCtxGetDevice)                                                            \
  X(cuCtxPopCurrent)                                                           \
  X(cuCtxPushCurrent)                                                          \
  X(cuCtxSetCurrent)                                                           \
  X(cuCtxSynchronize)                                                          \
  X(cuDeviceGet)                                                               \
  X(cuDeviceGetAttribute)                                                      \
  X(cuDeviceGetMemPool)                                                        \
  X(cuDeviceGetName)                                                           \
  X(cuDevicePrimaryCtxRelease)                                                 \
  X(cuDevicePrimaryCtxRetain)                                                  \
  X(cuDeviceTotalMem)                                                          \
  X(cuEventCreate)                                                             \
  X(cuEventDestroy)                                                            \
  X(cuEventElapsedTime)                                                        \
  X(cuEventRecord)                                                             \
  X(cuEventSynchronize)                                                        \
  X(cuFuncSetAttribute)                                                        \
  X(cuGraphAddKernelNode)                                                      \
  X(cuGraphCreate)                                                             \
  X(cuGraphDestroy)                                                            \
  X(cuGraphExecDestroy)                                                        \
  X(cuGraphExecKernelNodeSetParams)                                            \
  X(cuGraphInstantiateWithFlags)                                               \
  X(cuGraphLaunch)                                                             \
  X(cuGraphRetainUserObject)                                                   \
  X(cuInit)                                                                    \
  X(cuLaunchKernel)                                                            \
  X(cuLaunchKernelEx)                                                          \
  X(cuMemAlloc)                                                                \
  X(cuMemAllocAsync)                                                           \
  X(cuMemAllocManaged)                                                         \
  X(cuMemFree)                                                                 \
  X(cuMemFreeAsync)                                                            \
  X(cuMemFreeHost)                                                             \
  X(cuMemHostAlloc)                                                            \
  X(cuMemHostRegister)                                                         \
  X(cuMemHostUnregister)                                                       \
  X(cuMemPoolGetAttribute)                                                     \
  X(cuMemPoolSetAttribute)                                                     \
  X(cuMemcpyAsync)                                                             \
  X(cuMemcpyDtoDAsync)                                                         \
  X(cuMemcpyDtoHAsync)                                                         \
  X(cuMemcpyHtoDAsync)                                                         \
  X(cuMemsetD16Async)                                                          \
  X(cuMemsetD32Async)                                                          \
  X(cuMemsetD8Async)                                                           \
  X(cuModuleGetFunction)                                                       \
  X(cuModuleLoadDataEx)                                                        \
  X(cuModuleUnload)                                                            \
  X(cuPointerGetAttribute)                                                     \
  X(cuStreamCreate)                                                            \
  X(cuStreamDestroy)                                                           \
  X(cuStreamGetCaptureInfo_v2)                                                 \
  X(cuStreamGetId)                                                             \
  X(cuStreamSynchronize)                                                       \
  X(cuStreamWaitEvent)                                                         \
  X(cuTensorMapEncodeIm2col)                                                   \
  X(cuTensorMapEncodeTiled)                                                    \
  X(cuThreadExchangeStreamCaptureMode)                                         \
  X(cuUserObjectCreate)                                                        \
  X(cuUserObjectRelease)

namespace raddle_runtime {

enum class DeviceChoice { Auto, Gpu, Simulator };

/// Reads "auto", "gpu" or "sim".
std::optional<DeviceChoice> parseDeviceChoice(std::string_view name);

/// A function of the driver. Calling it gives a Status that names the function
/// and the driver's error.
template <typename Signature>
struct DriverCall;

struct DriverCallBase {
  const char *name = nullptr;
  decltype(&::cuGetErrorName) getErrorName = nullptr;

  Status describe(CUresult result) const;
};

template <typename... Parameters>
struct DriverCall<CUresult(Parameters...)> : DriverCallBase {
  CUresult (*function)(Parameters...) = nullptr;

  /// For callers that act on the code itself.
  CUresult getCode(Parameters... arguments) const {
    return function(arguments...);
  }
  Status operator()(Parameters... arguments) const {
    CUresult result = getCode(arguments...);
    return result == CUDA_SUCCESS ? Status() : describe(result);
  }
};

/// An initialised driver with at least one device. Its library stays loaded
/// until the process ends.
class Driver {
public:
  /// `Auto` obeys RADDLE_DEVICE, and otherwise takes the GPU where there is
  /// one. The simulator is RADDLE_SIM, or the one installed with this code.
  static Status load(DeviceChoice choice, std::unique_ptr<Driver> &driver);

  /// Takes the driver or the simulator in this file.
  Status open(const std::string &path);

  bool isSimulator() const { return simulatorStats != nullptr; }

  /// The driver stops at exit, before some of the program's destructors run.
  bool hasShutDown() const;

  /// The simulator's counters, as JSON. It lists launches once it was asked.
  std::string getSimulatorStats() const;
  /// Has the simulator give each later launch a floor, and put off a large
  /// one's arithmetic until its results are read.
  void askForFloors() const { simulatorFloors(/*maySample=*/1); }

  /// Says which device this is, as in "the GPU (NVIDIA H100)".
  std::string describe(CUdevice device) const;

  /// Loads a cubin, a fatbin or null-terminated PTX. A failure quotes the
  /// driver's log.
  Status loadModule(const void *code, CUmodule &module,
                    std::optional<int> optimizationLevel = {}) const;

// NOLINTNEXTLINE(bugprone-macro-parentheses): the argument is declared.
#define RADDLE_DECLARE(function) DriverCall<decltype(::function)> function;
  RADDLE_DRIVER_CALLS(RADDLE_DECLARE)
  /// Null before CUDA 12.3.
  RADDLE_DECLARE(cuGraphAddDependencies)
#undef RADDLE_DECLARE

private:
  size_t (*simulatorStats)(char *, size_t) = nullptr;
  void (*simulatorFloors)(int) = nullptr;
};

/// Makes a context the thread's current one for as long as this lives.
class ContextScope {
public:
  ContextScope(const Driver &driver, CUcontext context);
  ContextScope(const ContextScope &) = delete;
  ContextScope &operator=(const ContextScope &) = delete;
  ~ContextScope();

private:
  const Driver &driver;
  bool pushed = false;
};

} // namespace raddle_runtime

#endif // RADDLE_GPU_RUNTIME_DRIVER_H
