// A step of attention is products, work on their results, and products of that.
// Two things keep the tensor cores busy during the work.
//
// The loop is rotated, so that one step's last products run under the next
// one's work:
//
//     weights = work(scores(0))
//     for i in 1..n:  start scores(i); start sums += weights * values(i - 1)
//                     wait pending 1; powers = work(scores)
//                     wait pending 0; weights = narrow(powers); rescale the
//                     sums
//     sums += weights * values(n - 1)
//
// And the warpgroups start their products in turn, so that one's run under the
// others' work.

#include "MultiBuffer.h"

#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/Transforms/RegionUtils.h"
#include "raddle/Core/Support/Holds.h"

using namespace mlir;
using namespace mlir::raddle;

using Ops = SmallVector<Operation *>;

static bool isFetch(Operation *op) { return isa<AwaitOp, SlotOp>(op); }

/// The first product that comes after a wait for an earlier one, and takes its
/// left operand from registers.
static Operation *findSecondProduct(scf::ForOp loop) {
  bool hasStarted = false;
  bool hasWaited = false;
  for (Operation &op : *loop.getBody()) {
    if (isAsyncProduct(&op) && hasWaited)
      return isa<VectorType>(op.getOperand(0).getType()) ? &op : nullptr;
    hasStarted |= isAsyncProduct(&op);
    hasWaited |= hasStarted && isa<WaitOp>(op);
  }
  return nullptr;
}

namespace {
class Rotation {
public:
  explicit Rotation(scf::ForOp loop) : loop(loop), b(loop.getLoc(), loop) {}
  /// Whether the body has the form above.
  bool plan();
  /// Gives the new loop.
  scf::ForOp apply();

private:
  bool findLateOps();
  void clone(ArrayRef<Operation *> ops, IRMapping &mapping) {
    for (Operation *op : ops)
      b.clone(*op, mapping);
  }
  /// Between what a trip leaves for the next and the values of a new loop.
  SmallVector<Value> pack(const IRMapping &trip);
  void unpack(ValueRange state, IRMapping &earlier, IRMapping &next);
  void buildTrip(scf::ForOp rotated);

  scf::ForOp loop;
  ImplicitLocOpBuilder b;
  /// The body's parts: the first products, the work, what of that must wait for
  /// the last products of the trip before, those, and their wait.
  Ops scores, work, late, sums, finish;
  /// What the last two parts take from the others.
  SetVector<Value> crossing;
  /// The numbers of what the loop carries, by whether `finish` gives it.
  SmallVector<unsigned> summed, others;
};
} // namespace

bool Rotation::findLateOps() {
  DenseSet<Value> waiting;
  for (unsigned number : summed)
    waiting.insert(loop.getRegionIterArg(number));
  auto waits = [&](Operation *op) {
    SetVector<Value> used(llvm::from_range, op->getOperands());
    getUsedValuesDefinedAbove(op->getRegions(), used);
    return llvm::any_of(used, [&](Value x) { return waiting.contains(x); });
  };
  for (Operation *op : std::exchange(work, {})) {
    // The weights' registers are still being read.
    bool isLate = waits(op) || (isa<arith::TruncFOp>(op) &&
                                llvm::all_of(op->getUsers(), isAsyncProduct));
    if (isLate && !isMemoryEffectFree(op))
      return false;
    (isLate ? late : work).push_back(op);
    if (isLate)
      waiting.insert_range(op->getResults());
  }
  return llvm::none_of(scores, waits);
}

bool Rotation::plan() {
  Operation *second = findSecondProduct(loop);
  while (isFetch(second->getPrevNode()))
    second = second->getPrevNode();
  Ops *part = &scores;
  for (Operation &op : loop.getBody()->without_terminator()) {
    if (&op == second)
      part = &sums;
    else if (isa<WaitOp>(op) && part != &work)
      part = part == &scores ? &work : &finish;
    if ((part == &sums && !isFetch(&op) && !isAsyncProduct(&op)) ||
        (part == &finish && !finish.empty() && !isa<ReleaseOp>(op)) ||
        (op.getNumRegions() != 0 && holdsAny<MmaOp, WaitOp, AwaitOp>(op)))
      return false;
    part->push_back(&op);
  }
  if (finish.empty() || cast<WaitOp>(finish.front()).getPending() != 0 ||
      !isZeroInteger(loop.getLowerBound()) || !isOneInteger(loop.getStep()))
    return false;
  for (auto [number, yielded] : llvm::enumerate(loop.getYieldedValues())) {
    Operation *op = yielded.getDefiningOp();
    if (llvm::is_contained(sums, op))
      return false;
    (op == finish.front() ? summed : others).push_back(number);
  }
  for (Operation *op : llvm::concat<Operation *>(sums, finish))
    for (Value value : op->getOperands()) {
      Operation *producer = value.getDefiningOp();
      if (loop.isDefinedOutsideOfLoop(value) ||
          (producer && !producer->isBeforeInBlock(second)))
        continue;
      // A tile that both products read is held by its number.
      auto slot = dyn_cast_if_present<SlotOp>(producer);
      crossing.insert(slot ? slot.getNumber() : value);
    }
  return findLateOps();
}

/// Weights go round the loop as words, since the tensor cores take those.
static bool isHalfTile(Value value) {
  auto tile = dyn_cast<VectorType>(value.getType());
  return tile && isHalf(tile.getElementType());
}

SmallVector<Value> Rotation::pack(const IRMapping &trip) {
  SmallVector<Value> state;
  for (Value original : crossing) {
    Value &value = state.emplace_back(trip.lookup(original));
    if (!isHalfTile(value))
      continue;
    ArrayRef<int64_t> shape = cast<VectorType>(value.getType()).getShape();
    value = vector::BitCastOp::create(
        b, VectorType::get({shape[0], shape[1] / 2}, b.getI32Type()), value);
  }
  for (unsigned number : others)
    state.push_back(trip.lookupOrDefault(loop.getYieldedValues()[number]));
  return state;
}

void Rotation::unpack(ValueRange state, IRMapping &earlier, IRMapping &next) {
  for (auto [original, value] : llvm::zip(crossing, state))
    earlier.map(original,
                isHalfTile(original)
                    ? vector::BitCastOp::create(b, original.getType(), value)
                    : value);
  for (Operation *op : llvm::concat<Operation *>(scores, work))
    if (auto slot = dyn_cast<SlotOp>(op);
        slot && crossing.contains(slot.getNumber()))
      b.clone(*op, earlier);
  for (auto [number, value] :
       llvm::zip_equal(others, state.drop_front(crossing.size())))
    next.map(loop.getRegionIterArg(number), value);
}

void Rotation::buildTrip(scf::ForOp rotated) {
  OpBuilder::InsertionGuard guard(b);
  b.setInsertionPointToStart(rotated.getBody());
  IRMapping earlier;
  IRMapping trip;
  unpack(rotated.getRegionIterArgs(), earlier, trip);
  trip.map(loop.getInductionVar(), rotated.getInductionVar());
  clone(scores, trip);
  clone(sums, earlier);
  for (Operation *op : work)
    if (auto wait = dyn_cast<WaitOp>(b.clone(*op, trip)))
      wait.setPending(wait.getPending() + llvm::count_if(sums, isAsyncProduct));

  // The work passes through the wait, so that LLVM leaves it in front.
  auto wait = cast<WaitOp>(finish.front());
  SmallVector<Value> tiles =
      llvm::map_to_vector(wait.getTiles(), [&](Value tile) {
        return earlier.lookupOrDefault(tile);
      });
  SetVector<Value> done;
  for (Operation *op : late)
    if (isa<arith::TruncFOp>(op) &&
        llvm::is_contained(work, op->getOperand(0).getDefiningOp()))
      done.insert(op->getOperand(0));
  for (Value tile : done)
    tiles.push_back(trip.lookup(tile));
  ResultRange finished =
      WaitOp::create(b, ValueRange(tiles).getTypes(), tiles, 0).getResults();
  earlier.map(wait.getResults(), finished);
  trip.map(done, finished.take_back(done.size()));
  clone(ArrayRef(finish).drop_front(), earlier);
  for (unsigned number : summed)
    trip.map(loop.getRegionIterArg(number),
             earlier.lookup(loop.getYieldedValues()[number]));
  clone(late, trip);
  scf::YieldOp::create(b, pack(trip));
}

scf::ForOp Rotation::apply() {
  Ops releases;
  for (Operation *op = loop->getNextNode();
       op && (isa<ReleaseOp>(op) || (isa<WaitOp>(op) && releases.empty()));
       op = op->getNextNode())
    if (isa<ReleaseOp>(op) && op->getOperand(1).getDefiningOp() != loop)
      releases.push_back(op);
  // Only what the first products read is free before the last ones.
  llvm::erase_if(releases, [&](Operation *release) {
    return llvm::any_of(sums, [&](Operation *op) {
      return llvm::any_of(op->getOperands(), [&](Value tile) {
        auto slot = tile.getDefiningOp<SlotOp>();
        return slot && slot.getNumber() == release->getOperand(1);
      });
    });
  });
  IRMapping same;

  auto branch = scf::IfOp::create(
      b, loop.getResultTypes(),
      arith::CmpIOp::create(b, arith::CmpIPredicate::sgt, loop.getUpperBound(),
                            loop.getLowerBound()),
      /*withElseRegion=*/true);
  b.setInsertionPointToStart(branch.elseBlock());
  clone(releases, same);
  scf::YieldOp::create(b, loop.getInitArgs());

  b.setInsertionPointToStart(branch.thenBlock());
  IRMapping first;
  first.map(loop.getInductionVar(), loop.getLowerBound());
  first.map(loop.getRegionIterArgs(), loop.getInitArgs());
  for (const Ops &part : {scores, work, late})
    clone(part, first);
  auto rotated = scf::ForOp::create(
      b, loop.getStep(), loop.getUpperBound(), loop.getStep(), pack(first),
      [](OpBuilder &, Location, Value, ValueRange) {});
  buildTrip(rotated);
  clone(releases, same);

  IRMapping last;
  IRMapping after;
  unpack(rotated.getResults(), last, after);
  clone(sums, last);
  clone(finish, last);
  for (unsigned number : summed)
    after.map(loop.getRegionIterArg(number),
              last.lookup(loop.getYieldedValues()[number]));
  scf::YieldOp::create(
      b, llvm::map_to_vector(loop.getRegionIterArgs(),
                             [&](Value own) { return after.lookup(own); }));
  loop->replaceAllUsesWith(branch);
  loop.erase();
  for (Operation *release : releases)
    release->erase();
  return rotated;
}

/// A turn spans the products that start with no wait between them.
static void startInTurns(scf::ForOp loop) {
  ImplicitLocOpBuilder b(loop.getLoc(), loop);
  Operation *last = nullptr;
  for (Operation &op : *loop.getBody()) {
    if (isAsyncProduct(&op) && !std::exchange(last, &op)) {
      b.setInsertionPoint(&op);
      TakeTurnOp::create(b, nullptr, nullptr);
    }
    if (last && (isa<WaitOp>(op) || !op.getNextNode())) {
      b.setInsertionPointAfter(std::exchange(last, nullptr));
      PassTurnOp::create(b, nullptr);
    }
  }
}

void raddle::overlapProducts(Block &consumer, ScheduleAttr schedule) {
  SmallVector<scf::ForOp> loops;
  consumer.walk([&](scf::ForOp loop) {
    if (findSecondProduct(loop))
      loops.push_back(loop);
  });
  for (scf::ForOp loop : loops) {
    if (Rotation rotation(loop); schedule.getOverlap() && rotation.plan())
      loop = rotation.apply();
    if (schedule.getPingPong() && schedule.getWarps() > kWarpgroupWarps)
      startInTurns(loop);
  }
}
