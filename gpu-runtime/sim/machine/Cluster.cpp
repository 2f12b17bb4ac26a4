//===- Cluster.cpp - The blocks that one host thread runs -----------------===//

#include "machine/Cluster.h"

namespace raddle::sim {

/// Rounds of nothing but polling before another cluster is started.
constexpr uint32_t patience = 32;
/// A turn's instructions where warps keep in step, as they roughly do on
/// hardware, and elsewhere.
constexpr uint64_t lockstepTurn = 8;
constexpr uint64_t wholeTurn = UINT32_MAX;
/// Fruitless timeouts after which waits on mbarriers count as a deadlock.
constexpr uint32_t maxTimeouts = 1 << 12;

Cluster::Cluster(Launch &launch)
    : launch(launch), blocks(volume(launch.shape.cluster)),
      sharedBytes(launch.shape.dynamicSharedBytes == 0
                      ? launch.kernel.staticSharedBytes
                      : launch.kernel.dynamicSharedStart - sharedStart +
                            launch.shape.dynamicSharedBytes),
      checksRaces(launch.settings.races != RacePolicy::Off && !launch.isDry),
      forgivesRaces(launch.settings.races != RacePolicy::Error &&
                    !launch.isDry),
      globalRaces(launch.shadow),
      replicatedUpdates(launch.kernel, launch.parameters),
      lastAllocation(launch.kernel.instructions.size()),
      sharedStride(alignUp(sharedBytes + 1, sizeof(Row))),
      shared(blocks.size() * sharedStride / sizeof(Row)) {
  counters.issued.resize(launch.kernel.instructions.size());
  sharedBuffers = launch.kernel.sharedVariables;
  sharedBuffers.push_back({"dynamic shared memory",
                           launch.kernel.dynamicSharedStart,
                           launch.shape.dynamicSharedBytes});
  for (size_t index = 0; Region &buffer : sharedBuffers)
    buffer.offset |= launch.kernel.sharedTag(index++);
  uint32_t warpsPerBlock =
      (volume(launch.shape.block) + warpSize - 1) / warpSize;
  for (uint32_t rank = 0; rank < blocks.size(); ++rank) {
    Block &block = blocks[rank];
    block.rank = rank;
    block.idInCluster = delinearize(rank, launch.shape.cluster);
    block.shared =
        reinterpret_cast<std::byte *>(shared.data()) + (rank * sharedStride);
    for (uint32_t index = 0; index < warpsPerBlock; ++index) {
      Warp &warp = warps.emplace_back(*this, block, warps.size(), index);
      for (uint32_t lane = 0; lane < warpSize; ++lane)
        warp.threadIds[lane] =
            delinearize((index * warpSize) + lane, launch.shape.block);
      block.warps.push_back(&warp);
    }
  }
}

void Cluster::start(uint64_t index, Draws *draws) {
  const LaunchShape &shape = launch.shape;
  indexInGrid = index;
  id = launch.clusterId(index);
  globalRaces.start(index);
  isEarly = checksRaces && !launch.earlierWrites.empty();
  std::memset(shared.data(), std::to_integer<int>(freshSharedByte()),
              shared.size() * sizeof(Row));
  if (checksRaces)
    races.reset(blocks.front().shared, shared.size() * sizeof(Row));
  published.clear();
  mbarriers.clear();
  clusterClock.clear();
  clusterArrivals.clear();
  agentTimes.clear();
  timeouts = clusterPhases = asyncAgents = idleRounds = 0;
  if (draws)
    shuffler.emplace(*draws, warps);
  liveWarps = warps.size();
  for (Block &block : blocks) {
    for (size_t axis = 0; axis < id.size(); ++axis)
      block.id[axis] =
          (id[axis] * shape.cluster[axis]) + block.idInCluster[axis];
    block.liveWarps = block.warps.size();
    block.barriers = {};
    block.exited.clear();
    block.remoteAccesses.clear();
    block.freeRegisters = 0;
    for (Warp *warp : block.warps)
      warp->start(
          lowBits(volume(shape.block) - (warp->indexInBlock * warpSize)));
  }
}

Round Cluster::runInOrder() {
  Round round;
  for (Warp &warp : warps) {
    if (!warp.canRun())
      continue;
    warp.run(forgivesRaces ? lockstepTurn : wholeTurn);
    round.add(warp);
  }
  return round;
}

Progress Cluster::runRound() {
  Round round = shuffler ? shuffler->runRound() : runInOrder();
  if (liveWarps == 0)
    return Progress::Done;
  if (!round.hasRun && (++timeouts > maxTimeouts || !timeOutMbarrierWaits()))
    reportDeadlock();
  if (!round.hasRun || round.hasWorked || ++idleRounds % patience != 0)
    return Progress::Running;
  timeOutMbarrierWaits();
  return Progress::Waiting;
}

/// A thread may have other work to do when its test of an mbarrier fails.
bool Cluster::timeOutMbarrierWaits() {
  bool hasWoken = false;
  for (Warp &warp : warps) {
    for (const Path &path : std::vector(warp.parkedPaths())) {
      if (path.wait != Wait::Mbarrier)
        continue;
      warp.wake(Wait::Mbarrier, path.key);
      hasWoken = warp.hasTimedOut = true;
    }
  }
  return hasWoken;
}

uint32_t Cluster::newAgent() {
  // Past the limit, queues share agents, which can only hide a race.
  uint32_t agent =
      warps.size() + (asyncAgents++ % (Stamp::maxAgents - warps.size()));
  agentTimes.resize(std::max<size_t>(agentTimes.size(), agent + 1));
  return agent;
}

uint32_t Cluster::tickAgent(uint32_t agent) {
  return agentTimes[agent] =
             std::min(agentTimes[agent] + 1, Stamp::inFlight - 1);
}

void Cluster::arriveAtClusterBarrier(Warp &warp) {
  if (warp.uncountedClusterLanes != 0 &&
      (warp.liveLanes & ~warp.uncountedClusterLanes) == 0) {
    warp.uncountedClusterLanes = 0;
    ++warp.clusterPhases;
  }
  if (liveWarps == 0 || std::ranges::any_of(warps, [&](const Warp &other) {
        return other.liveLanes != 0 && other.clusterPhases <= clusterPhases;
      }))
    return;
  ++clusterPhases;
  clusterClock.join(clusterArrivals);
  for (Block &block : blocks)
    clusterClock.join(block.exited);
  for (Warp &other : warps)
    other.wake(Wait::ClusterBarrier, 0);
}

void Cluster::checkBulkStores(Warp &warp) const {
  for (const BulkStore &store : warp.async.bulkStores)
    if (store.isReading && warp.shouldReportHazard(store.stamp.instruction))
      warp.reportHazard(
          store.lane,
          "the thread exits without waiting for a bulk copy that reads shared "
          "memory",
          "the copy\n" +
              describe(launch.kernel,
                       launch.kernel.instructions[store.stamp.instruction]));
}

void Cluster::noteRemoteAccess(const Warp &warp, const std::byte *place,
                               Stamp stamp) {
  Block &owner = blocks[ownerOf(place).rank];
  if (&owner == &warp.block || !checksRaces)
    return;
  if (owner.remoteAccesses.size() <= stamp.agent)
    owner.remoteAccesses.resize(stamp.agent + 1);
  owner.remoteAccesses[stamp.agent] = stamp;
}

void Cluster::checkRemoteAccesses(Warp &last) const {
  for (Stamp access : last.block.remoteAccesses)
    if (access.time > last.block.exited[access.agent].ordered &&
        last.shouldReportHazard(access.instruction))
      last.reportHazard(
          0,
          "shared-memory race: the block exits, and another block's access to "
          "its shared memory is not ordered before that",
          concat("the access by ", describeAgent(access), "\n",
                 describe(launch.kernel,
                          launch.kernel.instructions[access.instruction])));
}

void Cluster::arriveAtBarrier(Warp &warp, uint32_t id) {
  Mask &lanes = warp.barrierLanes[id];
  if (lanes == 0 || (warp.liveLanes & ~lanes) != 0)
    return;
  lanes = 0;
  NamedBarrier &barrier = warp.block.barriers[id];
  ++barrier.arrived;
  barrier.waiting |= 1U << warp.indexInBlock;
  warp.release(barrier.clock);
  completeBarrier(warp.block, id);
}

void Cluster::completeBarrier(Block &block, uint32_t id) {
  NamedBarrier &barrier = block.barriers[id];
  if (barrier.arrived == 0 ||
      barrier.arrived < (barrier.expected ? barrier.expected : block.liveWarps))
    return;
  if (barrier.expected == 0)
    barrier.clock.join(block.exited);
  bool hasPoller = false;
  for (uint32_t index : LanesOf{barrier.waiting})
    hasPoller |=
        block.warps[index]->polls.isPolling(block.warps[index]->issued);
  for (uint32_t index : LanesOf{barrier.waiting}) {
    Warp &warp = *block.warps[index];
    if (hasPoller)
      warp.polls.follow(warp.issued);
    // A warp that only arrived learns nothing from the others.
    if (std::ranges::any_of(warp.parkedPaths(), [&](const Path &path) {
          return path.wait == Wait::Barrier && path.key == id;
        }))
      warp.clock.join(barrier.clock);
    warp.wake(Wait::Barrier, id);
  }
  barrier.arrived = barrier.waiting = barrier.votes = barrier.trueVotes = 0;
  barrier.clock.clear();
}

void Cluster::noteExit(Warp &warp) {
  Block &block = warp.block;
  if (warp.liveLanes == 0) {
    --liveWarps;
    --block.liveWarps;
    warp.release(block.exited);
    counters.longestWarp = std::max(counters.longestWarp, warp.issued);
    checkBulkStores(warp);
    if (block.liveWarps == 0)
      checkRemoteAccesses(warp);
    if (liveWarps == 0 && launch.notesUsage)
      counters.usage.finishCluster(launch.kernel, indexInGrid, counters.issued);
  }
  arriveAtClusterBarrier(warp);
  for (uint32_t id = 0; id < namedBarriers; ++id) {
    arriveAtBarrier(warp, id);
    completeBarrier(block, id);
  }
}

} // namespace raddle::sim
