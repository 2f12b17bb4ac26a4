#include "Planner.h"
#include "Updates.h"
#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "raddle/Core/Dialect/Raddle.h"

using namespace mlir;
using namespace mlir::raddle;
using namespace mlir::raddle::fusion;

constexpr size_t kMaxMergedOps = 16;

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

/// A merged map may lose its coalescing. It is small if a sector for each
/// element that it reads or writes still takes less than the launch it saves.
bool Planner::isSmall(Value tensor) const {
  auto type = cast<ShapedType>(tensor.getType());
  return type.hasStaticShape() && type.getNumElements() > 0 &&
         getMoveTime(chip, 3 * kSectorBytes * countElements(tensor)) <=
             kLaunchTime;
}

/// Updates in place share a launch later, each with blocks of its own.
bool Planner::isSmallMap(const KernelPlan &kernel) {
  return llvm::all_of(kernel.members, [&](Operation *op) {
    return kinds[op] == LoopNest::Elementwise && !getSchedule(op) &&
           !hasTaps(op) && !isUpdate(op) &&
           llvm::all_of(op->getResults(), [&](Value result) {
             return isSmall(result) && !findOverwritten(result);
           });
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

KernelPlan Planner::describe(const Group &group) {
  KernelPlan kernel{group.members, false, group.stops,
                    isAttention(group.members.front()),
                    group.domain.getExcess()};
  auto isMember = [&](Operation *op) { return groupOf.lookup(op) == &group; };
  for (Operation *root : group.members)
    if (isAttention(root))
      for (Operation *step : attentions[root].ops)
        if (llvm::all_of(rootsOf[step], isMember))
          kernel.ownSteps.insert(step);
  return kernel;
}

FusionPlan Planner::run() {
  countWrites();
  if (!plainRoute) {
    if (findsAttention)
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
        plan.kernels.push_back(describe(*group));
      if (!isAttentionStep(&op))
        decideForMember(&op, *group);
      continue;
    }
    if (isAttentionStep(&op)) {
      for (Operation *root : rootsOf[&op])
        inlined[&op].copies[{groupOf[root]->members.front(), 0}] =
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
                              const Chip &chip, bool plainRoute,
                              bool findsAttention) {
  return Planner(block, sizes, space, chip, plainRoute, findsAttention).run();
}
