//===- Warp.cpp - 32 threads, their registers and their paths -------------===//

#include "machine/Warp.h"

#include "machine/Cluster.h"

#include <algorithm>

namespace raddle::sim {

/// Loop iterations after which other warps, and other paths, get a turn.
constexpr uint64_t warpTurn = 1 << 12;
constexpr uint64_t pathTurn = 1 << 20;
constexpr uint32_t maxCallDepth = 4096;

Warp::Warp(Cluster &cluster, Block &block, uint32_t index,
           uint32_t indexInBlock)
    : cluster(cluster), block(block), kernel(cluster.launch.kernel),
      index(index), indexInBlock(indexInBlock),
      constants(kernel.constants.data()) {}

void Warp::start(Mask lanes) {
  liveLanes = lanes;
  issued = backEdges = 0;
  polls = {};
  clock.clear();
  time = 1;
  laneSyncTime = {};
  exchange.arrived = 0;
  barrierLanes = {};
  async = {};
  clusterLanes = uncountedClusterLanes = clusterPhases = extraRegisters = 0;
  hasTimedOut = false;
  freeFrames.clear();
  for (Frame &frame : frames)
    freeFrames.push_back(&frame);
  current = kernel.instructions.data();
  parked = {
      {current, &newFrame(kernel.routines.front(), nullptr, lanes), lanes}};
}

//===----------------------------------------------------------------------===//
// Registers and frames
//===----------------------------------------------------------------------===//

void Warp::writeSome(std::byte *target, const std::byte *values, size_t bytes,
                     Mask lanes) {
  if (bytes == 4)
    for (uint32_t lane : LanesOf{lanes})
      std::memcpy(target + (lane * 4), values + (lane * 4), 4);
  else
    for (uint32_t lane : LanesOf{lanes})
      std::memcpy(target + (lane * 8), values + (lane * 8), 8);
}

void Warp::bind(Frame &frame) {
  rows = frame.rows.data();
  predicates = frame.predicates.data();
}

void Warp::reserveStack(uint64_t bytes) {
  if (bytes <= stackStride)
    return;
  size_t stride = alignUp(std::max(bytes, 2 * stackStride), 16);
  std::vector<std::byte> larger(stride * warpSize);
  for (uint32_t lane = 0; lane < warpSize; ++lane)
    std::copy_n(stackOf(lane), stackStride, &larger[lane * stride]);
  stack = std::move(larger);
  stackStride = stride;
}

void Warp::resizeStack(uint32_t lane, uint64_t end) {
  if (end > maxStackBytes)
    fault(CUDA_ERROR_ILLEGAL_ADDRESS, lane,
          concat("stack overflow: ", end, " bytes"));
  if (end < frame().stackStart + frame().routine->stackBytes)
    fault(CUDA_ERROR_ILLEGAL_ADDRESS, lane,
          "the stack would end within the function's own variables");
  reserveStack(end);
  uint32_t old = std::exchange(frame().stackEnds[lane], end);
  if (end > old)
    std::memset(stackOf(lane) + old, frame().routine->callsPrintf ? 0 : poison,
                end - old);
}

Frame &Warp::newFrame(const Routine &routine, Frame *caller, Mask lanes) {
  uint64_t stackStart = caller ? alignUp(std::ranges::max(caller->stackEnds),
                                         routine.stackAlignment)
                               : 0;
  uint64_t stackEnd = stackStart + routine.stackBytes;
  if (caller && (stackEnd > maxStackBytes || caller->depth == maxCallDepth))
    fault(CUDA_ERROR_ILLEGAL_ADDRESS, firstLane(lanes),
          concat("stack overflow: ", caller->depth, " calls deep, with ",
                 stackEnd, " bytes"));
  reserveStack(stackEnd);
  if (routine.stackBytes != 0)
    for (uint32_t lane : LanesOf{lanes})
      std::memset(stackOf(lane) + stackStart, routine.callsPrintf ? 0 : poison,
                  routine.stackBytes);

  if (freeFrames.empty())
    freeFrames.push_back(&frames.emplace_back());
  Frame &frame = *freeFrames.back();
  freeFrames.pop_back();
  frame.rows.resize(routine.rows);
  std::memset(frame.rows.data(), poison, routine.rows * sizeof(Row));
  frame.predicates.assign(routine.predicates, allLanes);
  frame.asyncRegisters.clear();
  frame.differences.clear();
  frame.caller = caller;
  frame.routine = &routine;
  frame.depth = caller ? caller->depth + 1 : 0;
  frame.stackStart = stackStart;
  frame.stackEnds.fill(stackEnd);
  frame.lanes = lanes;
  return frame;
}

//===----------------------------------------------------------------------===//
// Choosing and running paths
//===----------------------------------------------------------------------===//

bool Warp::canRun() const {
  return std::ranges::any_of(
      parked, [](const Path &other) { return other.wait == Wait::Nothing; });
}

bool Warp::choosePath() {
  // Calls finish first, so that their lanes rejoin those that did not call.
  auto order = [](const Path &candidate) {
    return std::tuple(candidate.wait != Wait::Nothing, candidate.hasYielded,
                      ~candidate.frame->depth, candidate.next->rank);
  };
  auto best = std::ranges::min_element(parked, {}, order);
  if (best == parked.end() || best->wait != Wait::Nothing)
    return false;
  path = {best->next, best->frame};
  bool haveAllYielded = best->hasYielded;
  stopRank = UINT32_MAX;
  std::erase_if(parked, [&](Path &other) {
    other.hasYielded &= !haveAllYielded;
    if (other.wait != Wait::Nothing || other.frame != path.frame)
      return false;
    if (other.next == path.next)
      path.lanes |= other.lanes;
    else if (other.next->rank > path.next->rank)
      stopRank = std::min(stopRank, other.next->rank);
    return other.next == path.next;
  });
  bind(*path.frame);
  return true;
}

template <Warp::Mode InMode>
void Warp::runPath() {
  uint64_t *counts = cluster.counters.issued.data();
  do {
    const Instruction &instruction = *(current = path.next++);
    ++counts[instruction.index];
    ++issued;
    if (InMode == Mode::Dry && instruction.dryRole == DryRole::Skipped)
      continue;
    if constexpr (InMode == Mode::WithDifferences) {
      undefined.step(path.lanes);
    } else if (InMode == Mode::Dry && instruction.dryRole == DryRole::Taken) {
      instruction.action(*this, path.lanes);
    } else if (Mask lanes = path.lanes & read(instruction.guard)) {
      if (InMode == Mode::Dry && instruction.dryRole == DryRole::Refused)
        throw NeedsValues();
      instruction.action(*this, lanes);
    }
  } while (stopRank != 0 && path.next->rank < stopRank && issued < turnEnd);
}

void Warp::run(uint64_t instructions) {
  turnEnd = issued + instructions;
  while (issued < turnEnd && choosePath()) {
    if (cluster.launch.isDry)
      runPath<Mode::Dry>();
    else if (path.frame->differences.empty())
      runPath<Mode::Plain>();
    else
      runPath<Mode::WithDifferences>();
    if (undefined.hasRead()) [[unlikely]]
      undefined.followRead(path.lanes & read(current->guard));
    if (path.lanes != 0)
      parked.push_back(path);
  }
}

Path &Warp::splitOff(Mask lanes, const Instruction *next) {
  path.lanes &= ~lanes;
  stopRank = 0;
  return parked.emplace_back(Path{next, path.frame, lanes});
}

void Warp::noteBackEdge() {
  polls.noteBackEdge(issued);
  const bool isPolling = polls.isPolling(issued);
  if (++backEdges % warpTurn != 0 && !isPolling)
    return;
  path.hasYielded = isPolling || backEdges % pathTurn == 0;
  turnEnd = 0;
}

void Warp::jump(Mask lanes, const Instruction &target) {
  // A loop may fall through to its header, but it must jump back somewhere.
  if (target.index <= current->index)
    noteBackEdge();
  if (lanes == path.lanes) {
    path.next = &target;
    return;
  }
  if (&target != path.next)
    ++cluster.counters.divergentBranches;
  splitOff(lanes, &target).hasYielded = std::exchange(path.hasYielded, false);
}

Frame &Warp::call(Mask lanes, const Routine &routine, const Action *onReturn) {
  // Recursion can run as long as any loop.
  if (++backEdges % warpTurn == 0)
    turnEnd = 0;
  Frame &callee = newFrame(routine, path.frame, lanes);
  callee.returnTo = path.next;
  callee.onReturn = onReturn;
  splitOff(lanes, &kernel.instructions[routine.entry]).frame = &callee;
  return callee;
}

void Warp::leave(Mask lanes) {
  Frame &callee = *path.frame;
  if (!callee.caller) {
    exit(lanes);
    return;
  }
  (*callee.onReturn)(*this, lanes);
  splitOff(lanes, callee.returnTo).frame = callee.caller;
  callee.lanes &= ~lanes;
  if (callee.lanes == 0)
    freeFrames.push_back(&callee);
}

void Warp::exit(Mask lanes) {
  path.lanes &= ~lanes;
  liveLanes &= ~lanes;
  stopRank = 0;
  // Whoever waited for these lanes has to look again.
  for (Path &other : parked) {
    if (other.wait != Wait::WholeWarp && other.wait != Wait::MemberLanes)
      continue;
    if (other.next != other.blockedAt) {
      --cluster.counters.issued[other.blockedAt->index];
      --issued;
    }
    other = {other.blockedAt, other.frame, other.lanes};
  }
  exchange.arrived = 0;
  cluster.noteExit(*this);
}

//===----------------------------------------------------------------------===//
// Blocking
//===----------------------------------------------------------------------===//

void Warp::suspend(Mask lanes, Wait wait, uint32_t key, const Action *onWake) {
  Path &blocked = splitOff(lanes, current + 1);
  blocked.wait = wait;
  blocked.key = key;
  blocked.blockedAt = current;
  blocked.onWake = onWake;
}

void Warp::retry(Mask lanes, Wait wait, uint32_t key) {
  suspend(lanes, wait, key);
  parked.back().next = current;
  --cluster.counters.issued[current->index];
  --issued;
}

void Warp::wake(Wait wait, uint32_t key, Mask lanes) {
  auto bound = std::pair(rows, predicates);
  for (size_t position = 0; position < parked.size(); ++position) {
    Path blocked = parked[position];
    Mask woken = blocked.lanes & lanes;
    if (blocked.wait != wait || blocked.key != key || woken == 0)
      continue;
    if (woken != blocked.lanes)
      parked.emplace_back(blocked).lanes &= ~woken;
    parked[position] = {blocked.next, blocked.frame, woken};
    stopRank = 0;
    if (blocked.onWake) {
      bind(*blocked.frame);
      (*blocked.onWake)(*this, woken);
    }
  }
  std::tie(rows, predicates) = bound;
}

bool Warp::gatherSlowly(Mask lanes) {
  if (liveLanes != allLanes)
    fault(
        CUDA_ERROR_ILLEGAL_INSTRUCTION, firstLane(lanes),
        concat(
            "the instruction needs all 32 threads of the warp, but only lanes ",
            Hex{liveLanes}, " are alive"));
  auto waitsHere = [&](const Path &other) {
    return other.wait == Wait::WholeWarp && other.next == current &&
           other.frame == path.frame;
  };
  Mask here = lanes;
  for (const Path &other : parked)
    here |= waitsHere(other) ? other.lanes : 0;
  if (here != allLanes) {
    retry(lanes, Wait::WholeWarp, 0);
    return false;
  }
  std::erase_if(parked, waitsHere);
  path.lanes = allLanes;
  return true;
}

//===----------------------------------------------------------------------===//
// Ordering
//===----------------------------------------------------------------------===//

void Warp::syncLanes(Mask lanes) {
  if (lanes == liveLanes)
    clock.advance(index, time);
  else
    for (uint32_t lane : LanesOf{lanes})
      laneSyncTime[lane] = time;
  tick();
}

void Warp::fence(bool hasNarrowScope) {
  if (!hasNarrowScope)
    clock.fence(&VectorClock::Entry::released, index, time);
  release(cluster.published);
}

void Warp::fenceProxy() {
  clock.fence(&VectorClock::Entry::fenced, index, time);
  tick();
}

void Warp::release(VectorClock &into) {
  into.join(clock);
  into.advance(index, time);
  tick();
  ++releases;
  if (cluster.launch.settings.seed != 0)
    turnEnd = 0;
}

} // namespace raddle::sim
