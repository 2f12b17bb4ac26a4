// StableHLO has no scan, so JAX writes one as a reduction over a window that is
// as long as the padded axis. That takes quadratic work. For three elements:
//
//     forward    0 0 a b c    windows of 3:    a    a+b    a+b+c
//     reversed   a b c 0 0                 a+b+c    b+c    c

#include "Generics.h"
#include "Positions.h"
#include "Scans.h"
#include "raddle/Stages/Input/Passes.h"

#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/Matchers.h"
#include "raddle/Core/Builder/Simplify.h"
#include "raddle/Core/Dialect/Raddle.h"
#include "raddle/Core/Formula/LoopNest.h"
#include "raddle/Core/Formula/Sizes.h"

namespace mlir::raddle {
#define GEN_PASS_DEF_RAISEWINDOWS
#include "raddle/Stages/Input/Passes.h.inc"
} // namespace mlir::raddle

using namespace mlir;
using namespace mlir::raddle;
using vector::CombiningKind;

/// A shorter window is cheap, and fuses.
constexpr int64_t kMinLength = 33;

namespace {
struct Window {
  Scan scan;
  tensor::PadOp pad;
  /// The results from `firstPadded` to `endPadded` take in the padding.
  Poly firstPadded, endPadded;
};
} // namespace

/// Whether taking the padding in once is as good as many times.
static bool isIdempotent(CombiningKind kind, Value padding) {
  if (kind == CombiningKind::MUL)
    return matchPattern(padding, m_One()) ||
           matchPattern(padding, m_OneFloat());
  return (kind != CombiningKind::ADD && kind != CombiningKind::XOR) ||
         matchPattern(padding, m_Zero()) ||
         matchPattern(padding, m_AnyZeroFloat());
}

static std::optional<Window> match(linalg::GenericOp op, Positions &positions) {
  if (!op.hasPureTensorSemantics() || op.getNumResults() != 1 ||
      op.getBody()->getOperations().size() != 2 || getSchedule(op))
    return std::nullopt;
  LoopNest nest = LoopNest::classify(op);
  nest.loops[Column].append(nest.taps);
  if (nest.combiners.empty() || nest.kind == LoopNest::Contraction ||
      nest.loops[Column].size() != 1 || nest.combiners.front().negated)
    return std::nullopt;
  auto element = dyn_cast<BlockArgument>(nest.combiners.front().element);
  if (!element || element.getOwner() != op.getBody())
    return std::nullopt;
  OpOperand *input = op.getMatchingOpOperand(element);
  auto pad = input->get().getDefiningOp<tensor::PadOp>();
  CombiningKind kind = nest.combiners.front().kind;
  Value padding = pad ? pad.getConstantPaddingValue() : Value();
  if (!padding || !isIdempotent(kind, padding) ||
      pad.getSourceType().getEncoding() ||
      llvm::is_contained(pad.getSourceType().getShape(), 0))
    return std::nullopt;

  Index loops;
  for (int64_t count : getStaticTripCounts(op))
    loops.push_back(count == 1 ? 0 : positions.addCounter());
  OpOperand *init = op.getDpsInitOperand(0);
  Index from =
      applyMap(op.getMatchingIndexingMap(input), loops, positions.space);
  Index to = applyMap(op.getMatchingIndexingMap(init), loops, positions.space);
  unsigned reduced = nest.loops[Column].front();
  auto axis = std::ranges::mismatch(from, to).in1 - from.begin();
  if (from.size() != to.size() || axis == std::ssize(from))
    return std::nullopt;
  to[axis] = to[axis] + loops[reduced];
  if (from != to)
    return std::nullopt;
  // The other sizes have been checked to agree, unless a subscript is a sum.
  AffineMap map = op.getMatchingIndexingMap(input);
  for (int64_t dim : llvm::seq(std::ssize(from)))
    if ((!isa<AffineDimExpr>(map.getResult(dim)) || from[dim] == 0) &&
        positions.getSize(init->get(), dim) !=
            positions.getSize(pad.getSource(), dim))
      return std::nullopt;
  for (auto [dim, low, high] :
       llvm::enumerate(pad.getMixedLowPad(), pad.getMixedHighPad()))
    if (static_cast<int64_t>(dim) != axis &&
        (!isZeroInteger(low) || !isZeroInteger(high)))
      return std::nullopt;

  Value sized;
  unsigned dim = 0;
  (void)cast<linalg::LinalgOp>(*op).mapIterationSpaceDimToOperandDim(
      reduced, sized, dim);
  Poly length = positions.getSize(pad.getSource(), axis);
  if (!sized || length.asConstant().value_or(kMinLength) < kMinLength)
    return std::nullopt;
  Poly width = positions.getSize(sized, dim);
  Poly low = positions.get(pad.getMixedLowPad()[axis]);
  if (low == 0 && positions.isNonNegative(width - length))
    return Window{
        {kind, axis, /*isReversed=*/true}, pad, length - width + 1, length};
  if (positions.isNonNegative(low + 1 - length) &&
      (width == low || width == low + 1))
    return Window{
        {kind, axis, /*isReversed=*/false, width == low}, pad, 0, low};
  return std::nullopt;
}

/// The scalar that each element of `tensor` is, or null.
static OpFoldResult findUniform(Value tensor) {
  if (SplatElementsAttr splat; matchPattern(tensor, m_Constant(&splat)))
    return splat.getSplatValue<Attribute>();
  auto fill = tensor.getDefiningOp<linalg::GenericOp>();
  if (!fill || fill.getNumResults() != 1 ||
      !overwrites(fill, *fill.getDpsInitOperand(0)))
    return nullptr;
  Value element = fill.getBody()->getTerminator()->getOperand(0);
  return element.getParentBlock() != fill.getBody() ||
                 matchPattern(element, m_Constant())
             ? getAsOpFoldResult(element)
             : nullptr;
}

static Value rewrite(linalg::GenericOp op, Window window,
                     const Positions &positions) {
  Code b(op);
  auto materialize = [&](OpFoldResult scalar) -> Value {
    if (auto value = dyn_cast<Value>(scalar))
      return value;
    return arith::ConstantOp::create(b,
                                     cast<TypedAttr>(cast<Attribute>(scalar)));
  };
  CombiningKind kind = window.scan.kind;
  Value source = window.pad.getSource();
  Value init = op.getOutputs().front();
  OpFoldResult identity = getIdentity(kind, getElementTypeOrSelf(source));
  OpFoldResult padding =
      getAsOpFoldResult(window.pad.getConstantPaddingValue());
  auto scanFrom = [&](OpFoldResult start) {
    Values sizes = b.getSizes(source);
    Value results = allocateResults(b, sizes, getElementTypeOrSelf(source));
    ScanOperand from = takeWhole(b, source);
    ScanOperand to = takeWhole(b, results);
    buildScan(b, window.scan, sizes, from, to, materialize(start));
    return readBuffer(b, results);
  };
  if (OpFoldResult start = findUniform(init);
      start && (padding == start || padding == identity))
    return scanFrom(start);

  Value scanned = scanFrom(identity);
  Value first = positions.emit(b, window.firstPadded);
  Value end = positions.emit(b, window.endPadded);
  return buildMap(b, scanned, init, [&](ValueRange x) {
    Num place = b.of(linalg::IndexOp::create(b, window.scan.axis));
    Value sum = vector::makeArithReduction(b, b.getLoc(), kind, x[0], x[1]);
    Value padded = vector::makeArithReduction(b, b.getLoc(), kind,
                                              materialize(padding), sum);
    return choose((place >= first) & (place < end), padded, sum).value;
  });
}

namespace {
struct RaiseWindows : raddle::impl::RaiseWindowsBase<RaiseWindows> {
  void runOnOperation() override {
    SmallVector<linalg::GenericOp> ops;
    getOperation().walk([&](linalg::GenericOp op) {
      if (op.getNumReductionLoops() != 0 && !isInParallelRegion(op))
        ops.push_back(op);
    });
    // The old ops stay until the end, since their sizes are remembered.
    Positions positions;
    bool hasChanged = false;
    for (linalg::GenericOp op : ops)
      if (std::optional<Window> window = match(op, positions)) {
        Value result = rewrite(op, *window, positions);
        ImplicitLocOpBuilder b(op.getLoc(), op);
        op.getResult(0).replaceAllUsesWith(
            castTensor(b, result, op.getType(0)));
        hasChanged = true;
      }
    if (hasChanged)
      simplify(getOperation());
  }
};
} // namespace
