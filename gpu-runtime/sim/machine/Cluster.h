//===- Cluster.h - The blocks that one host thread runs ---------*- C++ -*-===//
//
// A launch without clusters has clusters of one block. The warps of a cluster
// take turns on one host thread, so nothing in here needs a lock.
//
//===----------------------------------------------------------------------===//

#ifndef RADDLE_SIM_MACHINE_CLUSTER_H
#define RADDLE_SIM_MACHINE_CLUSTER_H

#include "machine/GlobalRaceChecker.h"
#include "machine/Launch.h"
#include "machine/Mbarrier.h"
#include "machine/ReplicatedUpdates.h"
#include "machine/Shuffle.h"

#include <unordered_map>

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
  /// Each agent's last access from another block to this one's shared memory.
  std::vector<Stamp> remoteAccesses;
  /// Given up by `setmaxnreg`, in units of one for each thread of a warp.
  int32_t freeRegisters = 0;
};

enum class Progress : uint8_t {
  Running,
  /// It has done nothing but poll memory for a while.
  Waiting,
  Done
};

class Cluster {
public:
  explicit Cluster(Launch &launch);

  /// Becomes the grid's `index`th cluster. Any `draws` choose the warps' order.
  void start(uint64_t index, Draws *draws = nullptr);
  /// Gives each warp a turn.
  Progress runRound();

  /// Counts the warp in, once all its live lanes have come to barrier `id`.
  void arriveAtBarrier(Warp &warp, uint32_t id);
  void arriveAtClusterBarrier(Warp &warp);
  /// The block that owns `place`, if it is not the warp's own, must not exit
  /// before it is ordered after the access.
  void noteRemoteAccess(const Warp &warp, const std::byte *place, Stamp stamp);
  void noteExit(Warp &warp);

  /// An agent for a queue of asynchronous operations, and its next time.
  uint32_t newAgent();
  uint32_t tickAgent(uint32_t agent);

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

  std::byte freshSharedByte() const {
    return static_cast<std::byte>(forgivesRaces ? 0 : poison);
  }
  const Block &ownerOf(const std::byte *place) const {
    return blocks[(place - blocks.front().shared) / sharedStride];
  }
  /// Within its own block.
  uint32_t sharedAddressOf(const std::byte *place) const {
    return sharedStart + (place - ownerOf(place).shared);
  }
  std::string describeShared(const std::byte *place) const;
  /// Names an agent of the grid's `clusterIndex`th cluster, or of this one.
  std::string describeAgent(Stamp stamp,
                            std::optional<uint64_t> clusterIndex = {}) const;

  Launch &launch;
  Counters counters;
  Dim3 id{};
  std::vector<Block> blocks;
  std::deque<Warp> warps;
  /// Of each block, static and dynamic.
  const uint32_t sharedBytes;
  /// The variables, then the dynamic memory, at their tagged addresses.
  std::vector<Region> sharedBuffers;

  /// It may run beside the launch before it, and no thread has waited for that.
  bool isEarly = false;
  const bool checksRaces;
  /// Racy kernels then get what hardware tends to give them: warps that keep in
  /// step, and shared memory that starts as zeros.
  const bool forgivesRaces;
  RaceChecker races;
  GlobalRaceChecker globalRaces;
  ReplicatedUpdates replicatedUpdates;
  /// What fences have published to anyone in the cluster who reads a flag.
  VectorClock published;
  /// By instruction index: the allocation that it touched last.
  std::vector<const Allocation *> lastAllocation;

  std::unordered_map<uint32_t, Mbarrier> mbarriers;
  /// Since an mbarrier last changed.
  uint32_t timeouts = 0;
  /// The completed phases of the cluster's barrier, and what they ordered.
  uint32_t clusterPhases = 0;
  VectorClock clusterArrivals;
  VectorClock clusterClock;

private:
  Round runInOrder();
  bool timeOutMbarrierWaits();
  void checkBulkStores(Warp &warp) const;
  void checkRemoteAccesses(Warp &last) const;
  void completeBarrier(Block &block, uint32_t id);
  [[noreturn]] void reportDeadlock() const;

  const uint32_t sharedStride;
  std::vector<Row> shared;
  std::optional<WarpShuffler> shuffler;
  uint64_t indexInGrid = 0;
  uint32_t idleRounds = 0;
  uint32_t liveWarps = 0;
  uint32_t asyncAgents = 0;
  std::vector<uint32_t> agentTimes;
};

} // namespace raddle::sim

#endif // RADDLE_SIM_MACHINE_CLUSTER_H
