// The forward phase of planning: roots open groups, and consumers join them.

#include "Operands.h"
#include "Planner.h"
#include "Updates.h"
#include "mlir/Dialect/Bufferization/IR/Bufferization.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Transforms/RegionUtils.h"
#include "raddle/Core/Analysis/Buffers.h"
#include "raddle/Core/Dialect/Raddle.h"

using namespace mlir;
using namespace mlir::raddle;
using namespace mlir::raddle::fusion;
using linalg::GenericOp;

constexpr StringLiteral kIsNeeded = "an earlier op needs the kernel's result";

static Intake countIntake(Operation *op) {
  Intake intake;
  for (Value value : getUsedValues(op)) {
    Operation *producer = value.getDefiningOp();
    if (!producer || !isCopiedIntoKernels(producer))
      ++(isa<ShapedType>(value.getType()) ? intake.operands : intake.scalars);
  }
  return intake;
}

/// Whether no tensor can share `buffer` until `op` has run, as with the scratch
/// and the results of a scan.
static bool isUnseenBefore(Value buffer, Operation *op) {
  return llvm::all_of(buffer.getUsers(), [&](Operation *user) {
    if (isa<bufferization::ToTensorOp>(user))
      return user->getBlock() == op->getBlock() && op->isBeforeInBlock(user);
    if (isa<ViewLikeOpInterface>(user))
      return isUnseenBefore(user->getResult(0), op);
    return !user->hasTrait<OpTrait::IsTerminator>() &&
           isa<MemoryEffectOpInterface>(user) &&
           llvm::none_of(user->getResultTypes(),
                         llvm::IsaPred<TensorType, BaseMemRefType>);
  });
}

/// Whether a read of a tensor that shares a buffer must not move past `op`.
static bool writesBuffers(Operation *op) {
  DenseMap<Value, bool> isUnseen;
  auto mayBeSeen = [&](Value buffer) {
    Value root = getRootBuffer(buffer);
    auto [known, isNew] = isUnseen.try_emplace(root);
    if (isNew && root.getDefiningOp<memref::AllocOp>() &&
        op->getBlock()->findAncestorOpInBlock(*root.getDefiningOp()))
      known->second = isUnseenBefore(root, op);
    return !known->second;
  };
  auto writes = [&](Operation *inner) {
    return llvm::any_of(inner->getOperands(), [&](Value operand) {
      return isa<BaseMemRefType>(operand.getType()) &&
             (!isa<MemoryEffectOpInterface>(inner) ||
              hasEffect<MemoryEffects::Write>(inner) ||
              hasEffect<MemoryEffects::Free>(inner)) &&
             (op->getNumRegions() == 0 || mayBeSeen(operand));
    });
  };
  return op
      ->walk(
          [&](Operation *inner) { return WalkResult(failure(writes(inner))); })
      .wasInterrupted();
}

/// An elementwise result that is returned or written back is stored anyway, and
/// its other readers can be computed beside it. A window is too much code to
/// copy.
static bool opensGroup(Operation *op, LoopNest::Kind kind) {
  if (kind != LoopNest::Elementwise)
    return kind != LoopNest::Plain;
  if (hasTaps(op))
    return true;
  return getElementCost(op) != 0 && !op->hasOneUse() &&
         (findOverwritten(op->getResult(0)) ||
          llvm::any_of(op->getUsers(), [](Operation *user) {
            return user->hasTrait<OpTrait::IsTerminator>();
          }));
}

void Planner::countWrites() {
  unsigned epoch = 0;
  for (Operation &op : block) {
    epochs[&op] = epoch;
    epoch += !isDeviceOp(&op) && writesBuffers(&op);
  }
}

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
        isAttention(group.members.front()))
      return "it updates a tensor that is read as well";
    join(op, group);
    group.closed = "it reads a tensor that the kernel updates in place";
    return {};
  }
  // Running statistics. Only a map is computed in place, and the copy that
  // would follow costs more than a share of a launch.
  if (auto root = dyn_cast<GenericOp>(group.members.front());
      group.domain.getKind() == LoopNest::Reduction &&
      kinds[op] == LoopNest::Elementwise && isSmall(op->getResult(0)) &&
      countElements(op->getResult(0)) <
          countElements(getStaticTripCounts(root)) &&
      findOverwritten(op->getResult(0)))
    return "it updates a small buffer in place";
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

bool Planner::tryToPair(GenericOp contraction) {
  auto isContraction = [&](Operation *op) {
    return kinds[op] == LoopNest::Contraction;
  };
  if (groups.empty())
    return false;
  Group &group = groups.back();
  Operation *root = group.members.front();
  // A third product would leave each too narrow a tile.
  return isContraction(root) && !isAttention(root) &&
         llvm::count_if(group.members, isContraction) == 1 &&
         llvm::none_of(group.members, getSchedule) &&
         areGatedPair(cast<GenericOp>(root), contraction) &&
         tryToJoin(contraction, group).empty();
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

void Planner::takeOverMaps(Operation *op, Group &other) {
  Group *group = groupOf.lookup(op);
  auto isFlatMap = [&](Operation *member) {
    auto generic = dyn_cast<GenericOp>(member);
    auto keepsOrder = [&](OpOperand &operand) {
      AffineMap map = generic.getMatchingIndexingMap(&operand);
      return map.isIdentity() || map.getNumResults() == 0;
    };
    return generic && kinds[member] == LoopNest::Elementwise &&
           !getSchedule(member) && !hasTaps(member) &&
           member->getResultTypes().size() == 1 &&
           sizes.getShape(member->getResult(0)) ==
               sizes.getShape(op->getResult(0)) &&
           llvm::all_of(member->getOpOperands(), keepsOrder) &&
           generic.getBody()->getOps<tensor::ExtractOp>().empty();
  };
  if (!group || group == &other || !other.closed.empty() ||
      group->members.size() + other.members.size() > kMaxMembers ||
      !hasRoom(group->members.front(), intakes[other.members.front()]) ||
      !llvm::all_of(llvm::concat<Operation *>(group->members, other.members),
                    isFlatMap))
    return;
  intakes[group->members.front()] += intakes.lookup(other.members.front());
  group->members.insert(group->members.end() - 1, other.members.begin(),
                        other.members.end());
  for (Operation *member : other.members)
    groupOf[member] = group;
}

void Planner::findAttention() {
  attentions = findAttentions(block, epochs, chip);
  maskOps = findMaskOps(attentions);
  for (const auto &[root, steps] : attentions)
    for (Operation *step : steps.ops)
      rootsOf[step].push_back(root);
}

void Planner::placeAttention(GenericOp root) {
  const AttentionSteps &steps = attentions[root];
  // A step that another kernel shares has not waited for that one's statistics.
  for (Operation *step : steps.ops)
    for (Value value : getUsedValues(step))
      if (Group *group = groupOf.lookup(value.getDefiningOp()))
        group->closed = kIsNeeded;
  for (Operation *other : rootsOf[steps.ops.front()])
    if (Group *group = groupOf.lookup(other);
        group && group->members.front() == other &&
        llvm::count_if(group->members,
                       [&](Operation *op) { return isAttention(op); }) == 1 &&
        llvm::none_of(group->members, getSchedule) &&
        group->domain.place(root, /*verify=*/true) &&
        fitOneKernel(attentions, {other, root}, chip) &&
        tryToJoin(root, *group).empty())
      return;

  Group &group = groups.emplace_back(Group{
      Domain(root, sizes, space, {0, 0, 0, /*isAttention=*/true}), {root}});
  groupOf[root] = &group;
  group.domain.add(group.domain.trace(
      root, [&](Operation *op) { return steps.ops.contains(op); }));
  for (Operation *statistic : steps.statistics)
    join(statistic, group);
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

      if (isAttention(&op)) {
        for (Group *group : feeding)
          group->closed = kIsNeeded;
        placeAttention(cast<GenericOp>(op));
      }
      bool joined = isAttention(&op) || isAttentionStep(&op) ||
                    llvm::any_of(llvm::reverse(feeding), [&](Group *group) {
                      StringRef obstacle = tryToJoin(&op, *group);
                      if (!obstacle.empty())
                        group->stops.emplace_back(op.getLoc(), obstacle);
                      return obstacle.empty();
                    });
      for (Group *group : feeding)
        takeOverMaps(&op, *group);
      // Two reductions of one tensor, such as its sum and its sum of squares.
      if (!joined && !groups.empty() &&
          (kind == LoopNest::Reduction
               ? groups.back().domain.getKind() == kind
               : hasTaps(&op) && hasTaps(groups.back().members.front())) &&
          !feeding.contains(&groups.back()) &&
          getSource(&op) == getSource(groups.back().members.front()))
        joined = tryToJoin(&op, groups.back()).empty();
      if (kind == LoopNest::Contraction && !isAttention(&op) &&
          !isAttentionStep(&op)) {
        dequantising.insert_range(findDequantisation(cast<GenericOp>(op)));
        joined = joined || tryToPair(cast<GenericOp>(op));
      }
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
        group->closed = kIsNeeded;
  }
}
