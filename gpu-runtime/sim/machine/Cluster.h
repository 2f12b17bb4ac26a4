//===- Cluster.h - The blocks that one host thread runs ---------*- C++ -*-===//
//
// A launch without clusters has clusters of one block. The warps of a cluster
// take turns on one host thread, so nothing in here needs a lock.
//
//===----------------------------------------------------------------------===//

#ifndef RADDLE_SIM_MACHINE_CLUSTER_H
#define RADDLE_SIM_MACHINE_CLUSTER_H

#include "machine/Launch.h"
#include "machine/Warp.h"

namespace raddle::sim {

struct NamedBarrier {
  /// In warps. Zero stands for all that are alive.
  uint32_t expected = 0;
  uint32_t arrived = 0;
  /// A bit for each warp that waits.
  uint32_t waiting = 0;
  /// For `bar.red`: the threads that voted, and those that voted true.
  uint32_t votes = 0;
  uint32_t trueVotes = 0;
  VectorClock clock;
};

struct Block {
  Dim3 id{};
  Dim3 idInCluster{};
  uint32_t rank = 0;
  uint32_t liveWarps = 0;
  /// Holds shared address `sharedStart`.
  std::byte *shared = nullptr;
  std::vector<Warp *> warps;
  std::array<NamedBarrier, namedBarriers> barriers;
  /// A warp that exits has arrived at every later barrier.
  VectorClock exited;
};

class Cluster {
public:
  explicit Cluster(Launch &launch);

  /// Runs the grid's `index`th cluster to its end.
  void run(uint64_t index);

  /// Counts the warp in, once all its live lanes have come to barrier `id`.
  void arriveAtBarrier(Warp &warp, uint32_t id);
  void noteExit(Warp &warp);

  /// Completes an asynchronous write of at most one line.
  void land(Warp &warp, Stamp stamp, std::byte *place, uint32_t bytes,
            const std::byte *data) {
    if (checksRaces)
      races.land(warp, stamp, place, bytes, data);
    if (bytes == RaceChecker::lineBytes)
      std::memcpy(place, data, RaceChecker::lineBytes);
    else
      std::memcpy(place, data, bytes);
  }

  std::string describeShared(const std::byte *place) const;

  Launch &launch;
  Counters counters;
  Dim3 id{};
  std::vector<Block> blocks;
  std::deque<Warp> warps;
  /// Of each block, static and dynamic.
  const uint32_t sharedBytes;

  const bool checksRaces;
  RaceChecker races;
  /// What fences have published to anyone who reads a flag in shared memory.
  VectorClock published;
  /// By instruction index: the allocation that it touched last.
  std::vector<const Allocation *> lastAllocation;

private:
  void start(uint64_t index);
  void completeBarrier(Block &block, uint32_t id);
  [[noreturn]] void reportDeadlock() const;

  const uint32_t sharedStride;
  std::vector<Row> shared;
  uint32_t liveWarps = 0;
};

} // namespace raddle::sim

#endif // RADDLE_SIM_MACHINE_CLUSTER_H
