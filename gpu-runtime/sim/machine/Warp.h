//===- Warp.h - 32 threads, their registers and their paths -----*- C++ -*-===//
//
// Lanes at the same instruction of the same call form a path, and one path
// runs at a time. A path that blocks or polls lets the others go on, so
// diverged lanes make progress independently, as they do since Volta.
//
//===----------------------------------------------------------------------===//

#ifndef RADDLE_SIM_MACHINE_WARP_H
#define RADDLE_SIM_MACHINE_WARP_H

#include "machine/Polls.h"
#include "machine/RaceChecker.h"
#include "machine/UndefinedValues.h"
#include "support/Error.h"

#include <cstring>
#include <functional>
#include <type_traits>
#include <utility>

namespace raddle::sim {

class Cluster;
struct Block;

constexpr uint32_t namedBarriers = 16;

/// What is known of a register that `wgmma` may use.
struct AsyncRegister {
  /// The last group to use it, counted from 1, and that instruction.
  uint32_t group = 0;
  uint32_t instruction = 0;
  bool isAccumulator = false;
  /// The first `wgmma.fence`, counted from 1, that covers its last write.
  uint32_t fence = 1;
};

/// The registers and the stack of one call.
struct Frame {
  std::vector<Row> rows;
  std::vector<Mask> predicates;
  /// By row. Empty until the function runs a `wgmma` or touches its registers.
  std::vector<AsyncRegister> asyncRegisters;
  Differences differences;
  Frame *caller = nullptr;
  const Instruction *returnTo = nullptr;
  /// Copies the results out, while this frame is still the current one.
  const Action *onReturn = nullptr;
  const Routine *routine = nullptr;
  uint32_t depth = 0;
  uint32_t stackStart = 0;
  /// `alloca` moves each thread's own.
  Lanes<uint32_t> stackEnds{};
  Mask lanes = 0;
};

/// What a path is blocked on.
enum class Wait : uint8_t {
  Nothing,
  WholeWarp,
  MemberLanes,
  Barrier,
  ClusterBarrier,
  Mbarrier,
  Warpgroup,
  Registers
};

struct Path {
  const Instruction *next = nullptr;
  Frame *frame = nullptr;
  Mask lanes = 0;
  Wait wait = Wait::Nothing;
  /// Passed over until no other path can run.
  bool hasYielded = false;
  /// Tells waits of one kind apart: which barrier, for instance.
  uint32_t key = 0;
  const Instruction *blockedAt = nullptr;
  const Action *onWake = nullptr;
};

/// The operands of shuffles and votes, held until every member has arrived.
struct Exchange {
  Lanes<uint64_t> values;
  Lanes<uint32_t> sources;
  Lanes<Mask> members;
  Lanes<uint32_t> results;
  Mask flags = 0;
  Mask arrived = 0;
};

/// One `cp.async` of each of `lanes`, yet to reach shared memory.
struct PendingCopy {
  Mask lanes;
  uint32_t bytes;
  uint32_t instruction;
  Lanes<uint32_t> groups;
  Lanes<std::byte *> places;
  Lanes<std::array<std::byte, 16>> data;
};

/// One thread's bulk copy out of shared memory, yet to be waited for.
struct BulkStore {
  uint32_t lane;
  uint32_t group;
  /// Of its reads of shared memory.
  Stamp stamp;
  bool isReading;
};

/// A warp's asynchronous operations.
struct AsyncState {
  std::deque<PendingCopy> copies;
  uint64_t copiesIssued = 0;
  Lanes<uint32_t> copyGroups{};
  /// Some copy's source is in memory that the launch may write.
  bool hasReadWritable = false;
  /// The copies that an mbarrier has landed.
  VectorClock landedElsewhere;

  std::deque<BulkStore> bulkStores;
  Lanes<uint32_t> bulkGroups{};
  /// The copies' reads can be waited for before their writes.
  std::optional<uint32_t> bulkReader, bulkWriter;

  /// These count the groups committed and completed, and the fences.
  uint32_t wgmmaGroups = 0;
  uint32_t wgmmaGroupsDone = 0;
  uint32_t wgmmaFences = 0;
  std::optional<uint32_t> wgmmaAgent;
};

/// The PTX line and, where the PTX has one, the source line.
std::string describe(const Kernel &kernel, const Instruction &instruction);

class Warp {
public:
  Warp(Cluster &cluster, Block &block, uint32_t index, uint32_t indexInBlock);

  void start(Mask lanes);
  /// Runs until every path has ended or blocked, or others are due a turn,
  /// which they are after `instructions` at the latest.
  void run(uint64_t instructions);
  bool canRun() const;
  /// Whether the warp was last seen in a loop that only waits for others.
  bool isWaiting() const { return polls.isWaiting(issued); }

  //===--------------------------------------------------------------------===//
  // Registers
  //===--------------------------------------------------------------------===//

  /// The type in which a register holds a T.
  template <typename T>
  using Stored = std::conditional_t<(sizeof(T) < 4), uint32_t, T>;

  template <typename T>
  Lanes<Stored<T>> read(Operand operand) const {
    Lanes<Stored<T>> values;
    std::memcpy(&values, rowOf(operand), sizeof(values));
    return values;
  }

  template <typename T>
  T readLane(Operand operand, uint32_t lane) const {
    Stored<T> value;
    std::memcpy(&value, rowOf(operand) + (lane * sizeof(value)), sizeof(value));
    return static_cast<T>(value);
  }

  template <typename T>
  void write(Operand operand, const Lanes<T> &values, Mask lanes) {
    static_assert(sizeof(T) >= 4);
    auto *target = reinterpret_cast<std::byte *>(rows + operand.row);
    if (lanes == allLanes) [[likely]]
      std::memcpy(target, &values, sizeof(values));
    else
      writeSome(target, reinterpret_cast<const std::byte *>(&values), sizeof(T),
                lanes);
  }

  /// These take a register of either width.
  uint64_t readLane(Operand operand, uint32_t lane) const {
    return operand.isWide ? readLane<uint64_t>(operand, lane)
                          : readLane<uint32_t>(operand, lane);
  }

  Lanes<uint64_t> readBits(Operand operand) const {
    if (operand.isWide)
      return read<uint64_t>(operand);
    Lanes<uint64_t> values;
    for (uint32_t lane = 0; lane < warpSize; ++lane)
      values[lane] = readLane<uint32_t>(operand, lane);
    return values;
  }

  void writeBits(Operand operand, const Lanes<uint64_t> &values, Mask lanes) {
    if (operand.isWide) {
      write(operand, values, lanes);
      return;
    }
    Lanes<uint32_t> narrow;
    for (uint32_t lane = 0; lane < warpSize; ++lane)
      narrow[lane] = values[lane];
    write(operand, narrow, lanes);
  }

  Mask read(Predicate predicate) const {
    return predicates[predicate.index] ^ predicate.flip;
  }
  void write(Predicate predicate, Mask values, Mask lanes) {
    Mask &target = predicates[predicate.index];
    target = (target & ~lanes) | (values & lanes);
  }

  Frame &frame() const { return *path.frame; }
  /// Makes the register accessors refer to `frame`.
  void bind(Frame &frame);
  /// Moves the end of a thread's stack in the current frame.
  void resizeStack(uint32_t lane, uint64_t end);
  std::byte *stackOf(uint32_t lane) {
    return stack.data() + (lane * stackStride);
  }

  //===--------------------------------------------------------------------===//
  // Control. Each takes the lanes that act; the rest go to the next
  // instruction.
  //===--------------------------------------------------------------------===//

  const Instruction &instruction() const { return *current; }
  Mask activeLanes() const { return path.lanes; }
  /// Leaves the inner loop once this instruction is done.
  void interrupt() { stopRank = 0; }
  void jump(Mask lanes, const Instruction &target);
  /// Sends the lanes into a new frame of `routine`, and returns that frame.
  Frame &call(Mask lanes, const Routine &routine, const Action *onReturn);
  void leave(Mask lanes);
  void exit(Mask lanes);

  /// Blocks until `wake`, then runs `onWake` for the lanes and goes on.
  void suspend(Mask lanes, Wait wait, uint32_t key,
               const Action *onWake = nullptr);
  /// Blocks until `wake`, then issues this instruction again, uncounted.
  void retry(Mask lanes, Wait wait, uint32_t key);
  void wake(Wait wait, uint32_t key, Mask lanes = allLanes);
  /// For `.aligned` instructions: true once all 32 lanes are here.
  bool gatherWholeWarp(Mask lanes) {
    return lanes == allLanes || gatherSlowly(lanes);
  }
  const std::vector<Path> &parkedPaths() const { return parked; }

  //===--------------------------------------------------------------------===//
  // Ordering and faults
  //===--------------------------------------------------------------------===//

  Stamp stamp(uint32_t lane, bool isStrong = false) const {
    return {time, index, lane, current->index, isStrong, false, true};
  }
  /// Orders these lanes' earlier accesses before their later ones.
  void syncLanes(Mask lanes);
  /// Adds all that this warp has done and seen to `into`.
  void release(VectorClock &into);
  /// Makes all of that visible to whoever sees a later strong write: in the
  /// cluster, or in the whole grid.
  void fence(bool hasNarrowScope);
  /// Makes all of that visible to the async proxy.
  void fenceProxy();

  std::string describe() const;
  std::string describe(uint32_t lane) const;
  [[noreturn]] void fault(CUresult code, uint32_t lane, const std::string &what,
                          const std::string &detail = {}) const;
  /// A race or a missing wait or fence, which RADDLE_SIM_RACES can let pass.
  bool shouldReportHazard(uint32_t otherInstruction);
  void reportHazard(uint32_t lane, const std::string &what,
                    const std::string &detail = {}) const;

  Cluster &cluster;
  Block &block;
  const Kernel &kernel;
  /// In the cluster. It is also the warp's agent in vector clocks.
  const uint32_t index;
  const uint32_t indexInBlock;
  Lanes<Dim3> threadIds{};

  Mask liveLanes = 0;
  uint64_t issued = 0;
  /// Counts the signals that may have let other warps go on.
  uint32_t releases = 0;
  Polls polls;

  VectorClock clock;
  uint32_t time = 1;
  Lanes<uint32_t> laneSyncTime{};

  Exchange exchange{};
  std::array<Mask, namedBarriers> barrierLanes{};
  AsyncState async;
  UndefinedValues undefined{*this};

  /// Lanes that have arrived at the cluster's barrier and not yet waited, and
  /// the phases that the whole warp has arrived at.
  Mask clusterLanes = 0;
  Mask uncountedClusterLanes = 0;
  uint32_t clusterPhases = 0;
  /// The next wait on an mbarrier returns false instead of blocking.
  bool hasTimedOut = false;
  /// Gained or given up by `setmaxnreg`, for each thread.
  int32_t extraRegisters = 0;

private:
  const std::byte *rowOf(Operand operand) const {
    return reinterpret_cast<const std::byte *>(
        (operand.isConstant ? constants : rows) + operand.row);
  }
  static void writeSome(std::byte *target, const std::byte *values,
                        size_t bytes, Mask lanes);

  void reserveStack(uint64_t bytes);
  Frame &newFrame(const Routine &routine, Frame *caller, Mask lanes);
  Path &splitOff(Mask lanes, const Instruction *next);
  bool choosePath();
  enum class Mode : uint8_t { Plain, WithDifferences, Dry };
  template <Mode InMode>
  void runPath();
  void noteBackEdge();
  bool gatherSlowly(Mask lanes);
  void tick() { time += time + 1 < Stamp::inFlight; }
  std::string report(uint32_t lane, const std::string &what,
                     const std::string &detail) const;

  Row *rows = nullptr;
  const Row *constants;
  Mask *predicates = nullptr;
  const Instruction *current = nullptr;
  Path path;
  /// The running path stops on reaching this rank, where another one waits.
  uint32_t stopRank = 0;
  /// The value of `issued` at which other warps get a turn.
  uint64_t turnEnd = 0;
  std::vector<Path> parked;

  uint64_t backEdges = 0;

  std::deque<Frame> frames;
  std::vector<Frame *> freeFrames;
  std::vector<std::byte> stack;
  size_t stackStride = 0;
};

} // namespace raddle::sim

#endif // RADDLE_SIM_MACHINE_WARP_H
