//===- Device.h - The state behind the driver API ---------------*- C++ -*-===//
//
// One lock guards all of it. An entry point holds the lock except while it
// waits; a stream's thread holds it except while it works.
//
//===----------------------------------------------------------------------===//

#ifndef RADDLE_SIM_DRIVER_DEVICE_H
#define RADDLE_SIM_DRIVER_DEVICE_H

#include "driver/Capture.h"
#include "driver/Module.h"
#include "driver/Stats.h"
#include "driver/Stream.h"
#include "floor/Deferred.h"

#include <condition_variable>

namespace raddle::sim {

/// Handles are numbers that are never reused, so a stale or forged one is
/// always recognized.
template <typename Handle, typename Object>
class HandleTable {
public:
  HandleTable(const char *kind, uintptr_t first,
              CUresult code = CUDA_ERROR_INVALID_HANDLE)
      : kind(kind), next(first), code(code) {}

  Handle add(std::shared_ptr<Object> object) {
    auto handle = reinterpret_cast<Handle>(next += 16);
    objects[handle] = std::move(object);
    return handle;
  }

  std::shared_ptr<Object> at(Handle handle) const {
    auto found = objects.find(handle);
    if (found == objects.end())
      throw Error(code, concat(Hex{reinterpret_cast<uintptr_t>(handle)},
                               " is not a live ", kind));
    return found->second;
  }

  std::shared_ptr<Object> remove(Handle handle) {
    std::shared_ptr<Object> object = at(handle);
    objects.erase(handle);
    return object;
  }

  std::map<Handle, std::shared_ptr<Object>> objects;

private:
  const char *kind;
  uintptr_t next;
  CUresult code;
};

/// What the driver keeps for each thread until a kernel needs more.
constexpr size_t defaultStackBytes = 1024;

struct Context {
  /// After a fault every call returns its code, as on hardware.
  void throwIfFaulted() const {
    if (error != CUDA_SUCCESS)
      throw Error(error, "");
  }

  std::atomic<CUresult> error = CUDA_SUCCESS;
  unsigned flags = 0;
  std::shared_ptr<Stream> defaultStream = std::make_shared<Stream>();
  std::map<std::thread::id, std::shared_ptr<Stream>> perThreadStreams;
  std::vector<std::shared_ptr<Stream>> busyStreams;
  std::vector<std::shared_ptr<Capture>> captures;
  std::map<CUlimit, size_t> limits = {{CU_LIMIT_STACK_SIZE, defaultStackBytes},
                                      {CU_LIMIT_PRINTF_FIFO_SIZE, 1 << 20},
                                      {CU_LIMIT_MALLOC_HEAP_SIZE, 8 << 20}};
};

/// A pool reuses nothing, so that every allocation has exact bounds and holds
/// poison. It only counts what a real one would hold.
struct MemoryPool {
  /// What it holds once the device has synchronised.
  uint64_t reservedBytes() const {
    return std::max(usedBytes, std::min(highestBytes, releaseThreshold));
  }

  uint64_t releaseThreshold = 0;
  uint64_t usedBytes = 0;
  /// Since it was last trimmed.
  uint64_t highestBytes = 0;
};

class Device {
public:
  /// Null until cuInit succeeds, and never destroyed.
  static Device *instance;
  static std::mutex &lock();

  explicit Device(Settings settings);

  /// The driver does this at exit, before the destructors of a program that was
  /// loaded earlier. Every later call fails.
  void shutDown();

  /// The calling thread's contexts, the current one last.
  static std::vector<CUcontext> &contextStack();
  /// Throws if there is none, or if it has faulted.
  std::shared_ptr<Context> context() const;
  /// Waits for the context's work, and frees all that it owns.
  void clear(Context &context);
  /// Takes the null and the special handles too.
  std::shared_ptr<Stream> stream(CUstream handle) const;

  /// Poisoned memory, or with `host` a record of the program's own.
  AddressMap::Entry allocate(Allocation::Kind kind, uint64_t bytes,
                             const void *owner, void *host = nullptr,
                             std::string name = {}, uint64_t alignment = 1);
  /// Device memory at an address from `reserveAddress`.
  void allocateAt(uint64_t address, uint64_t bytes,
                  std::shared_ptr<MemoryPool> pool);
  uint64_t reserveAddress(uint64_t bytes, uint64_t alignment = 1);
  void free(const Allocation &allocation);
  void freeAllOf(const void *owner);
  const AddressMap &memory() const { return addresses; }
  std::shared_ptr<const AddressMap> memorySnapshot();

  /// The driver reserves a stack for every thread that the chip can hold.
  /// `cause` says who asks.
  void resizeStacks(Context &context, uint64_t bytes, const std::string &cause);
  uint64_t availableBytes() const {
    return settings.memoryBytes - stats.liveBytes - stats.stackBytes;
  }

  std::string statsAsJson() const;
  void writeStatsFile() const;

  const Settings settings;
  Stats stats;
  /// Null unless launches may be sampled.
  std::shared_ptr<DeferredLaunches> deferred;
  bool hasShutDown = false;
  /// Signalled whenever a stream finishes a task.
  std::condition_variable_any progress;

  HandleTable<CUcontext, Context> contexts{"context", 0xc000'0000'0000,
                                           CUDA_ERROR_INVALID_CONTEXT};
  HandleTable<CUstream, Stream> streams{"stream", 0xc100'0000'0000};
  HandleTable<CUevent, Event> events{"event", 0xc200'0000'0000};
  HandleTable<CUmodule, Module> modules{"module", 0xc300'0000'0000};
  HandleTable<CUfunction, Function> functions{"function", 0xc400'0000'0000};
  HandleTable<CUmemoryPool, MemoryPool> pools{"memory pool", 0xc500'0000'0000,
                                              CUDA_ERROR_INVALID_VALUE};
  HandleTable<CUgraph, Graph> graphs{"graph", 0xc600'0000'0000,
                                     CUDA_ERROR_INVALID_VALUE};
  HandleTable<CUgraphExec, Graph> executableGraphs{
      "executable graph", 0xc700'0000'0000, CUDA_ERROR_INVALID_VALUE};
  uintptr_t lastGraphNode = 0xc800'0000'0000;
  HandleTable<CUuserObject, UserObject> userObjects{
      "user object", 0xc900'0000'0000, CUDA_ERROR_INVALID_VALUE};
  CUmemoryPool defaultPool = pools.add(std::make_shared<MemoryPool>());
  CUmemoryPool currentPool = defaultPool;
  CUcontext primary = nullptr;
  uint32_t primaryUsers = 0;
  unsigned primaryFlags = 0;

private:
  void giveStorage(Allocation &allocation, uint64_t alignment) const;
  void insert(AddressMap::Entry allocation);

  AddressMap addresses;
  /// The pool of each address that came from one.
  std::map<uint64_t, std::shared_ptr<MemoryPool>> poolOf;
  std::shared_ptr<const AddressMap> snapshot;
  uint64_t nextAddress = deviceWindow;
};

/// Gives the code of the exception in flight, and prints its message, if any.
CUresult reportCurrentException(const char *entryPoint) noexcept;

/// Runs an entry point's body under the lock, and turns exceptions into codes.
template <typename Body>
CUresult enter(Body body,
               const char *entryPoint = __builtin_FUNCTION()) noexcept {
  try {
    std::scoped_lock guard(Device::lock());
    if (!Device::instance)
      return CUDA_ERROR_NOT_INITIALIZED;
    if (Device::instance->hasShutDown)
      return CUDA_ERROR_DEINITIALIZED;
    body(*Device::instance);
    return CUDA_SUCCESS;
  } catch (...) {
    return reportCurrentException(entryPoint);
  }
}

inline void requireValid(bool condition, const char *message) {
  if (!condition)
    throw Error(CUDA_ERROR_INVALID_VALUE, message);
}

inline void requireDevice(CUdevice ordinal) {
  if (ordinal != 0)
    throw Error(CUDA_ERROR_INVALID_DEVICE,
                concat("there is no device ", ordinal));
}

/// The target of a pointer argument that must not be null.
template <typename T>
T &required(T *pointer, const char *name) {
  if (!pointer)
    throw Error(CUDA_ERROR_INVALID_VALUE, concat(name, " is null"));
  return *pointer;
}

} // namespace raddle::sim

#endif // RADDLE_SIM_DRIVER_DEVICE_H
