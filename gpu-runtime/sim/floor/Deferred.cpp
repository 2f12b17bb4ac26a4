//===- Deferred.cpp - Launches that have only had a dry run ---------------===//

#include "floor/Deferred.h"

#include <utility>

namespace raddle::sim {

/// Whether a real run takes only a fraction of a second.
static bool isSmall(const Launch &launch) {
  double instructions = 0;
  double flops = 0;
  for (const ClusterUsage &cluster : launch.counters.usage.clusters) {
    instructions += cluster.issue;
    flops += cluster.flops;
  }
  return instructions < 1e6 && flops < 1e9;
}

/// The host may look at any other kind of memory unannounced.
static bool staysOnDevice(const Launch &launch) {
  return std::ranges::all_of(
      launch.counters.usage.buffers,
      [](const auto &entry) { return entry.second.isDeviceMemory; });
}

std::unique_ptr<Launch> DeferredLaunches::run(const Maker &make) {
  std::scoped_lock guard(mutex);
  std::unique_ptr<Launch> launch = make();
  launch->notesUsage = launch->isDry = true;
  launch->stale = written;
  bool canWait = true;
  try {
    launch->run();
  } catch (const NeedsValues &) {
    canWait = false;
  }
  // Waiting launches keep freed memory alive.
  if (!canWait || !staysOnDevice(*launch) ||
      heldBytes > launch->settings.memoryBytes / 2 ||
      (waiting.empty() && isSmall(*launch))) {
    runAll();
    launch = make();
    launch->notesUsage = true;
    launch->run();
    return launch;
  }

  waiting.push_back(make);
  for (const auto &[address, buffer] : launch->counters.usage.buffers) {
    if (buffer.isRead)
      read.insert(address);
    if (buffer.isWritten && written.insert(address).second)
      heldBytes += buffer.size;
  }
  return launch;
}

void DeferredLaunches::prepareAccess(uint64_t allocation, bool isWrite) {
  std::scoped_lock guard(mutex);
  if (written.contains(allocation) || (isWrite && read.contains(allocation)))
    runAll();
}

void DeferredLaunches::runAll() {
  read.clear();
  written.clear();
  heldBytes = 0;
  for (const Maker &make : std::exchange(waiting, {}))
    make()->run();
}

} // namespace raddle::sim
