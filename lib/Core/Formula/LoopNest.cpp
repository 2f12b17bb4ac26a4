#include "raddle/Core/Formula/LoopNest.h"

#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "raddle/Core/Dialect/Raddle.h"
#include "llvm/ADT/SmallBitVector.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace mlir::raddle;
using linalg::GenericOp;
using vector::CombiningKind;

bool raddle::isTileElement(Type type) {
  return type.isIndex() ||
         (type.isIntOrFloat() && type.getIntOrFloatBitWidth() <= 64);
}

bool raddle::isTileBody(Block &body) {
  return llvm::all_of(body.without_terminator(), [](Operation &op) {
    if (!llvm::all_of(op.getResultTypes(), isTileElement))
      return false;
    if (isa<arith::ConstantOp, linalg::IndexOp, cf::AssertOp,
            tensor::ExtractOp>(op))
      return true;
    return isa_and_present<arith::ArithDialect, math::MathDialect>(
               op.getDialect()) &&
           op.hasTrait<OpTrait::Elementwise>() && op.getNumResults() == 1 &&
           llvm::all_of(op.getOperandTypes(), isTileElement);
  });
}

TypedAttr raddle::getIdentity(CombiningKind kind, Type type) {
  if (auto floatType = dyn_cast<FloatType>(type)) {
    const llvm::fltSemantics &semantics = floatType.getFloatSemantics();
    bool isMaximum =
        kind == CombiningKind::MAXIMUMF || kind == CombiningKind::MAXNUMF;
    if (kind == CombiningKind::ADD)
      return FloatAttr::get(type,
                            APFloat::getZero(semantics, /*Negative=*/true));
    if (kind == CombiningKind::MUL)
      return FloatAttr::get(type, 1.0);
    if (kind == CombiningKind::MAXNUMF || kind == CombiningKind::MINNUMF)
      if (APFloat::semanticsHasNaN(semantics))
        return FloatAttr::get(type, APFloat::getQNaN(semantics));
    return FloatAttr::get(type,
                          APFloat::semanticsHasInf(semantics)
                              ? APFloat::getInf(semantics, isMaximum)
                              : APFloat::getLargest(semantics, isMaximum));
  }
  unsigned bits = type.isIndex() ? 64 : type.getIntOrFloatBitWidth();
  switch (kind) {
  case CombiningKind::MUL:
    return IntegerAttr::get(type, APInt(bits, 1));
  case CombiningKind::AND:
  case CombiningKind::MINUI:
    return IntegerAttr::get(type, APInt::getAllOnes(bits));
  case CombiningKind::MINSI:
    return IntegerAttr::get(type, APInt::getSignedMaxValue(bits));
  case CombiningKind::MAXSI:
    return IntegerAttr::get(type, APInt::getSignedMinValue(bits));
  default:
    return IntegerAttr::get(type, APInt::getZero(bits));
  }
}

SmallVector<int64_t> raddle::getStaticTripCounts(GenericOp op) {
  SmallVector<int64_t> counts(op.getNumLoops(), ShapedType::kDynamic);
  for (OpOperand &operand : op->getOpOperands())
    for (auto [expr, size] :
         llvm::zip(op.getMatchingIndexingMap(&operand).getResults(),
                   op.getShape(&operand)))
      if (auto loop = dyn_cast<AffineDimExpr>(expr);
          loop && size != ShapedType::kDynamic)
        counts[loop.getPosition()] = size;
  return counts;
}

Value raddle::emitTripCount(ImplicitLocOpBuilder &b, GenericOp op,
                            unsigned loop) {
  for (OpOperand &operand : op->getOpOperands())
    if (std::optional<unsigned> dim =
            op.getMatchingIndexingMap(&operand).getResultPosition(
                b.getAffineDimExpr(loop)))
      return b.createOrFold<tensor::DimOp>(operand.get(), *dim);
  llvm_unreachable("linalg's verifier demands a size for each loop");
}

bool raddle::isBroadcast(GenericOp op, OpOperand &operand) {
  AffineMap map = op.getMatchingIndexingMap(&operand);
  return llvm::any_of(
      llvm::enumerate(getStaticTripCounts(op)), [&](auto count) {
        return count.value() != 1 && !map.isFunctionOfDim(count.index());
      });
}

/// The loops that walk a result, in its order, if they visit each element once.
static std::optional<SmallVector<unsigned, 4>>
getResultLoops(GenericOp op, OpOperand &init, ArrayRef<int64_t> counts) {
  SmallVector<unsigned, 4> loops;
  for (auto [expr, size] : llvm::zip_equal(
           op.getMatchingIndexingMap(&init).getResults(), op.getShape(&init))) {
    auto loop = dyn_cast<AffineDimExpr>(expr);
    if (!loop && (expr != 0 || size != 1))
      return std::nullopt;
    if (!loop || counts[loop.getPosition()] == 1)
      continue;
    if (llvm::is_contained(loops, loop.getPosition()))
      return std::nullopt;
    loops.push_back(loop.getPosition());
  }
  return loops;
}

static std::optional<Combiner> matchCombiner(BlockArgument accumulator,
                                             Value yielded) {
  Operation *op = yielded.getDefiningOp();
  if (!op || !accumulator.hasOneUse() || *accumulator.user_begin() != op ||
      !yielded.hasOneUse() || op->getNumOperands() != 2)
    return std::nullopt;
  bool isFirst = op->getOperand(0) == accumulator;
  Value element = op->getOperand(isFirst ? 1 : 0);
  if (isFirst && isa<arith::SubFOp, arith::SubIOp>(op))
    return Combiner{CombiningKind::ADD, op, element, true};
  auto is = [&](CombiningKind kind) {
    return [=](auto) { return Combiner{kind, op, element}; };
  };
  return TypeSwitch<Operation *, std::optional<Combiner>>(op)
      .Case<arith::AddFOp, arith::AddIOp>(is(CombiningKind::ADD))
      .Case<arith::MulFOp, arith::MulIOp>(is(CombiningKind::MUL))
      .Case<arith::MaximumFOp>(is(CombiningKind::MAXIMUMF))
      .Case<arith::MinimumFOp>(is(CombiningKind::MINIMUMF))
      .Case<arith::MaxNumFOp>(is(CombiningKind::MAXNUMF))
      .Case<arith::MinNumFOp>(is(CombiningKind::MINNUMF))
      .Case<arith::MaxSIOp>(is(CombiningKind::MAXSI))
      .Case<arith::MinSIOp>(is(CombiningKind::MINSI))
      .Case<arith::MaxUIOp>(is(CombiningKind::MAXUI))
      .Case<arith::MinUIOp>(is(CombiningKind::MINUI))
      .Case<arith::AndIOp>(is(CombiningKind::AND))
      .Case<arith::OrIOp>(is(CombiningKind::OR))
      .Case<arith::XOrIOp>(is(CombiningKind::XOR))
      .Default(std::nullopt);
}

/// For each value of the body, the loops that it varies with.
static DenseMap<Value, llvm::SmallBitVector> getDependences(GenericOp op) {
  DenseMap<Value, llvm::SmallBitVector> loopsOf;
  for (OpOperand &operand : op->getOpOperands())
    loopsOf[op.getMatchingBlockArgument(&operand)] =
        getUnusedDimsBitVector({op.getMatchingIndexingMap(&operand)}).flip();
  for (Operation &inner : op.getBody()->without_terminator()) {
    llvm::SmallBitVector loops(op.getNumLoops());
    if (auto index = dyn_cast<linalg::IndexOp>(inner))
      loops.set(index.getDim());
    for (Value operand : inner.getOperands())
      loops |= loopsOf.lookup(operand);
    for (Value result : inner.getResults())
      loopsOf[result] = loops;
  }
  return loopsOf;
}

/// Makes a sum of products a contraction if each operand is reused: one along
/// the rows, one along the columns. A matrix-vector product stays a reduction,
/// unless it is marked.
static void matchContraction(GenericOp op, LoopNest &nest) {
  const Combiner &combiner = nest.combiners.front();
  if (nest.combiners.size() != 1 || combiner.kind != CombiningKind::ADD ||
      combiner.negated || !op.getBody()->getOps<cf::AssertOp>().empty())
    return;
  Operation *multiply = combiner.element.getDefiningOp();
  if (isa_and_present<arith::ExtFOp>(multiply))
    multiply = multiply->getOperand(0).getDefiningOp();
  if (!isa_and_present<arith::MulFOp, arith::MulIOp>(multiply) ||
      multiply->getBlock() != op.getBody())
    return;

  DenseMap<Value, llvm::SmallBitVector> loopsOf = getDependences(op);
  auto varies = [&](Value operand, unsigned loop) {
    return loopsOf.contains(operand) && loopsOf[operand][loop];
  };
  Value lhs = multiply->getOperand(0);
  Value rhs = multiply->getOperand(1);
  if (nest.loops[Row].empty())
    return;
  // Columns run along the result's innermost dimension.
  if (varies(lhs, nest.loops[Row].back()) != op->hasAttr(kTransposedAttr))
    std::swap(lhs, rhs);
  if (op->hasAttr(kOneRowAttr) &&
      llvm::all_of(nest.loops[Row],
                   [&](unsigned loop) { return varies(lhs, loop); }))
    std::swap(lhs, rhs);
  decltype(nest.loops) loops;
  for (unsigned loop : nest.loops[Row]) {
    Axis axis = Row;
    if (varies(rhs, loop))
      axis = varies(lhs, loop) ? Batch : Column;
    loops[axis].push_back(loop);
  }
  if ((loops[Row].empty() && !op->hasAttr(kOneRowAttr)) ||
      loops[Column].empty())
    return;
  loops[K] = nest.loops[Column];
  nest.kind = LoopNest::Contraction;
  nest.loops = loops;
  nest.operands = {lhs, rhs};
}

/// Orders the reduced loops as they lie in an input, so that it is read in
/// runs. The best input ends in one of them, and has the most of them.
static void orderLikeAnInput(GenericOp op, SmallVectorImpl<unsigned> &reduced) {
  SmallVector<unsigned> best;
  std::tuple<bool, size_t, unsigned> bestScore;
  for (OpOperand *input : op.getDpsInputOperands()) {
    AffineMap map = op.getMatchingIndexingMap(input);
    SmallVector<unsigned> order;
    bool endsInReduced = false;
    for (AffineExpr expr : map.getResults()) {
      auto loop = dyn_cast<AffineDimExpr>(expr);
      endsInReduced = loop && llvm::is_contained(reduced, loop.getPosition());
      if (endsInReduced)
        order.push_back(loop.getPosition());
    }
    std::tuple score{endsInReduced, order.size(), map.getNumResults()};
    if (op.payloadUsesValueFromOperand(input) && bestScore < score) {
      best = order;
      bestScore = score;
    }
  }
  auto rankOf = [&](unsigned loop) {
    return llvm::is_contained(best, loop)
               ? llvm::find(best, loop) - best.begin()
               : -1;
  };
  llvm::sort(reduced, [&](unsigned x, unsigned y) {
    return std::pair(rankOf(x), x) < std::pair(rankOf(y), y);
  });
}

/// Whether the reduced loops are few enough steps to unroll, and slide over an
/// input. A schedule that asks for a reduction gets one.
static bool isSmallWindow(GenericOp op, const LoopNest &nest,
                          ArrayRef<int64_t> counts) {
  constexpr int64_t kMaxTaps = 64;
  for (Operation *holder : {op.getOperation(), op->getParentOp()})
    if (ScheduleAttr schedule = holder ? getSchedule(holder) : nullptr;
        schedule && schedule.getRoute() == Route::Reduce)
      return false;
  int64_t taps = 1;
  for (unsigned loop : nest.loops[Column]) {
    if (counts[loop] < 1 || counts[loop] > kMaxTaps / taps)
      return false;
    taps *= counts[loop];
  }
  auto slides = [&](AffineExpr index) {
    auto isIn = [&](unsigned loop) { return index.isFunctionOfDim(loop); };
    return llvm::any_of(nest.loops[Row], isIn) &&
           llvm::any_of(nest.loops[Column], isIn);
  };
  return llvm::any_of(op.getIndexingMapsArray(), [&](AffineMap map) {
    return llvm::any_of(map.getResults(), slides);
  });
}

LoopNest LoopNest::classify(GenericOp op) {
  auto plain = [](StringRef obstacle) {
    LoopNest nest;
    nest.obstacle = obstacle;
    return nest;
  };
  if (!llvm::all_of(op.getBody()->getArgumentTypes(), isTileElement))
    return plain("an element is no integer or float of at most 64 bits");
  if (!isTileBody(*op.getBody()))
    return plain("its body has an op with no form on tiles");

  LoopNest nest;
  SmallVector<int64_t> counts = getStaticTripCounts(op);
  for (auto [number, init] : llvm::enumerate(op.getDpsInitsMutable())) {
    auto loops = getResultLoops(op, init, counts);
    if (!loops)
      return plain("a result's map does not visit each element once");
    if (number == 0)
      nest.loops[Row] = *loops;
    if (!std::ranges::is_permutation(*loops, nest.loops[Row]))
      return plain("its results are reduced over different loops");
  }
  for (unsigned loop = 0; loop < counts.size(); ++loop)
    if (counts[loop] != 1 && !llvm::is_contained(nest.loops[Row], loop))
      nest.loops[Column].push_back(loop);
  if (nest.loops[Column].empty()) {
    nest.kind = Elementwise;
    return nest;
  }

  for (auto [accumulator, yielded] :
       llvm::zip_equal(op.getRegionOutputArgs(),
                       op.getBody()->getTerminator()->getOperands())) {
    std::optional<Combiner> combiner = matchCombiner(accumulator, yielded);
    if (!combiner)
      return plain("its result may depend on the order of its iterations");
    nest.combiners.push_back(*combiner);
  }
  nest.kind = Reduction;
  orderLikeAnInput(op, nest.loops[Column]);
  matchContraction(op, nest);
  if (nest.kind == Reduction && isSmallWindow(op, nest, counts)) {
    nest.kind = Elementwise;
    nest.taps = std::exchange(nest.loops[Column], {});
    llvm::sort(nest.taps);
  }
  return nest;
}
