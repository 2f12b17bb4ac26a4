#include "raddle/Stages/Fused/Plan.h"

#include "Attention.h"
#include "Recompute.h"
#include "Updates.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/Transforms/RegionUtils.h"
#include "raddle/Core/Chips/Chip.h"
#include "raddle/Core/Dialect/Raddle.h"
#include "raddle/Core/Formula/Domain.h"

#include <map>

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
/// Of an op that is recomputed, in all kernels.
constexpr size_t kMaxCopies = 4;
/// A side of the smallest tensor core tile.
constexpr uint64_t kMaxOperandReuse = 64;
constexpr size_t kMaxMergedOps = 16;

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
/// readers can be computed beside it. A window is too much code to copy.
static bool opensGroup(Operation *op, LoopNest::Kind kind) {
  if (kind != LoopNest::Elementwise)
    return kind != LoopNest::Plain;
  if (hasTaps(op))
    return true;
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

  /// A root that has taken over comes after the maps that it found.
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
          bool plainRoute)
      : block(block), sizes(sizes), space(space), chip(chip),
        plainRoute(plainRoute), model(chip) {}
  FusionPlan run();

private:
  void findAttention();
  void growGroups();
  /// Returns why `op` cannot join, or nothing if it has joined.
  StringRef tryToJoin(Operation *op, Group &group);
  /// The same for an op that reads nothing that the group has placed.
  StringRef tryToJoinBeside(Operation *op, Group &group);
  /// Makes `reduction` the root, and the maps so far what it also stores.
  StringRef tryToTakeOver(Operation *reduction, Group &group);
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
  bool isAttentionStep(Operation *op) const {
    return attentionOf.lookup_or(op, op) != op;
  }
  bool isSmallMap(const KernelPlan &kernel);
  void mergeSmallMaps(SmallVector<KernelPlan> &kernels);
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

  Block &block;
  Sizes &sizes;
  IndexSpace &space;
  const Chip &chip;
  bool plainRoute;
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
  if (isUpdate(op)) {
    if (groupOf.lookup(op->getOperand(0).getDefiningOp()) != &group ||
        !op->getOperand(1).hasOneUse() ||
        groupOf.lookup(op->getOperand(1).getDefiningOp()) == &group ||
        attentionOf.contains(group.members.front()))
      return "it updates a tensor that is read as well";
    join(op, group);
    group.closed = "it reads a tensor that the kernel updates in place";
    return {};
  }
  if (op->hasAttr(kStoredAttr) &&
      group.domain.getKind() == LoopNest::Reduction && !isa<GenericOp>(op))
    return "it reorders an operand for the tensor cores";
  auto isPlaced = [&](Value value) { return group.domain.find(value); };
  if (kinds[op] == LoopNest::Elementwise &&
      llvm::none_of(getUsedValues(op), isPlaced))
    return tryToJoinBeside(op, group);
  if (kinds[op] == LoopNest::Reduction &&
      group.domain.getKind() == LoopNest::Elementwise)
    return tryToTakeOver(op, group);

  SetVector<Value> captured;
  getUsedValuesDefinedAbove(op->getRegions(), captured);
  bool gathers = llvm::any_of(captured, isPlaced);
  std::optional<Domain::Placement> placement =
      kinds[op] == LoopNest::Plain ? std::nullopt
                                   : group.domain.place(op, /*verify=*/true);
  if (!placement)
    return gathers ? "it gathers from the kernel's result"
                   : "its loops do not fit the kernel's";
  if ((gathers || placement->columns ||
       !(isa<GenericOp>(op) || isReshape(op))) &&
      llvm::any_of(group.members, asserts))
    return "it skips elements that the kernel asserts on";
  if (hasTaps(op) && llvm::any_of(group.members, getSchedule))
    return "the kernel has a schedule of its own";
  // A map writes all of its results in one order.
  if (group.domain.getKind() == LoopNest::Elementwise)
    for (auto [result, index] :
         llvm::zip_equal(op->getResults(), placement->results))
      if (sizes.resolve(linearize(index, sizes.getShape(result))) !=
          group.domain.getPosition(Column))
        return "it writes in another order than the kernel";
  group.domain.add(op, *placement);
  join(op, group);
  return {};
}

void Planner::join(Operation *op, Group &group) {
  group.members.push_back(op);
  intakes[group.members.front()] += countIntake(op);
  groupOf[op] = &group;
}

StringRef Planner::tryToJoinBeside(Operation *op, Group &group) {
  const Domain &domain = group.domain;
  auto generic = dyn_cast<GenericOp>(op);
  auto keepsOrder = [&](OpOperand &operand) {
    return groupOf.lookup(operand.get().getDefiningOp()) != &group ||
           generic.getMatchingIndexingMap(&operand) ==
               generic.getIndexingMapsArray().back();
  };
  bool fits = generic ? llvm::all_of(op->getOpOperands(), keepsOrder) &&
                            op->getNumResults() == 1
                      : isReshape(op);
  if (!fits || (hasTaps(op) && domain.getKind() != LoopNest::Elementwise) ||
      llvm::any_of(group.members, getSchedule) ||
      product(sizes.getShape(op->getResult(0))) !=
          sizes.resolve(domain.getExtent(Row) * domain.getRootColumns()))
    return "its loops do not fit the kernel's";
  join(op, group);
  return {};
}

StringRef Planner::tryToTakeOver(Operation *reduction, Group &group) {
  auto generic = cast<GenericOp>(reduction);
  auto isMember = [&](Value value) {
    return groupOf.lookup(value.getDefiningOp()) == &group;
  };
  auto readsOnce = [&](OpOperand *input) {
    return isMember(input->get()) &&
           generic.getMatchingIndexingMap(input).isPermutation();
  };
  if (llvm::none_of(generic.getDpsInputOperands(), readsOnce) ||
      llvm::any_of(generic.getOutputs(), isMember) ||
      llvm::any_of(group.members, [](Operation *member) {
        return hasTaps(member) || getSchedule(member);
      }))
    return "its loops do not fit the kernel's";
  intakes[reduction] += intakes.lookup(group.members.front());
  group.members.insert(group.members.begin(), reduction);
  std::destroy_at(&group.domain);
  std::construct_at(&group.domain, reduction, sizes, space);
  groupOf[reduction] = &group;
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
      if (!joined && !groups.empty() &&
          (kind == LoopNest::Reduction
               ? groups.back().domain.getKind() == kind
               : hasTaps(&op) && hasTaps(groups.back().members.front())) &&
          !feeding.contains(&groups.back()) &&
          getSource(&op) == getSource(groups.back().members.front()))
        joined = tryToJoin(&op, groups.back()).empty();
      if (!joined && opensGroup(&op, kind))
        groupOf[&op] =
            &groups.emplace_back(Group{Domain(&op, sizes, space), {&op}});
      bool isUsedByHost = llvm::any_of(op.getUsers(), [&](Operation *user) {
        return !isDeviceOp(block.findAncestorOpInBlock(*user));
      });
      model.add(&op,
                kind == LoopNest::Elementwise && !isUsedByHost && !hasTaps(&op),
                isUsedByHost || isUpdate(&op));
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

void Planner::addReads(Reads &reads, OpOperand &use, Operation *user,
                       Reads through) {
  double share = 1;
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
    if (isStagedOnce)
      share = countElements(use.get()) /
              countElements(getStaticTripCounts(generic));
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

  for (auto [copy, evaluations] : through.copies) {
    auto [kernel, path] = copy;
    double &known = reads.copies[{
        kernel, indexMap ? size_t(llvm::hash_combine(path, indexMap)) : path}];
    known = std::max(known, evaluations * share);
  }
  reads.chain = std::max(reads.chain, through.chain + 1);
  reads.divisions = std::max(reads.divisions, through.divisions);
  reads.isDivided |= through.isDivided;
  reads.repeatedCost = std::max(reads.repeatedCost, through.repeatedCost);
  reads.isRepeated |= through.isRepeated;
  reads.isPartial |= through.isPartial;
  reads.feedsContraction |= through.feedsContraction;
}

Reads Planner::findReads(Operation *op) {
  Reads reads;
  Group *own = groupOf.lookup(op);
  for (OpOperand &use : op->getUses()) {
    Operation *user = block.findAncestorOpInBlock(*use.getOwner());
    Group *group = groupOf.lookup(user);
    bool isCopied = inlined.contains(user);
    bool runsInOwnKernel =
        group ? group != own && !plan.dropped.contains(user) : !isCopied;
    if (!isCopied && !runsInOwnKernel)
      continue;
    StringRef why = whyReadFromMemory(op, user);
    if (isUpdate(user) && use.getOperandNumber() == 1)
      why = "a reader updates it in place";
    if (!why.empty()) {
      reads.needsMemory = why;
      continue;
    }
    if (isCopied)
      addReads(reads, use, user, inlined[user]);
    if (!runsInOwnKernel)
      continue;
    auto generic = dyn_cast<GenericOp>(user);
    Reads direct;
    direct.copies[{group ? group->members.front() : user, 0}] =
        generic
            ? countElements(getStaticTripCounts(generic))
            : countElements(isUpdate(user) ? use.get() : user->getResult(0));
    addReads(reads, use, user, direct);
  }
  return reads;
}

/// Whether a copy of the op would read a tensor that is updated by then, which
/// would take a copy of all of it. The update itself may read its own slice.
bool Planner::isReadTooLate(Operation *op, const Reads &reads) {
  return llvm::any_of(getUsedValues(op), [&](Value operand) {
    tensor::InsertSliceOp update = updates.lookup(operand);
    return update && llvm::any_of(reads.copies, [&](const auto &copy) {
             auto [kernel, path] = copy.first;
             if (kernel == update)
               return path != 0 || reads.isRepeated ||
                      !readsUpdatedSlice(op, update);
             Group *group = groupOf.lookup(kernel);
             return !(group ? group->getLast() : kernel)
                         ->isBeforeInBlock(update);
           });
  });
}

StringRef Planner::whyStore(Operation *op, const Reads &reads) {
  if (isUpdate(op))
    return "it updates a tensor in place";
  if (auto pad = dyn_cast<tensor::PadOp>(op); pad && pad.getNofold())
    return "the pad is nofold";
  if (getSchedule(op))
    return "it has a schedule of its own";
  if (op->hasAttr(kStoredAttr))
    return "it reorders an operand for the tensor cores";
  if (!reads.needsMemory.empty())
    return reads.needsMemory;
  if (isReadTooLate(op, reads))
    return "it reads a tensor that is then updated in place";
  if (reads.chain > kMaxChain)
    return "the chain of fused ops is as long as one may be";
  if (reads.divisions >= kMaxNestedDivisions &&
      isa<tensor::CollapseShapeOp, GenericOp>(op))
    return "its positions would be taken apart too many times";
  if (asserts(op) && (reads.isPartial || reads.copies.empty() ||
                      llvm::any_of(reads.getKernels(), [&](Operation *root) {
                        return kinds.lookup(root) == LoopNest::Contraction;
                      })))
    return "it asserts on elements that its readers skip";
  if (!llvm::all_of(reads.getKernels(), [&](Operation *root) {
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
  if (reads.copies.size() > kMaxCopies && !onlyWidens(op))
    return "several readers would each compute it again";
  Reuse reuse{.repeatedCost = static_cast<double>(reads.repeatedCost)};
  for (double evaluations : llvm::make_second_range(reads.copies)) {
    reuse.evaluations += evaluations;
    reuse.fetched += std::min(evaluations, countElements(op->getResult(0)));
  }
  if (!model.isCheaperToStore(op, reuse, groupOf.contains(op)))
    return {};
  return reads.isRepeated
             ? "it costs too much to repeat for each reuse of an element"
             : "its readers would spend more on computing it again";
}

void Planner::inlineOp(Operation *op, Reads reads) {
  reads.repeatedCost += reads.isRepeated ? getElementCost(op) : 0;
  for (Operation *root :
       SetVector<Operation *>(llvm::from_range, reads.getKernels()))
    intakes[root] += intakes.lookup(op);
  inlined[op] = std::move(reads);
  plan.inlined.insert(op);
}

/// Other kernels may compute a member again, from members that are cheaper to
/// store.
void Planner::decideForMember(Operation *op, Group &group) {
  Reads reads = findReads(op);
  if (reads.copies.empty() || op == group.members.front() ||
      kinds[op] != LoopNest::Elementwise || hasTaps(op) || asserts(op) ||
      !whyStore(op, reads).empty())
    return;
  inlineOp(op, reads);
  if (llvm::none_of(op->getUsers(), [&](Operation *user) {
        user = block.findAncestorOpInBlock(*user);
        return groupOf.lookup(user) == &group && !plan.dropped.contains(user);
      }))
    plan.dropped.insert(op);
}

/// A merged map may lose its coalescing. It is small if a sector for each
/// element that it reads or writes still takes less than the launch it saves.
bool Planner::isSmallMap(const KernelPlan &kernel) {
  auto isSmall = [&](Value result) {
    auto type = cast<ShapedType>(result.getType());
    return type.hasStaticShape() && type.getNumElements() > 0 &&
           getMoveTime(chip, 3 * kSectorBytes * countElements(result)) <=
               kLaunchTime;
  };
  return llvm::all_of(kernel.members, [&](Operation *op) {
    return kinds[op] == LoopNest::Elementwise && !getSchedule(op) &&
           !hasTaps(op) && !isUpdate(op) &&
           llvm::all_of(op->getResults(), isSmall);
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
  if (!plainRoute) {
    findAttention();
    updates = findUpdates(block, chip);
    for (tensor::InsertSliceOp update : llvm::make_second_range(updates))
      plan.updates.insert(update);
  }
  growGroups();

  for (Operation &op : llvm::reverse(block)) {
    if (!kinds.contains(&op))
      continue;
    if (Group *group = groupOf.lookup(&op)) {
      if (&op == group->getLast())
        plan.kernels.push_back({group->members, false, group->stops,
                                attentionOf.contains(group->members.front())});
      decideForMember(&op, *group);
      continue;
    }
    if (isAttentionStep(&op)) {
      inlined[&op].copies[{attentionOf[&op], 0}] =
          countElements(op.getResult(0));
      plan.inlined.insert(&op);
      continue;
    }
    Reads reads = findReads(&op);
    bool isPlain = kinds[&op] == LoopNest::Plain;
    StringRef whyStored =
        isPlain ? "it takes the plain route" : whyStore(&op, reads);
    if (whyStored.empty()) {
      inlineOp(&op, reads);
    } else if (isReshape(&op)) {
      hostViews.insert(&op);
    } else {
      plan.kernels.push_back({{&op}, isPlain, {{op.getLoc(), whyStored}}});
    }
  }
  std::ranges::reverse(plan.kernels);
  if (!plainRoute)
    mergeSmallMaps(plan.kernels);
  return std::move(plan);
}

FusionPlan FusionPlan::decide(Block &block, Sizes &sizes, IndexSpace &space,
                              const Chip &chip, bool plainRoute) {
  return Planner(block, sizes, space, chip, plainRoute).run();
}
