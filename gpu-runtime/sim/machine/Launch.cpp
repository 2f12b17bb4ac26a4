//===- Launch.cpp - One grid, spread over the host's cores ----------------===//

#include "machine/Launch.h"

#include "machine/Cluster.h"

#include <algorithm>
#include <cfenv>

namespace raddle::sim {

void Counters::add(const Counters &other) {
  for (size_t index = 0; index < issued.size(); ++index)
    issued[index] += other.issued[index];
  longestWarp = std::max(longestWarp, other.longestWarp);
  divergentBranches += other.divergentBranches;
  globalLoadBytes += other.globalLoadBytes;
  globalStoreBytes += other.globalStoreBytes;
  globalLoadSectors += other.globalLoadSectors;
  globalStoreSectors += other.globalStoreSectors;
  bankConflicts += other.bankConflicts;
  localBytes += other.localBytes;
  usage.add(other.usage);
}

Dim3 delinearize(uint64_t index, const Dim3 &extent) {
  return {static_cast<uint32_t>(index % extent[0]),
          static_cast<uint32_t>(index / extent[0] % extent[1]),
          static_cast<uint32_t>(index / extent[0] / extent[1])};
}

void backOff(uint32_t pauses) {
  std::this_thread::sleep_for(
      std::chrono::microseconds(32 * std::min(pauses, 600U)));
}

Launch::Launch(const Settings &settings, const Kernel &kernel,
               const LaunchShape &shape, std::vector<std::byte> parameters,
               std::shared_ptr<const AddressMap> memory,
               const std::atomic<CUresult> &contextError)
    : settings(settings), kernel(kernel), shape(shape),
      parameters(std::move(parameters)), memory(std::move(memory)),
      clusterCount(volume(shape.grid) / volume(shape.cluster)),
      shadow(kernel, this->parameters, *this->memory),
      contextError(contextError) {
  counters.issued.resize(kernel.instructions.size());
}

void Launch::run() {
  std::unique_lock lock(mutex);
  const bool isInOrder = settings.seed == 0 || isDry;
  // A floor must not depend on how the host's threads interleave.
  const bool mustRepeat = notesUsage && !isDry && kernel.hasReturningAtomic;
  uint64_t threads = isInOrder && !mustRepeat ? settings.hostThreads : 1;
  for (uint64_t count = 1; count < std::min(threads, clusterCount); ++count)
    addWorker();
  lock.unlock();
  work();
  lock.lock();
  // Workers add others while they run, so the list can grow meanwhile.
  for (size_t joined = 0; joined < workers.size(); ++joined) {
    std::thread &worker = workers[joined];
    lock.unlock();
    worker.join();
    lock.lock();
  }
  if (firstFault)
    std::rethrow_exception(firstFault);
}

void Launch::addWorker() {
  try {
    workers.emplace_back([this] { work(); });
  } catch (const std::system_error &) {
    return; // The host is out of threads; those there are finish the grid.
  }
}

void Launch::work() {
  // Threads inherit the host program's rounding and flush-to-zero modes.
  std::fesetenv(FE_DFL_ENV);
  try {
    settings.seed == 0 || isDry ? runClusters() : runShuffled(*this);
  } catch (...) {
    std::scoped_lock lock(mutex);
    if (!faulted.exchange(true))
      firstFault = std::current_exception();
  }
}

void Launch::runClusters() {
  Cluster cluster(*this);
  for (uint64_t index = nextCluster++; index < clusterCount && !isCancelled();
       index = nextCluster++) {
    cluster.start(index);
    Progress progress = Progress::Running;
    for (uint32_t pauses = 0; progress != Progress::Done && !isCancelled();) {
      progress = cluster.runRound();
      if (progress == Progress::Waiting) {
        makeRoomForWaitingCluster();
        backOff(++pauses);
      }
    }
  }
  std::scoped_lock lock(mutex);
  counters.add(cluster.counters);
}

Dim3 Launch::clusterId(uint64_t index) const {
  return delinearize(index, {shape.grid[0] / shape.cluster[0],
                             shape.grid[1] / shape.cluster[1],
                             shape.grid[2] / shape.cluster[2]});
}

uint64_t Launch::residentClusters() const {
  uint64_t blocks = uint64_t{settings.chip.multiprocessors} *
                    settings.residentBlocks(volume(shape.block),
                                            kernel.staticSharedBytes +
                                                shape.dynamicSharedBytes);
  return std::max<uint64_t>(blocks / volume(shape.cluster), 1);
}

/// The cluster may be waiting for a block that hardware would already have
/// started, so one more starts.
void Launch::makeRoomForWaitingCluster() {
  std::scoped_lock lock(mutex);
  if (nextCluster < clusterCount && !isCancelled() &&
      workers.size() + 1 < residentClusters())
    addWorker();
}

bool Launch::isNewWarning(uint32_t first, uint32_t second) {
  std::scoped_lock lock(mutex);
  return warnings.insert(std::minmax(first, second)).second;
}

} // namespace raddle::sim
