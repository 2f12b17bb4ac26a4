//===- Kernel.h - A kernel, decoded and ready to run ------------*- C++ -*-===//
//
// A register holds all 32 lanes side by side: one row for 32 bits or fewer,
// two for 64. The bits above a narrow value are unspecified, so readers
// truncate. Constants are rows as well, and a predicate is a lane mask.
//
//===----------------------------------------------------------------------===//

#ifndef RADDLE_SIM_MACHINE_KERNEL_H
#define RADDLE_SIM_MACHINE_KERNEL_H

#include "ptx/Syntax.h"

#include <bit>
#include <deque>

namespace raddle::sim {

class Warp;

using Mask = uint32_t;
constexpr Mask allLanes = ~Mask{0};

template <typename T>
using Lanes = std::array<T, warpSize>;

constexpr Mask laneBit(uint32_t lane) { return Mask{1} << lane; }
constexpr uint32_t firstLane(Mask lanes) { return std::countr_zero(lanes); }

/// `for (uint32_t lane : LanesOf{mask})` visits the set bits.
struct LanesOf {
  Mask rest;

  LanesOf begin() const { return *this; }
  static LanesOf end() { return {0}; }
  uint32_t operator*() const { return firstLane(rest); }
  void operator++() { rest &= rest - 1; }
  bool operator==(const LanesOf &) const = default;
};

struct alignas(64) Row {
  std::array<std::byte, sizeof(Lanes<uint32_t>)> bytes;
};

struct Operand {
  uint32_t row = 0;
  bool isConstant = false;
  bool isWide = false;
};

/// Index 0 is always true, which gives both constants.
struct Predicate {
  uint32_t index = 0;
  Mask flip = 0;
};

/// What an instruction does to the lanes that execute it: a closure over its
/// decoded operands.
class Action {
public:
  Action() = default;

  template <typename F>
  static Action of(F closure) {
    return {&call<F>, std::move(closure)};
  }

  /// Also compiles the closure for AVX2, and takes that where the host has it.
  template <typename F>
  static Action vectorized(F closure) {
#ifdef __x86_64__
    if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma"))
      return {&callWithAvx2<F>, std::move(closure)};
#endif
    return of(std::move(closure));
  }

  void operator()(Warp &warp, Mask lanes) const {
    entry(state.get(), warp, lanes);
  }
  explicit operator bool() const { return entry != nullptr; }

private:
  using Entry = void (*)(const void *, Warp &, Mask);
  using Deleter = void (*)(const void *);

  template <typename F>
  Action(Entry entry, F closure)
      : entry(entry),
        state(own(new F(std::move(closure)), [](const void *owned) {
          delete static_cast<const F *>(owned);
        })) {}

  /// Not a template, so that closure types share one control block type.
  static std::shared_ptr<const void> own(const void *state, Deleter deleter) {
    return {state, deleter};
  }

  template <typename F>
  static void call(const void *state, Warp &warp, Mask lanes) {
    (*static_cast<const F *>(state))(warp, lanes);
  }

#ifdef __x86_64__
  template <typename F>
  [[gnu::target("avx2,fma"), gnu::flatten]] static void
  callWithAvx2(const void *state, Warp &warp, Mask lanes) {
    (*static_cast<const F *>(state))(warp, lanes);
  }
#endif

  Entry entry = nullptr;
  std::shared_ptr<const void> state;
};

/// What becomes of an instruction in a dry run.
enum class DryRole : uint8_t {
  Run,
  Skipped,
  /// An access whose addresses are counted, and which moves nothing.
  Located,
  /// A branch around arithmetic, taken whatever its guard says.
  Taken,
  /// It ends the dry run.
  Refused
};

/// What a warp's instruction takes of each of a multiprocessor's units.
struct Work {
  /// In instructions.
  float issue = 0, fma = 0, special = 0;
  /// In 16-bit operations: of a warpgroup's product, and of a warp's.
  float tensor = 0, mma = 0;
  /// The operations that it stands for, of whatever type.
  float flops = 0;
};

struct Instruction {
  Action action;
  Predicate guard;
  /// Of diverged lanes, those at the lowest rank go first, so that they meet
  /// again where their paths join.
  uint32_t rank = 0;
  uint32_t index = 0;
  DryRole dryRole = DryRole::Run;
  const ptx::Statement *source = nullptr;
};

/// A register or a predicate that an instruction names.
struct Mention {
  uint32_t key() const { return (2 * index) + (bits == 1); }
  Operand operand() const { return {index, false, bits > 32}; }

  /// The row, or the predicate's index.
  uint32_t index;
  uint8_t bits;
  bool isResult = false;
  bool isAddress = false;
};

/// What it takes to follow a value through an instruction.
struct DataFlow {
  enum class Effect : uint8_t {
    /// It only sets its results.
    Results,
    /// So does this, or it stores, but it may wait for other lanes.
    Collective,
    Store,
    Other
  };

  std::vector<Mention> mentions;
  Effect effect = Effect::Other;
  /// Many values give one result, so two trials say nothing of a third.
  bool compares = false;
  /// Each half of its result comes from the same half of its sources.
  bool isPacked = false;
};

/// The pointers from which a kernel's stores to global memory start.
struct WrittenPointers {
  std::vector<uint32_t> parameterOffsets;
  std::vector<uint64_t> addresses;
  /// Some are loaded from memory, or passed to a function.
  bool areUnknown = false;
};

/// Where an argument or a result of a call lives in its frame.
struct CallSlot {
  bool onStack = false;
  uint32_t bytes = 0;
  uint32_t stackOffset = 0;
  Operand operand;
};

/// A function that the kernel can reach.
struct Routine {
  const ptx::Function *source = nullptr;
  uint64_t address = 0;
  uint32_t entry = 0;
  uint32_t rows = 0;
  uint32_t predicates = 0;
  uint32_t stackBytes = 0;
  uint32_t stackAlignment = 16;
  /// MLIR's `gpu.printf` stores a narrow integer and prints a whole word, so
  /// the stack of a function that prints starts as zeros, not poison.
  bool callsPrintf = false;
  std::vector<CallSlot> parameters;
  std::vector<CallSlot> results;
};

/// A named range of shared memory or of the parameters.
struct Region {
  std::string_view name;
  uint32_t offset;
  uint32_t bytes;
};

/// Shared addresses start here, so that a null pointer faults.
constexpr uint32_t sharedStart = 1024;
/// Where a kernel has several shared buffers, each one's address has a tag
/// above these bits. Pointers carry it along, so an overrun shows however far
/// it goes.
constexpr uint32_t sharedOffsetBits = 18;
/// Above these bits, a shared::cluster address has its block's rank, plus one.
/// Zero there means the thread's own block.
constexpr uint32_t sharedRankShift = 24;
constexpr uint32_t maxInstructions = 1 << 20;

struct Kernel {
  const ptx::Function &source() const { return *routines.front().source; }

  /// An address in constant memory may have been kept in 32 bits.
  uint64_t widenConstant(uint64_t address) const {
    return someConstant + static_cast<int32_t>(address - someConstant);
  }

  /// Of the `index`th shared variable. Dynamic memory comes after the last.
  uint32_t sharedTag(size_t index) const {
    return sharedTags == 0 ? 0 : (1 + (index % sharedTags)) << sharedOffsetBits;
  }

  const ptx::Module *module = nullptr;
  /// The kernel's own body comes first.
  std::deque<Routine> routines;
  std::vector<Instruction> instructions;
  /// By instruction index.
  std::vector<DataFlow> dataFlow;
  std::vector<Work> work;
  std::vector<Row> constants;
  std::vector<Region> parameters;
  std::vector<Region> sharedVariables;
  uint32_t parameterBytes = 0;
  uint32_t staticSharedBytes = 0;
  uint32_t dynamicSharedStart = sharedStart;
  /// How many different tags there are.
  uint32_t sharedTags = 0;
  /// The address of one of the module's constant variables.
  uint64_t someConstant = 0;
  WrittenPointers writtenPointers;
  bool hasCompareAndSwap = false;
  /// An atomic returns a value, so what a block does may depend on the others.
  bool hasReturningAtomic = false;
};

} // namespace raddle::sim

#endif // RADDLE_SIM_MACHINE_KERNEL_H
