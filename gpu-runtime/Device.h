// One device, with the one stream on which all of a program's work is ordered.

#ifndef RADDLE_GPU_RUNTIME_DEVICE_H
#define RADDLE_GPU_RUNTIME_DEVICE_H

#include "Driver.h"
#include "Replay.h"

#include <array>
#include <cstdint>
#include <unordered_map>
#include <vector>

namespace raddle_runtime {

/// A loaded kernel.
struct Function {
  std::string name;
  CUfunction handle = nullptr;
  /// The dynamic shared memory that it may use without asking for more.
  /// The driver's own default depends on the kernel's static shared memory.
  int64_t allowedSharedBytes = 0;
  /// Needed of a kernel that is launched during a call.
  std::vector<uint32_t> argumentSizes = {};
};

/// A kernel of the runtime's own, which is loaded when it is first needed.
struct BuiltInKernel {
  const char *name;
  const char *ptx;
};

struct LaunchShape {
  std::array<int64_t, 3> grid;
  std::array<int64_t, 3> block;
  int64_t sharedBytes;
  /// The kernel itself waits for the launch before it.
  bool startsEarly = false;
};

/// What the runtime counts by itself, for devices that count nothing.
struct Counters {
  struct Launch {
    std::string kernel;
    LaunchShape shape;
    double microseconds = 0;
  };
  size_t hostToDeviceBytes = 0;
  size_t deviceToHostBytes = 0;
  size_t deviceToDeviceBytes = 0;
  size_t heldBytes = 0;
  size_t peakBytes = 0;
  /// Kept only after Device::recordLaunches.
  std::vector<Launch> launches;
};

/// Where device memory comes from, if not from the device's pool.
class Allocator {
public:
  virtual Status allocate(size_t bytes, void *&address) = 0;
  virtual Status release(void *address) = 0;

protected:
  ~Allocator() = default;
};

class Device {
public:
  /// Opens the first device, and makes its primary context the thread's.
  static Status open(DeviceChoice choice, std::unique_ptr<Device> &device);
  /// Takes the device of the thread's context. A thread with no context gets
  /// the one that `open` would give it.
  static Status borrow(std::unique_ptr<Driver> driver,
                       std::unique_ptr<Device> &device);

  Device(const Device &) = delete;
  Device &operator=(const Device &) = delete;
  ~Device();

  const Driver &getDriver() const { return *driver; }
  std::string describe() const { return driver->describe(handle); }
  /// The compute capability, as in 90 for 9.0.
  int getCapability() const { return capability; }
  int getMultiprocessors() const { return multiprocessors; }
  int getMostSharedBytes() const { return mostSharedBytes; }
  CUcontext getContext() const { return context; }

  /// Directs all later work to a stream of the caller's, which may be
  /// capturing.
  Status useStream(CUstream callers);
  /// Directs it to one that no other work waits for.
  Status useOwnStream();
  CUstream getStream() const { return stream; }
  /// The graph into which work now goes instead of running, or null.
  CUgraph getCapture() const { return capture; }
  void useAllocator(Allocator *callers) { allocator = callers; }

  /// Lets the pool keep the device's memory over `divisor`, unless someone has
  /// set its limit. By default it gives all back at every synchronisation.
  Status keepPoolMemory(size_t divisor);

  /// Memory comes from the device's stream-ordered pool, which the whole
  /// process shares: a block may be reused as soon as it is released, without
  /// waiting for the kernels that are queued on it. The simulator sees the
  /// exact bounds and lifetime of each buffer. No bytes give a null address.
  Status allocate(size_t bytes, void *&address);
  Status release(void *address);
  /// What an allocator can fall back on.
  Status allocateFromPool(size_t bytes, void *&address);
  Status releaseToPool(void *address);

  /// The host's bytes may be changed as soon as this returns.
  Status upload(void *destination, const void *source, size_t bytes);
  /// Waits for all queued work, and so fails during a capture.
  Status download(void *destination, const void *source, size_t bytes);
  Status copy(void *destination, const void *source, size_t bytes);
  Status launch(Function &function, const LaunchShape &shape, void **arguments);
  Status launch(const BuiltInKernel &kernel, const LaunchShape &shape,
                void **arguments);
  Status synchronize();

  /// During a call, launches may be held back to go as one graph.
  void beginCall();
  Status endCall() { return replay ? replay->end() : Status(); }
  /// Sends what is held back. Call it before putting other work on the stream,
  /// and before memory goes back to an allocator that others use.
  Status flush() { return replay ? replay->flush() : Status(); }
  /// For before a launched kernel is unloaded.
  void forgetLaunches() { replay.reset(); }

  /// Evicts the L2 cache, by overwriting a buffer that is larger.
  Status flushCache();
  /// Brackets queued work with events. Stopping waits for that work.
  Status startTimer();
  Status stopTimer(double &microseconds);

  /// Lists each later launch in the counters. A GPU times it, and so waits.
  void recordLaunches(bool enabled);
  const Counters &getCounters() const { return counters; }

private:
  Device() = default;
  Status enterPrimaryContext();
  Status readProperties();

  std::unique_ptr<Driver> driver;
  CUdevice handle = 0;
  int capability = 0;
  int multiprocessors = 0;
  int mostSharedBytes = 0;
  CUcontext context = nullptr;
  bool retainsContext = false;
  CUstream ownStream = nullptr;
  CUstream stream = nullptr;
  /// Null unless the stream is capturing.
  CUgraph capture = nullptr;
  Allocator *allocator = nullptr;
  std::optional<Replay> replay;
  bool hasSetUpPool = false;
  CUevent timerStart = nullptr;
  CUevent timerStop = nullptr;
  CUdeviceptr flushBuffer = 0;

  std::unordered_map<const BuiltInKernel *, std::pair<CUmodule, Function>>
      builtInKernels;
  std::unordered_map<void *, size_t> allocationSizes;
  Counters counters;
  bool recording = false;
};

} // namespace raddle_runtime

#endif // RADDLE_GPU_RUNTIME_DEVICE_H
