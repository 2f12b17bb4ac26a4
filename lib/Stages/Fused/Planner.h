// The state that the phases of `FusionPlan::decide` share.

#ifndef RADDLE_LIB_STAGES_FUSED_PLANNER_H
#define RADDLE_LIB_STAGES_FUSED_PLANNER_H

#include "Attention.h"
#include "Recompute.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "raddle/Core/Formula/Domain.h"
#include "raddle/Stages/Fused/Plan.h"

#include <deque>
#include <map>

namespace mlir::raddle::fusion {

/// These bound a kernel's code, and the recursion that builds it.
constexpr size_t kMaxMembers = 96;
constexpr unsigned kMaxChain = 64;
constexpr size_t kMaxOperands = 256;

constexpr StringLiteral kNoRoom =
    "the kernel has as many parameters as one may";

inline bool asserts(Operation *op) {
  return op->getNumRegions() != 0 &&
         !op->getRegion(0).getOps<cf::AssertOp>().empty();
}

/// What ops add to a kernel's parameters and code.
struct Intake {
  size_t scalars = 0;
  /// The uses of tensors, whether or not they come from memory.
  size_t operands = 0;

  Intake &operator+=(const Intake &other) {
    scalars += other.scalars;
    operands += other.operands;
    return *this;
  }
};

struct Group {
  Domain domain;
  SmallVector<Operation *> members;
  /// Why nothing more can join. Empty while the group is open.
  StringRef closed = {};
  SmallVector<std::pair<Location, StringRef>> stops = {};

  /// A root comes after the maps that it has taken over, and after its
  /// statistics.
  Operation *getLast() const {
    return members.back()->isBeforeInBlock(members.front()) ? members.front()
                                                            : members.back();
  }
};

/// How the kernels downstream would read an op, were it inlined into them.
struct Reads {
  /// Each kernel, with a hash of the index map on the way from it, to how many
  /// elements it asks for. Every entry is one more copy of the op.
  std::map<std::pair<Operation *, size_t>, double> copies;
  auto getKernels() const {
    return llvm::make_first_range(llvm::make_first_range(copies));
  }
  unsigned chain = 0;
  /// How often a position was divided and then moved on the way, and whether it
  /// has been divided since.
  unsigned divisions = 0;
  bool isDivided = false;
  /// What inlined consumers already repeat for each reuse of an element.
  unsigned repeatedCost = 0;
  bool isRepeated = false;
  bool isPartial = false;
  bool feedsContraction = false;
  /// Why a reader needs the op's result in memory, if one does.
  StringRef needsMemory;
};

class Planner {
public:
  Planner(Block &block, Sizes &sizes, IndexSpace &space, const Chip &chip,
          bool plainRoute, bool findsAttention)
      : block(block), sizes(sizes), space(space), chip(chip),
        plainRoute(plainRoute), findsAttention(findsAttention), model(chip) {}
  FusionPlan run();

private:
  // Groups.cpp
  void countWrites();
  void findAttention();
  void growGroups();
  /// Returns why `op` cannot join, or nothing if it has joined.
  StringRef tryToJoin(Operation *op, Group &group);
  /// The same for an op that reads nothing that the group has placed.
  StringRef tryToJoinBeside(Operation *op, Group &group);
  /// Makes `reduction` the root, and the maps so far what it also stores.
  StringRef tryToTakeOver(Operation *reduction, Group &group);
  /// Moves the maps of `other` to the group that `op` has joined. So an
  /// optimiser's moments are computed beside their parameter.
  void takeOverMaps(Operation *op, Group &other);
  /// Whether a contraction has joined an earlier one, as its gate.
  bool tryToPair(linalg::GenericOp contraction);
  /// Joins a contraction to that of another gradient, or gives it a group.
  void placeAttention(linalg::GenericOp root);
  void join(Operation *op, Group &group);
  bool isUpdate(Operation *op) const {
    auto insert = dyn_cast<tensor::InsertSliceOp>(op);
    return insert && updates.lookup(insert.getDest()) == insert;
  }
  bool hasRoom(Operation *root, const Intake &more) const {
    Intake taken = intakes.lookup(root);
    return (more.scalars == 0 ||
            taken.scalars + more.scalars <= kMaxKernelScalars) &&
           (more.operands == 0 ||
            taken.operands + more.operands <= kMaxOperands);
  }
  Value getSource(Operation *op);
  bool isAttention(Operation *root) const { return attentions.contains(root); }
  bool isAttentionStep(Operation *op) const { return rootsOf.contains(op); }

  // Inlining.cpp
  StringRef whyReadFromMemory(Operation *producer, Operation *user);
  /// `through` is how the kernels read `user`.
  void addReads(Reads &reads, OpOperand &use, Operation *user, Reads through);
  /// By the kernels other than the op's own.
  Reads findReads(Operation *op);
  bool isReadTooLate(Operation *op, const Reads &reads);
  void inlineOp(Operation *op, Reads reads);
  void decideForMember(Operation *op, Group &group);
  /// Returns nothing for an op that its readers should compute themselves.
  StringRef whyStore(Operation *op, const Reads &reads);

  // Plan.cpp
  KernelPlan describe(const Group &group);
  bool isSmall(Value tensor) const;
  bool isSmallMap(const KernelPlan &kernel);
  void mergeSmallMaps(SmallVector<KernelPlan> &kernels);

  Block &block;
  Sizes &sizes;
  IndexSpace &space;
  const Chip &chip;
  bool plainRoute, findsAttention;
  RecomputeModel model;
  FusionPlan plan;
  DenseMap<Value, tensor::InsertSliceOp> updates;
  std::deque<Group> groups;
  DenseMap<Operation *, Group *> groupOf;
  /// For each device op. Tensor ops count as elementwise.
  DenseMap<Operation *, LoopNest::Kind> kinds;
  /// How many writes to buffers come before each op.
  DenseMap<Operation *, unsigned> epochs;
  DenseMap<Operation *, Reads> inlined;
  DenseSet<Operation *> hostViews;
  /// The ops that widen contractions' quantised operands.
  DenseSet<Operation *> dequantising;
  /// What each kernel has taken in so far, by its root.
  DenseMap<Operation *, Intake> intakes;
  Attentions attentions;
  /// For each of their steps, the contractions that need it.
  DenseMap<Operation *, SmallVector<Operation *, 1>> rootsOf;
  DenseSet<Operation *> maskOps;
};

} // namespace mlir::raddle::fusion

#endif // RADDLE_LIB_STAGES_FUSED_PLANNER_H
