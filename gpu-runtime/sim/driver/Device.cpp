//===- Device.cpp - The state behind the driver API -----------------------===//

#include "driver/Device.h"

#include <cstdio>
#include <cstring>
#include <fstream>

namespace raddle::sim {

/// All that CUDA promises. An allocation gets exactly this, and no more.
constexpr uint64_t allocationAlignment = 256;
/// Unmapped addresses between allocations, so that a wild index faults.
constexpr uint64_t guardBytes = 1 << 20;

Device *Device::instance = nullptr;

std::mutex &Device::lock() {
  static auto &mutex = *new std::mutex;
  return mutex;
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
  context.error = CUDA_SUCCESS;
}

std::shared_ptr<Stream> Device::stream(CUstream handle) const {
  if (!handle || handle == CU_STREAM_LEGACY || handle == CU_STREAM_PER_THREAD)
    return context()->defaultStream;
  return streams.at(handle);
}

static bool isCounted(Allocation::Kind kind) {
  return kind == Allocation::Kind::Device || kind == Allocation::Kind::Managed;
}

AddressMap::Entry Device::allocate(Allocation::Kind kind, uint64_t bytes,
                                   const void *owner, void *host,
                                   std::string name, uint64_t alignment) {
  auto allocation = std::make_shared<Allocation>();
  allocation->kind = kind;
  allocation->bytes = bytes;
  allocation->owner = owner;
  allocation->name = std::move(name);
  alignment = std::max(alignment, allocationAlignment);
  if (!host) {
    uint64_t available =
        settings.memoryBytes - (allocation->isOnHost() ? 0 : stats.liveBytes);
    if (bytes <= available)
      host = std::aligned_alloc(alignment, alignUp(bytes + 1, alignment));
    // Running out is no bug: a program may free its pools and try again.
    if (!host)
      throw Error(CUDA_ERROR_OUT_OF_MEMORY, "");
    allocation->storage.reset(host, std::free);
    std::memset(host, poison, bytes);
  }
  allocation->data = static_cast<std::byte *>(host);
  allocation->address = reinterpret_cast<uintptr_t>(host);
  if (kind != Allocation::Kind::Managed && !allocation->isOnHost()) {
    allocation->address =
        alignUp(nextAddress + guardBytes, 2 * alignment) + alignment;
    nextAddress = allocation->address + bytes;
  }
  if (isCounted(kind))
    stats.peakBytes = std::max(stats.peakBytes, stats.liveBytes += bytes);
  addresses.insert(allocation);
  snapshot.reset();
  return allocation;
}

void Device::free(const Allocation &allocation) {
  if (isCounted(allocation.kind))
    stats.liveBytes -= allocation.bytes;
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

void Device::writeStatsFile() const {
  if (settings.statsFile.empty())
    return;
  std::ofstream file(settings.statsFile);
  if (!(file << stats.toJson(settings.chip) << std::flush))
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
