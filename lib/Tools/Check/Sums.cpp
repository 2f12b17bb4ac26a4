// docs/numerics.md derives `drawError`. Its sizes come from a second reduction
// over the same terms, which adds their magnitudes.

#include "Sums.h"

#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/IR/IRMapping.h"
#include "mlir/IR/TypeUtilities.h"

using namespace mlir;
using namespace mlir::raddle;

//===----------------------------------------------------------------------===//
// The size of the error
//===----------------------------------------------------------------------===//

namespace {
/// A tensor core of the chip that keeps the fewest bits.
struct Truncation {
  /// The last place of an aligned term and of a block's result, as shares of
  /// the largest term.
  double termUnit, resultUnit;
  double blockDepth;
  /// The most terms that are added before the sum leaves the tensor cores.
  double longestChain;
};

struct SumSizes {
  Real sum;
  /// Of the terms' magnitudes.
  Real total;
  Real count;
  /// The largest partial sum in the written order, where that is known.
  std::optional<Real> peak;
  /// Of the terms, if they are products that may or may not be rounded.
  double productEpsilon = 0;
};
} // namespace

static Truncation getTruncation(Adder adder) {
  if (adder == Adder::F8)
    return {0x1p-13, 0x1p-13, 32, 256};
  return {0x1p-24, 0x1p-23, adder == Adder::TF32 ? 4.0 : 8.0, INFINITY};
}

double raddle::getLossOfOneTerm() {
  Truncation unit = getTruncation(Adder::TensorCore);
  return unit.termUnit / 2 + unit.resultUnit / unit.blockDepth;
}

/// `type` is the sum's own.
static Real drawError(ImplicitLocOpBuilder &b, const Noise &noise,
                      const SumSizes &sizes, Type type, Adder adder) {
  Real sum = sizes.sum, size = sum.abs();
  Real count = sizes.count.max(sum.constant(1));
  // Terms of either sign, in another order, take the partial sums this far.
  Real wander = sizes.total / count.sqrt();
  Real peak = sizes.peak.value_or(size + wander) + wander;
  // Equal terms all round one way, and for f64 no wider run shows by how much.
  Real growth = type.isF64() ? count : count.sqrt();
  Real scatter =
      (sizes.total + growth * peak) * getEpsilon(Value(sum).getType());
  scatter = scatter + wander * (2 * kRoundingUlps * sizes.productEpsilon);
  if (type != Value(sum).getType())
    scatter = scatter + getRoundingError(sum, type);
  if (adder == Adder::Plain)
    return noise.scatter(b, sum, scatter);

  // Cutting a term always shrinks it, so those errors add up as far as the
  // terms share a sign. Cutting a block's result always shrinks the sum.
  Truncation unit = getTruncation(adder);
  Real chain = count.min(sum.constant(unit.longestChain));
  Real sameSign = (size / sizes.total).min(sum.constant(1));
  Real drift =
      chain * peak *
      (sameSign * (unit.termUnit / 2) + unit.resultUnit / unit.blockDepth);
  if (adder == Adder::TF32)
    drift = drift + size * (2 * kEpsilonOfTF32);
  scatter = scatter + chain.sqrt() * peak * (4 * unit.termUnit);
  return noise.scatter(b, sum, scatter) + noise.drift(b, drift.withSignOf(sum));
}

//===----------------------------------------------------------------------===//
// Finding sums
//===----------------------------------------------------------------------===//

/// The value that `value` is a copy, a view or a widening of; else null.
static Value findSource(Value value) {
  if (auto element = dyn_cast<BlockArgument>(value)) {
    auto op = dyn_cast<linalg::LinalgOp>(element.getOwner()->getParentOp());
    return op && element.getArgNumber() < op.getNumDpsInputs()
               ? op->getOperand(element.getArgNumber())
               : Value();
  }
  Operation *op = value.getDefiningOp();
  if (auto structured = dyn_cast<linalg::LinalgOp>(op))
    return structured.getBlock()->getTerminator()->getOperand(
        cast<OpResult>(value).getResultNumber());
  bool copies =
      isa<arith::ExtFOp, vector::TransferReadOp, vector::TransposeOp>(op) ||
      isa_and_present<tensor::TensorDialect>(op->getDialect());
  return copies && op->getNumOperands() != 0 ? op->getOperand(0) : Value();
}

/// The width of the narrowest float that `value` was widened from.
static unsigned findNarrowestWidth(Value value) {
  unsigned width = 64;
  for (; value && isa<FloatType>(getElementTypeOrSelf(value));
       value = findSource(value))
    width =
        std::min(width, getElementTypeOrSelf(value).getIntOrFloatBitWidth());
  return width;
}

Adder raddle::findAdder(Value lhs, Value rhs, const Freedoms &freedoms) {
  if (getElementTypeOrSelf(lhs).isF64())
    return Adder::Plain;
  unsigned width = std::max(findNarrowestWidth(lhs), findNarrowestWidth(rhs));
  if (width <= 8 && freedoms.hasShortF8Sums)
    return Adder::F8;
  if (width <= 16)
    return Adder::TensorCore;
  return freedoms.allowTF32 ? Adder::TF32 : Adder::Plain;
}

arith::MulFOp raddle::findProduct(Value term) {
  while (auto widening = term.getDefiningOp<arith::ExtFOp>())
    term = widening.getIn();
  return term.getDefiningOp<arith::MulFOp>();
}

Adder raddle::findAdder(Value term, const Freedoms &freedoms) {
  // The product may be an op of its own, which fusion brings in.
  for (; term; term = findSource(term))
    if (auto product = term.getDefiningOp<arith::MulFOp>())
      return findAdder(product.getLhs(), product.getRhs(), freedoms);
  return Adder::Plain;
}

SmallVector<Sum> raddle::findSums(linalg::LinalgOp op,
                                  const Freedoms &freedoms) {
  auto writes = [](Operation *inner) {
    return isa<memref::StoreOp, memref::AtomicRMWOp, CallOpInterface>(inner)
               ? WalkResult::interrupt()
               : WalkResult::advance();
  };
  if (op.getNumReductionLoops() == 0 || op->walk(writes).wasInterrupted())
    return {};
  SmallVector<Sum> sums;
  for (OpOperand &init : op.getDpsInitsMutable()) {
    Value accumulator = op.getMatchingBlockArgument(&init);
    Value next = op.getMatchingYieldValue(&init)->get();
    Operation *combiner = next.getDefiningOp();
    if (!accumulator.hasOneUse() || *accumulator.user_begin() != combiner ||
        !next.hasOneUse())
      return {};
    bool isFirst = combiner->getOperand(0) == accumulator;
    if (isa<arith::AddFOp>(combiner) ||
        (isa<arith::SubFOp>(combiner) && isFirst)) {
      OpOperand &term = combiner->getOpOperand(isFirst);
      sums.push_back({&init, combiner, &term, findAdder(term.get(), freedoms)});
    }
  }
  return sums;
}

//===----------------------------------------------------------------------===//
// Sums of linalg ops
//===----------------------------------------------------------------------===//

using Values = SmallVector<Value>;
using BodyBuilder = function_ref<Values(ImplicitLocOpBuilder &, ValueRange)>;

/// Returns what holds the results: new tensors, or the `outputs` themselves.
static Values buildGeneric(ImplicitLocOpBuilder &b, ValueRange inputs,
                           ValueRange outputs, ArrayRef<AffineMap> maps,
                           ArrayRef<utils::IteratorType> iterators,
                           BodyBuilder body) {
  bool onTensors = isa<TensorType>(outputs.front().getType());
  auto op = linalg::GenericOp::create(
      b, onTensors ? TypeRange(outputs) : TypeRange(), inputs, outputs, maps,
      iterators, [&](OpBuilder &nested, Location loc, ValueRange elements) {
        ImplicitLocOpBuilder inside(loc, nested);
        linalg::YieldOp::create(inside, body(inside, elements));
      });
  return onTensors ? Values(op->getResults()) : Values(outputs);
}

static Values buildElementwise(ImplicitLocOpBuilder &b, ValueRange inputs,
                               ValueRange outputs, BodyBuilder body) {
  int64_t rank = cast<ShapedType>(outputs.front().getType()).getRank();
  return buildGeneric(
      b, inputs, outputs,
      SmallVector<AffineMap>(inputs.size() + outputs.size(),
                             b.getMultiDimIdentityMap(rank)),
      SmallVector<utils::IteratorType>(rank, utils::IteratorType::parallel),
      body);
}

static Value buildEmptyLike(ImplicitLocOpBuilder &b, Value model,
                            Type element) {
  if (isa<MemRefType>(model.getType()))
    return memref::AllocOp::create(
        b, memref::getMixedSizes(b, b.getLoc(), model), element);
  return tensor::EmptyOp::create(b, tensor::getMixedSizes(b, b.getLoc(), model),
                                 element);
}

/// A product's magnitude stays a product, so that it is still a contraction.
static Real getMagnitude(ImplicitLocOpBuilder &b, Value term) {
  arith::MulFOp product = findProduct(term);
  if (!product || product.getType().isF64() != term.getType().isF64())
    return Real::widen(b, term).abs();
  return Real::widen(b, product.getLhs()).abs() *
         Real::widen(b, product.getRhs()).abs();
}

/// Gives the total of the magnitudes. With `followsOrder`, also the sum and its
/// peak, which take the terms one after another.
static Values measureTerms(ImplicitLocOpBuilder &b, linalg::LinalgOp op,
                           const Sum &sum, bool followsOrder) {
  Value init = sum.init->get();
  Type wide = getElementTypeOrSelf(init).isF64() ? b.getF64Type()
                                                 : Type(b.getF32Type());
  Values starts(followsOrder ? 3 : 1);
  for (Value &start : starts)
    start = buildEmptyLike(b, init, wide);
  starts = buildElementwise(
      b, init, starts, [&](ImplicitLocOpBuilder &b, ValueRange x) {
        Real start = Real::widen(b, x[0]), size = start.abs();
        return followsOrder ? Values{size, start, size} : Values{size};
      });

  SmallVector<AffineMap> maps = op.getIndexingMapsArray();
  maps.truncate(op.getNumDpsInputs());
  maps.append(starts.size(), op.getMatchingIndexingMap(sum.init));
  auto body = [&](ImplicitLocOpBuilder &b, ValueRange x) -> Values {
    IRMapping copies;
    copies.map(op.getRegionInputArgs(), x.drop_back(starts.size()));
    // All but what depends on an accumulator.
    for (Operation &inner : op.getBlock()->without_terminator())
      if (llvm::none_of(inner.getOperands(), [&](Value operand) {
            return operand.getParentBlock() == op.getBlock() &&
                   !copies.contains(operand);
          }))
        b.clone(inner, copies);
    Value term = copies.lookupOrDefault(sum.term->get());
    ValueRange soFar = x.take_back(starts.size());
    Real total = Real(b, soFar[0]) + getMagnitude(b, term);
    if (!followsOrder)
      return {total};
    Real partial =
        Real(b, soFar[1]) +
        Real::widen(b, term) * (isa<arith::SubFOp>(sum.combiner) ? -1 : 1);
    return {total, partial, Real(b, soFar[2]).max(partial.abs())};
  };
  return buildGeneric(b, op.getDpsInputs(), starts, maps,
                      op.getIteratorTypesArray(), body);
}

static Value countTerms(ImplicitLocOpBuilder &b, linalg::LinalgOp op) {
  Value count = arith::ConstantIndexOp::create(b, 1);
  for (auto [range, iterator] : llvm::zip(op.createLoopRanges(b, b.getLoc()),
                                          op.getIteratorTypesArray()))
    if (iterator == utils::IteratorType::reduction)
      count = b.createOrFold<arith::MulIOp>(
          count, getValueOrCreateConstantIndexOp(b, b.getLoc(), range.size));
  return count;
}

void raddle::perturbSum(linalg::LinalgOp op, const Sum &sum, const Noise &noise,
                        const Freedoms &freedoms) {
  ImplicitLocOpBuilder b(op.getLoc(), op);
  Value count = countTerms(b, op);
  Values measures = measureTerms(b, op, sum, freedoms.runsInOrder);

  b.setInsertionPointAfter(op);
  Value result =
      op->getNumResults() ? op.getTiedOpResult(sum.init) : sum.init->get();
  auto uses = llvm::to_vector(llvm::make_pointer_range(result.getUses()));
  Values moved = buildElementwise(
      b, measures, result, [&](ImplicitLocOpBuilder &b, ValueRange x) {
        Real total(b, x[0]);
        SumSizes sizes{
            Real::widen(b, x.back()), total, total.convert(count), {}};
        if (freedoms.runsInOrder)
          sizes.peak = Real(b, x[2]);
        if (arith::MulFOp product = findProduct(sum.term->get()))
          sizes.productEpsilon = getEpsilon(product.getType());
        return Values{noise.move(
            b, x.back(),
            drawError(b, noise, sizes, x.back().getType(), sum.adder))};
      });
  for (OpOperand *use : uses)
    use->set(moved.front());
}

//===----------------------------------------------------------------------===//
// Sums of vector ops
//===----------------------------------------------------------------------===//

static int64_t countLanes(Type type) {
  auto vector = dyn_cast<VectorType>(type);
  return vector ? vector.getNumElements() : 1;
}

static int64_t countTerms(Operation *op) {
  auto contraction = dyn_cast<vector::ContractionOp>(op);
  if (!contraction)
    return countLanes(op->getOperand(0).getType()) /
           countLanes(op->getResult(0).getType());
  SmallVector<int64_t> extents;
  contraction.getIterationBounds(extents);
  return ShapedType::getNumElements(extents) /
         countLanes(contraction.getResultType());
}

void raddle::perturbVectorSum(Operation *op, const Noise &noise,
                              const Freedoms &freedoms) {
  Value result = op->getResult(0);
  auto kind = op->getAttrOfType<vector::CombiningKindAttr>("kind");
  if (!kind || kind.getValue() != vector::CombiningKind::ADD ||
      !isa<FloatType>(getElementTypeOrSelf(op->getOperand(0))))
    return;
  ImplicitLocOpBuilder b(op->getLoc(), op);
  b.setInsertionPointAfter(op);
  auto uses = llvm::to_vector(llvm::make_pointer_range(result.getUses()));
  IRMapping magnitudes;
  for (Value operand : op->getOperands())
    magnitudes.map(operand, Real(b, operand).abs());
  Real total = Real::widen(b, b.clone(*op, magnitudes)->getResult(0));
  Adder adder = isa<vector::ContractionOp>(op)
                    ? findAdder(op->getOperand(0), op->getOperand(1), freedoms)
                    : Adder::Plain;
  SumSizes sizes{
      Real::widen(b, result), total, total.constant(countTerms(op)), {}};
  if (isa<vector::ContractionOp>(op))
    sizes.productEpsilon = getEpsilon(result.getType());
  Value moved = noise.move(b, result,
                           drawError(b, noise, sizes, result.getType(), adder));
  for (OpOperand *use : uses)
    use->set(moved);
}
