//===- Device.cpp - The state behind the driver API -----------------------===//

#include "driver/Device.h"

#include <cstdio>
#include <cstring>
#include <fstream>
#include <utility>

namespace raddle::sim {

/// All that CUDA promises. An allocation gets exactly this, and no more.
constexpr uint64_t allocationAlignment = 256;

Device *Device::instance = nullptr;

std::mutex &Device::lock() {
  static auto &mutex = *new std::mutex;
  return mutex;
}

/// A child has none of the streams' threads, so work in flight would never end.
/// Such a child gets what every child gets from the real driver: errors.
static void resumeAfterFork() {
  if (Device *device = Device::instance) {
    for (const auto &[handle, context] : device->contexts.objects)
      if (!context->busyStreams.empty())
        device->hasShutDown = true;
    std::construct_at(&device->progress); // Its waiters are gone too.
  }
  Device::lock().unlock();
}

[[gnu::constructor]] static void watchForks() {
  pthread_atfork([] { Device::lock().lock(); }, [] { Device::lock().unlock(); },
                 resumeAfterFork);
}

Device::Device(Settings chosen) : settings(std::move(chosen)) {
  stats.countsLaunches = stats.findsFloors = !settings.statsFile.empty();
}

void Device::shutDown() {
  writeStatsFile();
  hasShutDown = true;
}

std::vector<CUcontext> &Device::contextStack() {
  // Host programs call the driver from destructors of their own, which may run
  // after those of thread_local objects. A thread-specific key outlives both.
  using Stack = std::vector<CUcontext>;
  static const pthread_key_t key = [] {
    pthread_key_t created{};
    pthread_key_create(&created,
                       [](void *stack) { delete static_cast<Stack *>(stack); });
    return created;
  }();
  if (!pthread_getspecific(key))
    pthread_setspecific(key, new Stack);
  return *static_cast<Stack *>(pthread_getspecific(key));
}

std::shared_ptr<Context> Device::context() const {
  if (contextStack().empty())
    throw Error(CUDA_ERROR_INVALID_CONTEXT,
                "this thread has no current context");
  std::shared_ptr<Context> current = contexts.at(contextStack().back());
  current->throwIfFaulted();
  return current;
}

void Device::clear(Context &context) {
  // This cancels the kernels that still run.
  context.error = CUDA_ERROR_CONTEXT_IS_DESTROYED;
  waitUntilIdle(*this, context);
  auto isOwned = [&](const auto &entry) {
    return entry.second->owner == &context;
  };
  for (const auto &entry : modules.objects)
    if (isOwned(entry))
      freeAllOf(entry.second.get());
  std::erase_if(functions.objects, [&](const auto &entry) {
    return entry.second->module->owner == &context;
  });
  std::erase_if(modules.objects, isOwned);
  std::erase_if(streams.objects, isOwned);
  std::erase_if(events.objects, isOwned);
  freeAllOf(&context);
  resizeStacks(context, defaultStackBytes, "");
  for (const std::shared_ptr<Capture> &capture :
       std::exchange(context.captures, {}))
    for (const std::shared_ptr<Stream> &member : capture->streams)
      member->capture = nullptr;
  context.error = CUDA_SUCCESS;
}

std::shared_ptr<Stream> Device::stream(CUstream handle) const {
  if (!handle || handle == CU_STREAM_LEGACY)
    return context()->defaultStream;
  if (handle != CU_STREAM_PER_THREAD)
    return streams.at(handle);
  auto &own = context()->perThreadStreams[std::this_thread::get_id()];
  if (!own)
    own = std::make_shared<Stream>();
  return own;
}

static bool isCounted(Allocation::Kind kind) {
  return kind == Allocation::Kind::Device || kind == Allocation::Kind::Managed;
}

void Device::giveStorage(Allocation &allocation, uint64_t alignment) const {
  uint64_t bytes = allocation.bytes;
  alignment = std::max(alignment, allocationAlignment);
  void *host = nullptr;
  if (bytes <=
      (allocation.isOnHost() ? settings.memoryBytes : availableBytes()))
    host = std::aligned_alloc(alignment, alignUp(bytes + 1, alignment));
  // Running out is no bug: a program may free its pools and try again.
  if (!host)
    throw Error(CUDA_ERROR_OUT_OF_MEMORY, "");
  allocation.storage.reset(host, std::free);
  allocation.data = static_cast<std::byte *>(std::memset(host, poison, bytes));
}

uint64_t Device::reserveAddress(uint64_t bytes, uint64_t alignment) {
  if (bytes > settings.memoryBytes)
    throw Error(CUDA_ERROR_OUT_OF_MEMORY, "");
  alignment = std::max(alignment, allocationAlignment);
  uint64_t address =
      alignUp(nextAddress + guardBytes, 2 * alignment) + alignment;
  nextAddress = address + bytes;
  return address;
}

void Device::insert(AddressMap::Entry allocation) {
  if (isCounted(allocation->kind))
    stats.liveBytes += allocation->bytes;
  stats.peakBytes =
      std::max(stats.peakBytes, stats.liveBytes + stats.stackBytes);
  addresses.insert(std::move(allocation));
  snapshot.reset();
}

AddressMap::Entry Device::allocate(Allocation::Kind kind, uint64_t bytes,
                                   const void *owner, void *host,
                                   std::string name, uint64_t alignment) {
  auto allocation = std::make_shared<Allocation>();
  allocation->kind = kind;
  allocation->bytes = bytes;
  allocation->owner = owner;
  allocation->name = std::move(name);
  allocation->data = static_cast<std::byte *>(host);
  if (!host)
    giveStorage(*allocation, alignment);
  allocation->address =
      kind == Allocation::Kind::Managed || allocation->isOnHost()
          ? reinterpret_cast<uintptr_t>(allocation->data)
          : reserveAddress(bytes, alignment);
  insert(allocation);
  return allocation;
}

void Device::allocateAt(uint64_t address, uint64_t bytes,
                        std::shared_ptr<MemoryPool> pool) {
  auto allocation = std::make_shared<Allocation>();
  allocation->address = address;
  allocation->bytes = bytes;
  allocation->owner = context().get();
  giveStorage(*allocation, 1);
  insert(allocation);
  if (!pool)
    return;
  pool->highestBytes = std::max(pool->highestBytes, pool->usedBytes += bytes);
  poolOf[address] = std::move(pool);
}

void Device::free(const Allocation &allocation) {
  if (isCounted(allocation.kind))
    stats.liveBytes -= allocation.bytes;
  if (auto pool = poolOf.extract(allocation.address))
    pool.mapped()->usedBytes -= allocation.bytes;
  addresses.erase(allocation.address);
  snapshot.reset();
}

void Device::freeAllOf(const void *owner) {
  for (const AddressMap::Entry &entry : std::vector(addresses.entries()))
    if (entry->owner == owner)
      free(*entry);
}

std::shared_ptr<const AddressMap> Device::memorySnapshot() {
  if (!snapshot)
    snapshot = std::make_shared<const AddressMap>(addresses);
  return snapshot;
}

void Device::resizeStacks(Context &context, uint64_t bytes,
                          const std::string &cause) {
  uint64_t threads = uint64_t{settings.chip.threadsPerMultiprocessor} *
                     settings.chip.multiprocessors;
  auto charge = [&](uint64_t each) {
    return (std::max(each, defaultStackBytes) - defaultStackBytes) * threads;
  };
  size_t &limit = context.limits[CU_LIMIT_STACK_SIZE];
  if (charge(bytes) > availableBytes() + charge(limit))
    throw Error(CUDA_ERROR_OUT_OF_MEMORY,
                concat(cause, " needs a stack of ", bytes,
                       " bytes for each of the ", threads,
                       " threads that the chip can hold, and only ",
                       availableBytes(), " bytes are free"));
  stats.stackBytes += charge(bytes) - charge(std::exchange(limit, bytes));
  stats.peakBytes =
      std::max(stats.peakBytes, stats.liveBytes + stats.stackBytes);
}

std::string Device::statsAsJson() const {
  uint64_t kept = 0;
  for (const auto &[handle, pool] : pools.objects)
    kept += pool->reservedBytes() - pool->usedBytes;
  return stats.toJson(settings.chip, kept);
}

void Device::writeStatsFile() const {
  if (settings.statsFile.empty())
    return;
  std::ofstream file(settings.statsFile);
  if (!(file << statsAsJson() << std::flush))
    std::fprintf(
        stderr,
        "raddle-sim: warning: cannot write RADDLE_SIM_STATS file '%s'\n",
        settings.statsFile.c_str());
}

CUresult reportCurrentException(const char *entryPoint) noexcept {
  auto print = [&](const char *message) {
    if (*message)
      std::fprintf(stderr, "raddle-sim: error: %s%s%s\n", entryPoint,
                   *entryPoint ? ": " : "", message);
  };
  try {
    throw;
  } catch (const Error &error) {
    print(error.what());
    return error.code;
  } catch (const std::bad_alloc &) {
    print("the host is out of memory");
    return CUDA_ERROR_OUT_OF_MEMORY;
  } catch (const std::exception &error) {
    print(error.what());
  } catch (...) {
    print("a host function threw an exception");
  }
  return CUDA_ERROR_UNKNOWN;
}

} // namespace raddle::sim
