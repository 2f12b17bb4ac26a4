// StableHLO has only `while`, and clamps the place of each dynamic slice. As an
// scf.for whose places are its counter, such a loop can be raised or spread.
//
// Upstream's own rewrite gives a wrong last value for a loop with no trips.

#include "Generics.h"
#include "raddle/Stages/Input/Passes.h"

#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/IRMapping.h"
#include "raddle/Core/Analysis/Ranges.h"
#include "raddle/Core/Sparse/Code.h"

namespace mlir::raddle {
#define GEN_PASS_DEF_COUNTLOOPS
#include "raddle/Stages/Input/Passes.h.inc"
} // namespace mlir::raddle

using namespace mlir;
using namespace mlir::raddle;

/// The number of the loop's counter, if it runs `while (i < end) { ...; ++i }`.
static std::optional<unsigned> findCounter(scf::WhileOp loop) {
  scf::ConditionOp exit = loop.getConditionOp();
  auto test = exit.getCondition().getDefiningOp<arith::CmpIOp>();
  auto counter = test ? dyn_cast<BlockArgument>(test.getLhs()) : nullptr;
  if (!counter || counter.getOwner() != loop.getBeforeBody() ||
      test.getPredicate() != arith::CmpIPredicate::slt ||
      !llvm::equal(exit.getArgs(), loop.getBeforeArguments()) ||
      !llvm::all_of(loop.getBeforeBody()->without_terminator(),
                    [&](Operation &op) {
                      return &op == test || isa<arith::ConstantOp>(op);
                    }))
    return std::nullopt;
  ValueRange yielded = loop.getYieldOp().getResults();
  if (auto end = dyn_cast<BlockArgument>(test.getRhs());
      end && end.getOwner() == loop.getBeforeBody() &&
      yielded[end.getArgNumber()] !=
          loop.getAfterArguments()[end.getArgNumber()])
    return std::nullopt;
  unsigned number = counter.getArgNumber();
  Type type = counter.getType();
  auto step = yielded[number].getDefiningOp<arith::AddIOp>();
  if (!step || step.getLhs() != loop.getAfterArguments()[number] ||
      getConstantIntValue(step.getRhs()) != 1 ||
      !(type.isIndex() || type.isInteger(32) || type.isInteger(64)))
    return std::nullopt;
  return number;
}

static scf::ForOp convert(scf::WhileOp loop, unsigned counter) {
  Code b(loop);
  IRMapping outside;
  outside.map(loop.getBeforeArguments(), loop.getInits());
  for (Operation &op : loop.getBeforeBody()->without_terminator())
    b.clone(op, outside);
  Value first = loop.getInits()[counter];
  Value end = outside.lookup(loop.getConditionOp().getCondition())
                  .getDefiningOp()
                  ->getOperand(1);
  auto toIndex = [&](Value bound) {
    return b.createOrFold<arith::IndexCastOp>(b.getIndexType(), bound);
  };
  Value from = first.getType().isIndex() ? first : toIndex(first);
  Value to = first.getType().isIndex() ? end : toIndex(end);

  // What no trip changes is not carried.
  SmallVector<unsigned> carried;
  Values results = loop.getInits();
  results[counter] = greatest(b.of(first), end);
  for (auto [number, yielded] : llvm::enumerate(loop.getYieldOp().getResults()))
    if (number != counter && yielded != loop.getAfterArguments()[number])
      carried.push_back(number);
  auto pick = [&](ValueRange all) {
    return llvm::map_to_vector(carried,
                               [&](unsigned number) { return all[number]; });
  };
  scf::ForOp counted;
  Values last =
      b.loop(from, to, 1, pick(results), [&](Num trip, Values current) {
        counted = scf::getForInductionVarOwner(trip);
        Values arguments = loop.getInits();
        arguments[counter] = b.convert(trip, first.getType());
        for (auto [number, value] : llvm::zip_equal(carried, current))
          arguments[number] = value;
        scf::YieldOp yield = loop.getYieldOp();
        IRRewriter(b).mergeBlocks(loop.getAfterBody(), b.getBlock(), arguments);
        Values next = pick(yield.getResults());
        yield.erase();
        b.setInsertionPointToEnd(counted.getBody());
        return next;
      });
  for (auto [number, value] : llvm::zip_equal(carried, last))
    results[number] = value;
  IRRewriter(b).replaceOp(loop, results);
  return counted;
}

/// Also sees through narrow arithmetic that gives the counter, or its mirror
/// image.
static void removeClamps(scf::ForOp loop) {
  DenseMap<std::pair<Value, int64_t>, Value> sizes;
  Ranges ranges([&](Value shaped, int64_t dim) -> OpFoldResult {
    Value &size = sizes[{shaped, dim}];
    OpBuilder b(shaped.getContext());
    b.setInsertionPointAfterValue(shaped);
    if (!size)
      size = linalg::createOrFoldDimOp(b, shaped.getLoc(), shaped, dim);
    return size;
  });
  ranges.enterScope();
  ranges.enter(loop.getRegion());
  Code b(&loop.getBody()->front());
  Num counter = b.of(loop.getInductionVar());
  Value mirrored = b.of(loop.getUpperBound()) - 1 - counter;
  auto isAtLeast = [&](Value lhs, Value rhs) {
    return ranges.provesNonNegative(ranges.get(lhs) - ranges.get(rhs));
  };
  for (Operation &op :
       llvm::make_range(b.getInsertionPoint(), loop.getBody()->end())) {
    if (op.getNumResults() != 1 || !op.getResult(0).getType().isIntOrIndex())
      continue;
    Value result = op.getResult(0);
    auto select = dyn_cast<arith::SelectOp>(op);
    auto test =
        select ? select.getCondition().getDefiningOp<arith::CmpIOp>() : nullptr;
    if (test && test.getPredicate() == arith::CmpIPredicate::slt &&
        isAtLeast(test.getLhs(), test.getRhs()))
      result.replaceAllUsesWith(select.getFalseValue());
    if (isa<arith::MaxSIOp, arith::MinSIOp>(op))
      for (unsigned larger : {0, 1})
        if (isAtLeast(op.getOperand(larger), op.getOperand(1 - larger)))
          result.replaceAllUsesWith(
              op.getOperand(isa<arith::MaxSIOp>(op) ? larger : 1 - larger));
    if (isa<arith::IndexCastOp>(op) && result.getType().isIndex())
      for (Value place : {counter.value, mirrored})
        if (isAtLeast(result, place) && isAtLeast(place, result))
          result.replaceAllUsesWith(place);
  }
}

namespace {
struct CountLoops : raddle::impl::CountLoopsBase<CountLoops> {
  void runOnOperation() override {
    getOperation().walk([](scf::WhileOp loop) {
      if (std::optional<unsigned> counter = findCounter(loop);
          counter && !isInParallelRegion(loop))
        removeClamps(convert(loop, *counter));
    });
  }
};
} // namespace
