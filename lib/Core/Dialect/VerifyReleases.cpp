// Shows that a role touches only the slots that it holds, releases each after
// its last reader has finished, and uses each product after its wait.
//
// It runs the role on names instead of numbers. Each await or acquire holds a
// new slot, and each asynchronous product starts a group that reads some.
// Values carry both through loops and branches. A release is late by a trip or
// two at most, so a few trips show every order.

#include "Verifiers.h"

#include "mlir/Dialect/SCF/IR/SCF.h"
#include "llvm/ADT/TypeSwitch.h"

#include <deque>

using namespace mlir;
using namespace mlir::raddle;

constexpr unsigned kTrips[] = {1, 4};
/// Loops around this many others take one trip, which bounds the work.
constexpr unsigned kMaxRepeatedDepth = 3;

namespace {
struct HeldSlot {
  Value queue;
  bool isAwaited;
  /// The release or the commit.
  Operation *release = nullptr;
  /// The last group that reads it.
  struct Group *reader = nullptr;
};

struct Group {
  MmaOp product;
  bool isPending = true;
};

/// What a value stands for, if anything.
struct Meaning {
  HeldSlot *slot = nullptr;
  Group *group = nullptr;
};

class RoleChecker {
public:
  RoleChecker(unsigned trips, bool takesThen)
      : trips(trips), takesThen(takesThen) {}
  LogicalResult run(Block &block);

private:
  LogicalResult step(Operation *op);
  LogicalResult checkUses(Operation *op);
  LogicalResult select(SlotOp op);
  LogicalResult release(ReleaseOp op);
  void assign(ValueRange to, ValueRange from);

  unsigned trips;
  bool takesThen;
  std::deque<HeldSlot> slots;
  std::deque<Group> groups;
  DenseMap<Value, Meaning> meanings;
};
} // namespace

/// How many loops nest inside `op`, itself included.
static unsigned countLoops(Operation *op) {
  unsigned inner = 0;
  for (Region &region : op->getRegions())
    for (Operation &nested : region.getOps())
      inner = std::max(inner, countLoops(&nested));
  return inner + isa<scf::ForOp>(op);
}

void RoleChecker::assign(ValueRange to, ValueRange from) {
  auto copied = llvm::map_to_vector(
      from, [&](Value value) { return meanings.lookup(value); });
  for (auto [value, meaning] : llvm::zip_equal(to, copied))
    meanings[value] = meaning;
}

LogicalResult RoleChecker::checkUses(Operation *op) {
  auto product = dyn_cast<MmaOp>(op);
  for (OpOperand &use : op->getOpOperands()) {
    auto [slot, group] = meanings.lookup(use.get());
    if (slot && slot->release && isa<MemRefType>(use.get().getType())) {
      InFlightDiagnostic error =
          op->emitOpError("uses a slot after its release");
      error.attachNote(slot->release->getLoc()) << "released here";
      return error;
    }
    bool accumulates = product && product.getInstruction().isAsync &&
                       &use == &product.getAccMutable();
    if (group && group->isPending && !accumulates) {
      InFlightDiagnostic error =
          op->emitOpError("uses a product that no wait has finished");
      error.attachNote(group->product.getLoc()) << "started here";
      return error;
    }
  }
  return success();
}

static bool isQueued(Value buffers) {
  return llvm::any_of(buffers.getUsers(), [](Operation *user) {
    auto slot = dyn_cast<SlotOp>(user);
    return slot && isa_and_present<AcquireOp, AwaitOp>(
                       slot.getNumber().getDefiningOp());
  });
}

LogicalResult RoleChecker::select(SlotOp op) {
  assign(op.getTile(), op.getNumber());
  if (HeldSlot *slot = meanings.lookup(op.getNumber()).slot) {
    if (getShape(op.getBuffers())[0] < getShape(slot->queue)[0])
      return op.emitOpError("has fewer buffers than its queue has slots");
    return success();
  }
  // A loop may start with none.
  auto carried = dyn_cast<BlockArgument>(op.getNumber());
  if (isQueued(op.getBuffers()) && !(carried && carried.getArgNumber() > 0))
    return op.emitOpError("needs a slot that the role holds");
  return success();
}

LogicalResult RoleChecker::release(ReleaseOp op) {
  HeldSlot *slot = meanings.lookup(op.getSlot()).slot;
  if (!slot && getConstantIntValue(op.getSlot()).value_or(-1) < 0)
    return success();
  if (!slot || !slot->isAwaited || slot->queue != op.getQueue() ||
      std::exchange(slot->release, op))
    return op.emitOpError("needs a slot of its queue that is still held");
  if (!slot->reader || !slot->reader->isPending)
    return success();
  InFlightDiagnostic error =
      op.emitOpError("frees a slot that a product may still be reading");
  error.attachNote(slot->reader->product.getLoc()) << "started here";
  return error;
}

LogicalResult RoleChecker::step(Operation *op) {
  return TypeSwitch<Operation *, LogicalResult>(op)
      .Case([&](scf::ForOp loop) {
        assign(loop.getRegionIterArgs(), loop.getInitArgs());
        unsigned count = countLoops(op) > kMaxRepeatedDepth ? 1 : trips;
        for (unsigned trip = 0; trip < count; ++trip) {
          if (failed(run(*loop.getBody())))
            return failure();
          assign(loop.getRegionIterArgs(), loop.getYieldedValues());
        }
        assign(loop.getResults(), loop.getRegionIterArgs());
        return success();
      })
      .Case([&](scf::IfOp branch) {
        Block *taken = takesThen ? branch.thenBlock() : branch.elseBlock();
        if (!taken)
          return success();
        LogicalResult status = run(*taken);
        assign(branch.getResults(), taken->getTerminator()->getOperands());
        return status;
      })
      .Case([](scf::YieldOp) { return success(); })
      .Case<AcquireOp, AwaitOp>([&](auto take) {
        meanings[take] = {
            &slots.emplace_back(HeldSlot{take.getQueue(), isa<AwaitOp>(op)})};
        return success();
      })
      .Case([&](CommitOp commit) -> LogicalResult {
        HeldSlot *slot = meanings.lookup(commit.getSlot()).slot;
        if (!slot || std::exchange(slot->release, op))
          return op->emitOpError("needs a slot that is still held");
        return success();
      })
      .Case([&](SlotOp slot) { return select(slot); })
      .Case([&](ReleaseOp own) { return release(own); })
      .Case([&](WaitOp wait) {
        uint64_t newer = groups.size();
        for (Group &group : groups)
          group.isPending &= --newer < wait.getPending();
        assign(wait.getResults(), wait.getTiles());
        return success();
      })
      .Case([&](MmaOp product) {
        if (failed(checkUses(op)))
          return failure();
        if (!product.getInstruction().isAsync)
          return success();
        Group *group = &groups.emplace_back(Group{product});
        for (Value operand : {product.getLhs(), product.getRhs()})
          if (HeldSlot *slot = meanings.lookup(operand).slot)
            slot->reader = group;
        meanings[product] = {nullptr, group};
        return success();
      })
      .Default([&](Operation *other) { return checkUses(other); });
}

LogicalResult RoleChecker::run(Block &block) {
  for (Operation &op : block)
    if (!isa<arith::ConstantOp>(op) && failed(step(&op)))
      return failure();
  return success();
}

LogicalResult SpecializeOp::verifyRegions() {
  for (Region &role : getRoles()) {
    bool branches = role.walk([](scf::IfOp) { return WalkResult::interrupt(); })
                        .wasInterrupted();
    for (unsigned trips : kTrips)
      if (failed(RoleChecker(trips, true).run(role.front())) ||
          (branches && failed(RoleChecker(trips, false).run(role.front()))))
        return failure();
  }
  return success();
}
