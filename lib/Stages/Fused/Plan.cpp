#include "raddle/Stages/Fused/Plan.h"

#include "Attention.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/Transforms/RegionUtils.h"
#include "raddle/Core/Chips/Chip.h"
#include "raddle/Core/Dialect/Raddle.h"
#include "raddle/Core/Formula/Domain.h"

#include <set>

using namespace mlir;
using namespace mlir::raddle;
using linalg::GenericOp;

/// These bound a kernel's code, and the recursion that builds it.
constexpr size_t kMaxMembers = 96;
constexpr unsigned kMaxChain = 64;
constexpr size_t kMaxOperands = 256;
/// Positions that are taken apart, moved and joined again gain terms and larger
/// coefficients each time.
constexpr unsigned kMaxNestedDivisions = 4;
constexpr size_t kMaxMergedReads = 4;
/// The most instructions worth repeating each time that an element is reused.
constexpr unsigned kMaxRepeatedCost = 8;
/// A side of the smallest tensor core tile.
constexpr uint64_t kMaxOperandReuse = 64;
/// A map of so few elements takes no longer than its launch.
constexpr int64_t kSmallMap = 1 << 15;
constexpr size_t kMaxMergedOps = 16;
/// Fewer and longer rows than this are better split across blocks than fused.
constexpr int64_t kFewRows = 32;
constexpr int64_t kLongRow = 32768;
constexpr StringLiteral kNoRoom =
    "the kernel has as many parameters as one may";

bool raddle::staysAsWritten(Operation *op) {
  return isKernel(op) || isDeviceOp(op) || isa<scf::ForallOp>(op) ||
         isa_and_present<gpu::GPUDialect>(op->getDialect());
}

bool raddle::isCopiedIntoKernels(Operation *op) {
  if (auto constant = dyn_cast<arith::ConstantOp>(op))
    return !isa<ShapedType>(constant.getType()) ||
           isa<SplatElementsAttr>(constant.getValue());
  return isa<tensor::EmptyOp>(op);
}

namespace {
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
} // namespace

static Intake countIntake(Operation *op) {
  Intake intake;
  for (Value value : getUsedValues(op)) {
    Operation *producer = value.getDefiningOp();
    if (!producer || !isCopiedIntoKernels(producer))
      ++(isa<ShapedType>(value.getType()) ? intake.operands : intake.scalars);
  }
  return intake;
}

/// Whether reading through `map` divides a position.
static bool divides(AffineMap map) {
  return llvm::any_of(map.getResults(), [](AffineExpr index) {
    return index
        .walk([](AffineExpr part) {
          return isa<AffineBinaryOpExpr>(part) &&
                         part.getKind() != AffineExprKind::Add &&
                         part.getKind() != AffineExprKind::Mul
                     ? WalkResult::interrupt()
                     : WalkResult::advance();
        })
        .wasInterrupted();
  });
}

static bool onlyWidens(Operation *op) {
  return isa<GenericOp>(op) &&
         llvm::all_of(
             op->getRegion(0).front().without_terminator(),
             llvm::IsaPred<arith::ExtFOp, arith::ExtSIOp, arith::ExtUIOp>);
}

/// Whether the loops that `map` leaves out have no more steps than a tile.
static bool fitsOneTile(GenericOp op, AffineMap map) {
  uint64_t reuse = 1;
  for (auto [loop, count] : llvm::enumerate(getStaticTripCounts(op)))
    if (!map.isFunctionOfDim(loop))
      reuse = llvm::SaturatingMultiply<uint64_t>(reuse, count);
  return reuse <= kMaxOperandReuse;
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
  return getElementCost(op) != 0 && !op->hasOneUse() &&
         llvm::any_of(op->getUsers(), [](Operation *user) {
           return user->hasTrait<OpTrait::IsTerminator>();
         });
}

namespace {
struct Group {
  Domain domain;
  SmallVector<Operation *> members;
  /// Why nothing more can join. Empty while the group is open.
  StringRef closed = {};
  SmallVector<std::pair<Location, StringRef>> stops = {};
};

/// How the kernels downstream would read an op, were it inlined into them.
struct Reads {
  /// Each kernel, with a hash of the index map on the way from it. Every entry
  /// is one more copy of the op.
  std::set<std::pair<Operation *, size_t>> copies;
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
          bool plainRoute)
      : block(block), sizes(sizes), space(space), chip(chip),
        plainRoute(plainRoute) {}
  FusionPlan run();

private:
  void findAttention();
  void growGroups();
  /// Returns why `op` cannot join, or nothing if it has joined.
  StringRef tryToJoin(Operation *op, Group &group);
  bool hasRoom(Operation *root, const Intake &more) const {
    Intake taken = intakes.lookup(root);
    return (more.scalars == 0 ||
            taken.scalars + more.scalars <= kMaxKernelScalars) &&
           (more.operands == 0 ||
            taken.operands + more.operands <= kMaxOperands);
  }
  Value getSource(Operation *op);
  bool isAttentionStep(Operation *op) const {
    return attentionOf.lookup_or(op, op) != op;
  }
  /// Returns the ops that must move to after the group, the last one first.
  SmallVector<Operation *> peelViews(Group &group);
  bool isSmallMap(const KernelPlan &kernel);
  void mergeSmallMaps(SmallVector<KernelPlan> &kernels);
  StringRef whyReadFromMemory(Operation *producer, Operation *user);
  void addReads(Reads &reads, OpOperand &use, Operation *user);
  /// Returns nothing for an op that its readers should compute themselves.
  StringRef whyStore(Operation *op, const Reads &reads);

  Block &block;
  Sizes &sizes;
  IndexSpace &space;
  const Chip &chip;
  bool plainRoute;
  std::deque<Group> groups;
  DenseMap<Operation *, Group *> groupOf;
  /// For each device op. Tensor ops count as elementwise.
  DenseMap<Operation *, LoopNest::Kind> kinds;
  /// How many writes to buffers come before each op.
  DenseMap<Operation *, unsigned> epochs;
  DenseMap<Operation *, Reads> inlined;
  DenseSet<Operation *> hostViews;
  /// What each kernel has taken in so far, by its root.
  DenseMap<Operation *, Intake> intakes;
  /// Each attention's steps, and its second contraction, to that contraction.
  DenseMap<Operation *, Operation *> attentionOf;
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

StringRef Planner::tryToJoin(Operation *op, Group &group) {
  if (!group.closed.empty())
    return group.closed;
  if (getSchedule(op))
    return "it has a schedule of its own";
  if (group.members.size() == kMaxMembers)
    return "the kernel has as many ops as one may";
  if (!hasRoom(group.members.front(), countIntake(op)))
    return kNoRoom;
  SetVector<Value> captured;
  getUsedValuesDefinedAbove(op->getRegions(), captured);
  if (llvm::any_of(captured,
                   [&](Value value) { return group.domain.find(value); }))
    return "it gathers from the kernel's result";
  std::optional<Domain::Placement> placement =
      group.domain.place(op, /*verify=*/true);
  if (!placement)
    return "its loops do not fit the kernel's";

  if (group.domain.getKind() == LoopNest::Reduction &&
      placement->spansColumns) {
    int64_t rows = sizes.resolve(group.domain.getExtent(Row))
                       .asConstant()
                       .value_or(kFewRows);
    std::optional<int64_t> length =
        sizes.resolve(group.domain.getExtent(Column)).asConstant();
    if (length ? rows < kFewRows && *length > kLongRow : rows == 1)
      return "so few and long rows are better split across blocks";
  }
  // A map writes all of its results in one order.
  if (group.domain.getKind() == LoopNest::Elementwise)
    for (auto [result, index] :
         llvm::zip_equal(op->getResults(), placement->results))
      if (sizes.resolve(linearize(index, sizes.getShape(result))) !=
          group.domain.getPosition(Column))
        return "it writes in another order than the kernel";
  group.domain.add(op, *placement);
  group.members.push_back(op);
  intakes[group.members.front()] += countIntake(op);
  groupOf[op] = &group;
  return {};
}

void Planner::findAttention() {
  for (auto contraction : block.getOps<GenericOp>()) {
    SmallVector<Operation *> steps = findAttentionSteps(contraction, chip);
    if (steps.empty() || epochs[steps.front()] != epochs[contraction] ||
        attentionOf.contains(steps.front()))
      continue;
    steps.push_back(contraction);
    for (Operation *step : steps)
      attentionOf[step] = contraction;
  }
}

void Planner::growGroups() {
  size_t numClosed = 0;
  for (Operation &op : block) {
    SetVector<Group *> feeding;
    for (Value value : getUsedValues(&op))
      if (Group *group = groupOf.lookup(value.getDefiningOp()))
        feeding.insert(group);

    if (isDeviceOp(&op)) {
      sizes.learn(&op);
      LoopNest::Kind kind = LoopNest::Elementwise;
      if (auto generic = dyn_cast<GenericOp>(op))
        kind = plainRoute || isOnPlainRoute(&op)
                   ? LoopNest::Plain
                   : LoopNest::classify(generic).kind;
      kinds[&op] = kind;
      intakes[&op] = countIntake(&op);

      bool joined = isAttentionStep(&op) ||
                    llvm::any_of(llvm::reverse(feeding), [&](Group *group) {
                      StringRef obstacle = tryToJoin(&op, *group);
                      if (!obstacle.empty())
                        group->stops.emplace_back(op.getLoc(), obstacle);
                      return obstacle.empty();
                    });
      // Two reductions of one tensor, such as its sum and its sum of squares.
      if (!joined && kind == LoopNest::Reduction && !groups.empty() &&
          !feeding.contains(&groups.back()) &&
          getSource(&op) == getSource(groups.back().members.front()))
        joined = tryToJoin(&op, groups.back()).empty();
      if (!joined && opensGroup(&op, kind))
        groupOf[&op] =
            &groups.emplace_back(Group{Domain(&op, sizes, space), {&op}});
    } else if (writesBuffers(&op)) {
      for (; numClosed < groups.size(); ++numClosed)
        groups[numClosed].closed = "a buffer is written before it";
    }
    for (Group *group : feeding)
      if (group != groupOf.lookup(&op))
        group->closed = "an earlier op needs the kernel's result";
  }
}

StringRef Planner::whyReadFromMemory(Operation *producer, Operation *user) {
  if (!kinds.contains(user) || hostViews.contains(user))
    return "its result is returned, or is used outside tensor kernels";
  if (plainRoute || kinds[user] == LoopNest::Plain)
    return "a reader takes the plain route";
  if (epochs[producer] != epochs[user] &&
      llvm::any_of(getUsedValues(producer), [](Value value) {
        return isa<TensorType>(value.getType()) &&
               !value.getDefiningOp<tensor::EmptyOp>();
      }))
    return "a buffer is written between it and a reader";
  return {};
}

/// A transpose or broadcast at a group's end is free for its readers, while
/// the group would have to store it.
SmallVector<Operation *> Planner::peelViews(Group &group) {
  SmallVector<Operation *> peeled;
  for (Operation *op : llvm::reverse(ArrayRef(group.members).drop_front())) {
    if (getElementCost(op) == 0 && !op->hasAttr(kStoredAttr) &&
        llvm::all_of(op->getUsers(), [&](Operation *user) {
          user = block.findAncestorOpInBlock(*user);
          return groupOf.lookup(user) != &group &&
                 whyReadFromMemory(op, user).empty();
        })) {
      groupOf.erase(op);
      peeled.push_back(op);
    }
  }
  llvm::erase_if(group.members,
                 [&](Operation *op) { return !groupOf.contains(op); });
  llvm::erase_if(peeled, [&](Operation *op) {
    return !op->isBeforeInBlock(group.members.back());
  });
  return peeled;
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
    bool isOperand =
        kinds[user] == LoopNest::Contraction && generic.isDpsInput(&use);
    // An operand that one tile reads once is computed on its way there.
    bool isStagedOnce = isOperand && !isWindow && fitsOneTile(generic, map);
    through.isRepeated |=
        isWindow || (generic.isDpsInput(&use) && isBroadcast(generic, use) &&
                     !isStagedOnce);
    through.isPartial |= isWindow;
    through.isDivided |= divides(map);
    through.feedsContraction |= isOperand && !isStagedOnce;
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
  through.isDivided |= isa<tensor::CollapseShapeOp>(user);
  if (indexMap && std::exchange(through.isDivided, false))
    ++through.divisions;

  for (auto [kernel, path] : through.copies)
    reads.copies.insert(
        {kernel, indexMap ? size_t(llvm::hash_combine(path, indexMap)) : path});
  reads.chain = std::max(reads.chain, through.chain + 1);
  reads.divisions = std::max(reads.divisions, through.divisions);
  reads.isDivided |= through.isDivided;
  reads.repeatedCost = std::max(reads.repeatedCost, through.repeatedCost);
  reads.isRepeated |= through.isRepeated;
  reads.isPartial |= through.isPartial;
  reads.feedsContraction |= through.feedsContraction;
}

StringRef Planner::whyStore(Operation *op, const Reads &reads) {
  if (auto pad = dyn_cast<tensor::PadOp>(op); pad && pad.getNofold())
    return "the pad is nofold";
  if (getSchedule(op))
    return "it has a schedule of its own";
  if (op->hasAttr(kStoredAttr))
    return "it reorders an operand for the tensor cores";
  if (!reads.needsMemory.empty())
    return reads.needsMemory;
  if (reads.chain > kMaxChain)
    return "the chain of fused ops is as long as one may be";
  if (reads.divisions >= kMaxNestedDivisions &&
      isa<tensor::CollapseShapeOp, GenericOp>(op))
    return "its positions would be taken apart too many times";
  if (asserts(op) && (reads.isPartial || reads.copies.empty() ||
                      llvm::any_of(reads.copies, [&](const auto &copy) {
                        return kinds.lookup(copy.first) ==
                               LoopNest::Contraction;
                      })))
    return "it asserts on elements that its readers skip";
  if (!llvm::all_of(llvm::make_first_range(reads.copies), [&](Operation *root) {
        return hasRoom(root, intakes[op]);
      }))
    return kNoRoom;
  bool merges = isa<tensor::InsertSliceOp, tensor::ConcatOp>(op);
  unsigned cost = getElementCost(op);
  if ((cost == 0 && !merges) || op->hasAttr(kTableAttr))
    return {};
  // A contraction is fastest with operands that it need not touch.
  if (reads.feedsContraction)
    return onlyWidens(op) ? "" : "a contraction reads each element many times";
  if (!merges && reads.isRepeated &&
      reads.repeatedCost + cost > kMaxRepeatedCost)
    return "it costs too much to repeat for each reuse of an element";
  bool isCheap = merges || reads.isRepeated || onlyWidens(op);
  if (reads.copies.size() > (isCheap ? kMaxMergedReads : 1))
    return "several readers would each compute it again";
  return {};
}

bool Planner::isSmallMap(const KernelPlan &kernel) {
  auto isSmall = [](Type result) {
    auto type = cast<ShapedType>(result);
    return type.hasStaticShape() && type.getNumElements() > 0 &&
           type.getNumElements() <= kSmallMap;
  };
  return llvm::all_of(kernel.members, [&](Operation *op) {
    return kinds[op] == LoopNest::Elementwise && !getSchedule(op) &&
           llvm::all_of(op->getResultTypes(), isSmall);
  });
}

/// A map waits for the next small one, if nothing needs it before.
void Planner::mergeSmallMaps(SmallVector<KernelPlan> &kernels) {
  KernelPlan *waiting = nullptr;
  for (KernelPlan &kernel : kernels) {
    if (!isSmallMap(kernel))
      continue;
    Operation *last = kernel.members.back();
    auto canWait = [&](Operation *op) {
      return epochs[op] == epochs[last] &&
             llvm::all_of(op->getUsers(), [&](Operation *user) {
               user = block.findAncestorOpInBlock(*user);
               return last->isBeforeInBlock(user) ||
                      llvm::is_contained(waiting->members, user);
             });
    };
    if (waiting && waiting->members.size() < kMaxMergedOps &&
        hasRoom(waiting->members.front(), intakes[kernel.members.front()]) &&
        llvm::all_of(waiting->members, canWait)) {
      intakes[waiting->members.front()] +=
          intakes.lookup(kernel.members.front());
      kernel.members.insert(kernel.members.begin(), waiting->members.begin(),
                            waiting->members.end());
      kernel.stops.append(waiting->stops);
      waiting->members.clear();
    }
    waiting = &kernel;
  }
  llvm::erase_if(kernels, [](auto &kernel) { return kernel.members.empty(); });
}

FusionPlan Planner::run() {
  unsigned epoch = 0;
  for (Operation &op : block) {
    epochs[&op] = epoch;
    epoch += !isDeviceOp(&op) && writesBuffers(&op);
  }
  if (!plainRoute)
    findAttention();
  growGroups();
  // A move drops the block's cached order of ops, so all moves come last.
  auto peeled = llvm::map_to_vector(
      groups, [&](Group &group) { return peelViews(group); });
  for (auto [group, views] : llvm::zip_equal(groups, peeled))
    for (Operation *op : views)
      op->moveAfter(group.members.back());

  FusionPlan plan;
  for (Operation &op : llvm::reverse(block)) {
    if (!kinds.contains(&op))
      continue;
    if (Group *group = groupOf.lookup(&op)) {
      if (&op == group->members.back())
        plan.kernels.push_back({group->members, false, group->stops,
                                attentionOf.contains(group->members.front())});
      continue;
    }
    if (isAttentionStep(&op)) {
      inlined[&op].copies.insert({attentionOf[&op], 0});
      plan.inlined.insert(&op);
      continue;
    }
    Reads reads;
    for (OpOperand &use : op.getUses()) {
      Operation *user = block.findAncestorOpInBlock(*use.getOwner());
      if (StringRef why = whyReadFromMemory(&op, user); why.empty())
        addReads(reads, use, user);
      else
        reads.needsMemory = why;
    }
    bool isPlain = kinds[&op] == LoopNest::Plain;
    StringRef whyStored =
        isPlain ? "it takes the plain route" : whyStore(&op, reads);
    if (whyStored.empty()) {
      reads.repeatedCost += reads.isRepeated ? getElementCost(&op) : 0;
      inlined[&op] = reads;
      for (Operation *root : SetVector<Operation *>(
               llvm::from_range, llvm::make_first_range(reads.copies)))
        intakes[root] += intakes.lookup(&op);
      plan.inlined.insert(&op);
    } else if (isReshape(&op)) {
      hostViews.insert(&op);
    } else {
      plan.kernels.push_back({{&op}, isPlain, {{op.getLoc(), whyStored}}});
    }
  }
  std::ranges::reverse(plan.kernels);
  if (!plainRoute)
    mergeSmallMaps(plan.kernels);
  return plan;
}

FusionPlan FusionPlan::decide(Block &block, Sizes &sizes, IndexSpace &space,
                              const Chip &chip, bool plainRoute) {
  return Planner(block, sizes, space, chip, plainRoute).run();
}
