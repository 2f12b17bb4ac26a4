// Rewrites reductions to the form that tiles: `acc = op(acc, term)`, where `op`
// may be applied in any order and the term reads no accumulator.

#include "ArgMax.h"
#include "Generics.h"
#include "Welford.h"
#include "raddle/Stages/Input/Passes.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"

namespace mlir::raddle {
#define GEN_PASS_DEF_SPLITREDUCTIONS
#include "raddle/Stages/Input/Passes.h.inc"
} // namespace mlir::raddle

using namespace mlir;
using namespace mlir::raddle;

/// The values of the body that depend on an accumulator.
static DenseSet<Value> findCarriedValues(linalg::GenericOp op) {
  DenseSet<Value> carried(llvm::from_range, op.getRegionOutputArgs());
  for (Operation &nested : op.getBody()->without_terminator())
    nested.walk([&](Operation *user) {
      if (llvm::any_of(user->getOperands(),
                       [&](Value value) { return carried.contains(value); }))
        carried.insert_range(nested.getResults());
    });
  return carried;
}

/// Rewrites a step such as `acc - a`, `fma(a, b, acc)` or `(acc + a) + b` to
/// one addition to `acc`. Nothing else may read a partial sum, since those
/// change.
static void gatherTerms(Value accumulator, OpOperand &yielded,
                        const DenseSet<Value> &carried) {
  SmallVector<Operation *> chain;
  for (Value sum = accumulator; sum != yielded.get();) {
    if (!sum.hasOneUse())
      return;
    OpOperand &use = *sum.use_begin();
    Operation *step = use.getOwner();
    unsigned position = use.getOperandNumber();
    bool adds = isa<arith::AddFOp, arith::AddIOp>(step) ||
                (isa<arith::SubFOp, arith::SubIOp>(step) && position == 0) ||
                (isa<math::FmaOp>(step) && position == 2);
    if (!adds || step->getBlock() != accumulator.getParentBlock() ||
        llvm::any_of(step->getOperands(), [&](Value operand) {
          return operand != sum && carried.contains(operand);
        }))
      return;
    chain.push_back(step);
    sum = step->getResult(0);
  }
  if (chain.empty() || !yielded.get().hasOneUse() ||
      (chain.size() == 1 && isa<arith::AddFOp, arith::AddIOp>(chain[0])))
    return;

  ImplicitLocOpBuilder b(chain.back()->getLoc(), chain.back());
  ArithBuilder arithmetic(b, b.getLoc());
  Value total;
  for (Operation *step : chain) {
    Value term = step->getOperand(carried.contains(step->getOperand(0)));
    if (isa<math::FmaOp>(step))
      term = arithmetic.mul(term, step->getOperand(1));
    else if (isa<arith::SubFOp>(step))
      term = arith::NegFOp::create(b, term);
    else if (isa<arith::SubIOp>(step))
      term = arithmetic.sub(
          arith::ConstantOp::create(b, b.getZeroAttr(term.getType())), term);
    total = total ? arithmetic.add(total, term) : term;
  }
  chain.back()->getResult(0).replaceAllUsesWith(
      arithmetic.add(accumulator, total));
  for (Operation *step : llvm::reverse(chain))
    step->erase();
}

static bool hasIdentities(Value accumulator) {
  auto type = dyn_cast<FloatType>(accumulator.getType());
  return !type || APFloat::semanticsHasInf(type.getFloatSemantics());
}

/// Whether the accumulators of `op` share one position in its loops, and its
/// body may run several times.
static bool isSplittable(linalg::GenericOp op) {
  SmallVector<AffineMap> maps = op.getIndexingMapsArray();
  return !isInParallelRegion(op) && isMemoryEffectFree(op) &&
         llvm::all_of(op.getRegionOutputArgs(), hasIdentities) &&
         llvm::all_equal(ArrayRef(maps).take_back(op.getNumDpsInits())) &&
         llvm::all_of(op.getDpsInitsMutable(),
                      [&](OpOperand &init) { return coversOutput(op, init); });
}

static void splitReduction(linalg::GenericOp op, bool keepsOrder) {
  if (op.getNumReductionLoops() == 0 || op.getNumResults() == 0 ||
      !op.hasPureTensorSemantics())
    return;
  for (auto [accumulator, yielded] :
       llvm::zip(op.getRegionOutputArgs(),
                 op.getBody()->getTerminator()->getOpOperands()))
    gatherTerms(accumulator, yielded, findCarriedValues(op));

  if (!isSplittable(op))
    return;
  DenseSet<Value> carried = findCarriedValues(op);
  FailureOr<SmallVector<Value>> sums;
  if (!keepsOrder)
    sums = splitWelford(op, carried);
  if (succeeded(sums)) {
    op.replaceAllUsesWith(*sums);
    return op.erase();
  }
  for (unsigned number = 0; number < op.getNumResults(); ++number) {
    ArgMax argmax;
    if (failed(argmax.match(op, number, carried)))
      continue;
    op.replaceAllUsesWith(splitArgMax(op, argmax, carried));
    return op.erase();
  }
}

namespace {
struct SplitReductions : raddle::impl::SplitReductionsBase<SplitReductions> {
  using Base::Base;

  void runOnOperation() override {
    getOperation().walk(
        [&](linalg::GenericOp op) { splitReduction(op, keepsOrder); });
  }
};
} // namespace
