// What the functions of libraddle_runtime.so share. Their callers cannot handle
// an error, and a test must not pass by accident, so a failed call ends the
// process.

#ifndef RADDLE_GPU_RUNTIME_SHAREDSTATE_H
#define RADDLE_GPU_RUNTIME_SHAREDSTATE_H

#include "Driver.h"

#include <limits>
#include <map>
#include <mutex>
#include <set>

namespace raddle_runtime {

[[noreturn]] void fail(const char *function, const std::string &cause);

struct SharedState {
  std::unique_ptr<Driver> driver;
  std::mutex mutex;
  std::map<int32_t, CUcontext> contexts;
  /// The size of each managed allocation.
  std::map<const char *, size_t> managed;

  std::set<const void *> streams;

  /// MLIR 22 hands a stream to the event functions where a token passes from
  /// one async region to another, to as many regions as wait for it.
  CUstream asStream(CUevent event) {
    std::scoped_lock lock(mutex);
    return streams.contains(event) ? reinterpret_cast<CUstream>(event)
                                   : nullptr;
  }

  bool isManaged(const void *address) {
    std::scoped_lock lock(mutex);
    auto *byte = static_cast<const char *>(address);
    auto after = managed.upper_bound(byte);
    if (after == managed.begin())
      return false;
    auto [start, bytes] = *std::prev(after);
    return byte < start + bytes;
  }
};

SharedState &getState();

extern thread_local int32_t defaultDevice;

/// A program's destructors may release what the driver has already dropped.
bool hasShutDown();

/// One call of an `mgpu` function, with the default device's primary context
/// current while it lasts.
class ContextCall {
public:
  explicit ContextCall(const char *function) : function(function) {
    CUcontext context = getContext();
    check(getState().driver->cuCtxPushCurrent(context));
  }
  ContextCall(const ContextCall &) = delete;
  ContextCall &operator=(const ContextCall &) = delete;
  ~ContextCall() {
    CUcontext popped = nullptr;
    check((*this)->cuCtxPopCurrent(&popped));
  }

  const Driver *operator->() const { return getState().driver.get(); }

  void check(const Status &status) const {
    if (status.failed())
      fail(function, status.getCause());
  }

  /// The driver takes 32 bits, and must not see a wrapped size.
  unsigned narrow(int64_t size, const char *what) const {
    if (size < 0 || size > std::numeric_limits<unsigned>::max())
      fail(function,
           std::string(what) + " " + std::to_string(size) + " is out of range");
    return size;
  }

private:
  CUcontext getContext() const;

  const char *function;
};

inline CUdeviceptr toDevice(const void *address) {
  return reinterpret_cast<CUdeviceptr>(address);
}

void *allocateManaged(const char *function, size_t bytes);
/// Frees managed or device memory.
void release(const char *function, void *address);

} // namespace raddle_runtime

#endif // RADDLE_GPU_RUNTIME_SHAREDSTATE_H
