#include "raddle/Fused/Plan.h"

#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/Transforms/RegionUtils.h"
#include "raddle/Analysis/Domain.h"

#include <set>

using namespace mlir;
using namespace mlir::raddle;
using linalg::GenericOp;

/// These bound a kernel's code, and the recursion that builds it.
constexpr size_t kMaxMembers = 96;
constexpr unsigned kMaxChain = 64;
constexpr size_t kMaxMergedReads = 4;
/// The most instructions worth repeating each time that an element is reused.
constexpr unsigned kMaxRepeatedCost = 8;
/// Fewer and longer rows than this are better split across blocks than fused.
constexpr int64_t kFewRows = 32;
constexpr int64_t kLongRow = 32768;

SetVector<Value> raddle::getUsedValues(Operation *op) {
  SetVector<Value> values(op->operand_begin(), op->operand_end());
  getUsedValuesDefinedAbove(op->getRegions(), values);
  return values;
}

bool raddle::isDeviceOp(Operation *op) {
  if (auto generic = dyn_cast<GenericOp>(op))
    return generic.hasPureTensorSemantics() && op->getNumResults() != 0;
  if (!isReshape(op) && !isa<tensor::PadOp, tensor::ExtractSliceOp,
                             tensor::InsertSliceOp, tensor::ConcatOp>(op))
    return false;
  auto type = dyn_cast<RankedTensorType>(op->getResult(0).getType());
  return type && isa<RankedTensorType>(op->getOperand(0).getType()) &&
         isTileElement(type.getElementType());
}

/// Roughly the instructions that an element takes. Moving it costs none.
static unsigned getCost(Operation *op) {
  unsigned cost = 0;
  if (auto generic = dyn_cast<GenericOp>(op))
    for (Operation &inner : generic.getBody()->without_terminator()) {
      if (isa<math::RsqrtOp, math::SqrtOp, math::ExpOp, arith::DivFOp>(inner))
        cost += 3;
      else if (isa_and_present<math::MathDialect>(inner.getDialect()))
        cost += kMaxRepeatedCost + 1;
      else if (!isa<arith::ConstantOp, linalg::IndexOp>(inner))
        ++cost;
    }
  return cost;
}

static bool onlyWidens(Operation *op) {
  return isa<GenericOp>(op) &&
         llvm::all_of(
             op->getRegion(0).front().without_terminator(),
             llvm::IsaPred<arith::ExtFOp, arith::ExtSIOp, arith::ExtUIOp>);
}

static bool asserts(Operation *op) {
  return op->getNumRegions() != 0 &&
         !op->getRegion(0).getOps<cf::AssertOp>().empty();
}

/// Whether a read of a tensor that shares a buffer must not move past `op`.
static bool writesBuffers(Operation *op) {
  return op
      ->walk([](Operation *inner) {
        bool writes = llvm::any_of(inner->getOperandTypes(),
                                   llvm::IsaPred<BaseMemRefType>) &&
                      (!isa<MemoryEffectOpInterface>(inner) ||
                       hasEffect<MemoryEffects::Write>(inner) ||
                       hasEffect<MemoryEffects::Free>(inner));
        return writes ? WalkResult::interrupt() : WalkResult::advance();
      })
      .wasInterrupted();
}

/// An elementwise result that is returned is stored anyway, and its other
/// readers can be computed beside it.
static bool opensGroup(Operation *op, LoopNest::Kind kind) {
  if (kind != LoopNest::Elementwise)
    return kind != LoopNest::Plain;
  return getCost(op) != 0 && !op->hasOneUse() && llvm::any_of(op->getUsers(), [](Operation *user) {
    return user->hasTrait<OpTrait::IsTerminator>();
  });
}

namespace {
struct Group {
  Domain domain;
  SmallVector<Operation *> members;
  bool isOpen = true;
};

/// How the kernels downstream would read an op, were it inlined into them.
struct Reads {
  /// Each kernel, with a hash of the index map on the way from it. Every entry
  /// is one more copy of the op.
  std::set<std::pair<Operation *, size_t>> copies;
  unsigned chain = 0;
  /// What inlined consumers already repeat for each reuse of an element.
  unsigned repeatedCost = 0;
  bool isRepeated = false;
  bool isPartial = false;
  bool feedsContraction = false;
  bool needsMemory = false;
};

class Planner {
public:
  Planner(Block &block, Sizes &sizes, IndexSpace &space, bool plainRoute)
      : block(block), sizes(sizes), space(space), plainRoute(plainRoute) {}
  FusionPlan run();

private:
  void growGroups();
  bool tryToJoin(Operation *op, Group &group);
  Value getSource(Operation *op);
  void peelViews(Group &group);
  bool canInlineInto(Operation *producer, Operation *user);
  void addReads(Reads &reads, OpOperand &use, Operation *user);
  bool shouldInline(Operation *op, const Reads &reads);

  Block &block;
  Sizes &sizes;
  IndexSpace &space;
  bool plainRoute;
  std::deque<Group> groups;
  DenseMap<Operation *, Group *> groupOf;
  /// For each device op. Tensor ops count as elementwise.
  DenseMap<Operation *, LoopNest::Kind> kinds;
  /// How many writes to buffers come before each op.
  DenseMap<Operation *, unsigned> epochs;
  DenseMap<Operation *, Reads> inlined;
  DenseSet<Operation *> hostViews;
};
} // namespace

/// The tensor at the top of the elementwise chain that feeds `op`.
Value Planner::getSource(Operation *op) {
  Value source = op->getOperand(0);
  for (unsigned chain = 0; chain < kMaxChain; ++chain) {
    auto producer = source.getDefiningOp<GenericOp>();
    if (!producer || groupOf.contains(producer) ||
        producer.getNumDpsInputs() == 0)
      break;
    source = producer->getOperand(0);
  }
  return source;
}

bool Planner::tryToJoin(Operation *op, Group &group) {
  if (!group.isOpen || group.members.size() == kMaxMembers)
    return false;
  SetVector<Value> captured;
  getUsedValuesDefinedAbove(op->getRegions(), captured);
  if (llvm::any_of(captured,
                   [&](Value value) { return group.domain.find(value); }))
    return false;
  std::optional<Domain::Placement> placement =
      group.domain.place(op, /*verify=*/true);
  if (!placement)
    return false;

  if (group.domain.getKind() == LoopNest::Reduction &&
      placement->spansColumns) {
    int64_t rows = sizes.resolve(group.domain.getExtent(Row))
                       .asConstant()
                       .value_or(kFewRows);
    std::optional<int64_t> length =
        sizes.resolve(group.domain.getExtent(Column)).asConstant();
    if (length ? rows < kFewRows && *length > kLongRow : rows == 1)
      return false;
  }
  // A map writes all of its results in one order.
  if (group.domain.getKind() == LoopNest::Elementwise)
    for (auto [result, index] : llvm::zip_equal(op->getResults(), placement->results))
      if (sizes.resolve(linearize(index, sizes.getShape(result))) != group.domain.getPosition(Column))
        return false;
  group.domain.add(op, *placement);
  group.members.push_back(op);
  groupOf[op] = &group;
  return true;
}

void Planner::growGroups() {
  unsigned epoch = 0;
  for (Operation &op : block) {
    epochs[&op] = epoch;
    SetVector<Group *> feeding;
    for (Value value : getUsedValues(&op))
      if (Group *group = groupOf.lookup(value.getDefiningOp()))
        feeding.insert(group);

    if (isDeviceOp(&op)) {
      sizes.learn(&op);
      LoopNest::Kind kind = LoopNest::Elementwise;
      if (auto generic = dyn_cast<GenericOp>(op))
        kind = plainRoute ? LoopNest::Plain : LoopNest::classify(generic).kind;
      kinds[&op] = kind;

      bool joined = llvm::any_of(llvm::reverse(feeding), [&](Group *group) {
        return tryToJoin(&op, *group);
      });
      // Two reductions of one tensor, such as its sum and its sum of squares.
      if (!joined && kind == LoopNest::Reduction && !groups.empty() &&
          !feeding.contains(&groups.back()) &&
          getSource(&op) == getSource(groups.back().members.front()))
        joined = tryToJoin(&op, groups.back());
      if (!joined && opensGroup(&op, kind))
        groupOf[&op] =
            &groups.emplace_back(Group{Domain(&op, sizes, space), {&op}});
    } else if (writesBuffers(&op)) {
      ++epoch;
      for (Group &group : groups)
        group.isOpen = false;
    }
    for (Group *group : feeding)
      group->isOpen &= group == groupOf.lookup(&op);
  }
}

bool Planner::canInlineInto(Operation *producer, Operation *user) {
  return !plainRoute &&
         kinds.lookup_or(user, LoopNest::Plain) != LoopNest::Plain &&
         !hostViews.contains(user) &&
         (epochs[producer] == epochs[user] ||
          llvm::none_of(getUsedValues(producer), [](Value value) {
            return isa<TensorType>(value.getType()) &&
                   !value.getDefiningOp<tensor::EmptyOp>();
          }));
}

/// A transpose or broadcast at a group's end is free for its readers, while
/// the group would have to store it.
void Planner::peelViews(Group &group) {
  SmallVector<Operation *> peeled;
  for (Operation *op : llvm::reverse(ArrayRef(group.members).drop_front())) {
    if (getCost(op) == 0 && llvm::all_of(op->getUsers(), [&](Operation *user) {
          user = block.findAncestorOpInBlock(*user);
          return groupOf.lookup(user) != &group && canInlineInto(op, user);
        })) {
      groupOf.erase(op);
      peeled.push_back(op);
    }
  }
  llvm::erase_if(group.members,
                 [&](Operation *op) { return !groupOf.contains(op); });
  for (Operation *op : peeled)
    if (op->isBeforeInBlock(group.members.back()))
      op->moveAfter(group.members.back());
}

void Planner::addReads(Reads &reads, OpOperand &use, Operation *user) {
  Reads through;
  if (auto found = inlined.find(user); found != inlined.end()) {
    through = found->second;
  } else {
    Group *group = groupOf.lookup(user);
    through.copies.insert({group ? group->members.front() : user, 0});
  }

  const void *indexMap = nullptr;
  auto generic = dyn_cast<GenericOp>(user);
  if (generic && use.getOwner() == user) {
    AffineMap map = generic.getMatchingIndexingMap(&use);
    bool isWindow =
        llvm::any_of(map.getResults(), llvm::IsaPred<AffineBinaryOpExpr>);
    through.isRepeated |=
        isWindow || (generic.isDpsInput(&use) && isBroadcast(generic, use));
    through.isPartial |= isWindow;
    through.feedsContraction |=
        kinds[user] == LoopNest::Contraction && generic.isDpsInput(&use);
    if (isWindow ||
        !llvm::is_sorted(map.getResults(), [](AffineExpr x, AffineExpr y) {
          auto first = dyn_cast<AffineDimExpr>(x);
          auto second = dyn_cast<AffineDimExpr>(y);
          return first && second && first.getPosition() < second.getPosition();
        }))
      indexMap = map.getAsOpaquePointer();
  } else if (!isReshape(user)) {
    bool isGather = use.getOwner() != user;
    through.isRepeated |= isGather;
    through.isPartial |= isGather || isa<tensor::ExtractSliceOp>(user);
    indexMap = &use;
  }

  for (auto [kernel, path] : through.copies)
    reads.copies.insert(
        {kernel, indexMap ? size_t(llvm::hash_combine(path, indexMap)) : path});
  reads.chain = std::max(reads.chain, through.chain + 1);
  reads.repeatedCost = std::max(reads.repeatedCost, through.repeatedCost);
  reads.isRepeated |= through.isRepeated;
  reads.isPartial |= through.isPartial;
  reads.feedsContraction |= through.feedsContraction;
}

bool Planner::shouldInline(Operation *op, const Reads &reads) {
  if (auto pad = dyn_cast<tensor::PadOp>(op); pad && pad.getNofold())
    return false;
  if (reads.needsMemory || reads.chain > kMaxChain ||
      (asserts(op) && (reads.isPartial || reads.copies.empty())))
    return false;
  if (isa<tensor::InsertSliceOp, tensor::ConcatOp>(op))
    return reads.copies.size() <= kMaxMergedReads && !reads.feedsContraction;
  unsigned cost = getCost(op);
  if (cost == 0)
    return true;
  // A contraction reads each operand many times, and best without touching it.
  if (reads.feedsContraction)
    return onlyWidens(op);
  if (reads.isRepeated)
    return reads.repeatedCost + cost <= kMaxRepeatedCost &&
           reads.copies.size() <= kMaxMergedReads;
  return reads.copies.size() <= (onlyWidens(op) ? kMaxMergedReads : 1);
}

FusionPlan Planner::run() {
  growGroups();
  for (Group &group : groups)
    peelViews(group);

  FusionPlan plan;
  for (Operation &op : llvm::reverse(block)) {
    if (!kinds.contains(&op))
      continue;
    if (Group *group = groupOf.lookup(&op)) {
      if (&op == group->members.back())
        plan.kernels.push_back({group->members});
      continue;
    }
    Reads reads;
    for (OpOperand &use : op.getUses()) {
      Operation *user = block.findAncestorOpInBlock(*use.getOwner());
      if (canInlineInto(&op, user))
        addReads(reads, use, user);
      else
        reads.needsMemory = true;
    }
    bool isPlain = kinds[&op] == LoopNest::Plain;
    if (!isPlain && shouldInline(&op, reads)) {
      reads.repeatedCost += reads.isRepeated ? getCost(&op) : 0;
      inlined[&op] = reads;
      plan.inlined.insert(&op);
    } else if (isReshape(&op)) {
      hostViews.insert(&op);
    } else {
      plan.kernels.push_back({{&op}, isPlain});
    }
  }
  std::ranges::reverse(plan.kernels);
  return plan;
}

FusionPlan FusionPlan::decide(Block &block, Sizes &sizes, IndexSpace &space,
                              bool plainRoute) {
  return Planner(block, sizes, space, plainRoute).run();
}
