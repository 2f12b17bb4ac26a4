// Blocks of attention: one walk along the keys, with an online softmax.
//
// For each row the walk carries the greatest logit so far, and the sums of the
// powers and of the weighted values relative to it. When it grows, both shrink
// by the same factor. So the greatest weight that is narrowed is 1. At the end
// both are multiplied by what the program itself makes of that logit.

#include "AttentionTiler.h"

#include "mlir/Dialect/Math/IR/Math.h"
#include "raddle/Core/Analysis/Choices.h"

using namespace mlir;
using namespace mlir::raddle;
using vector::CombiningKind;

/// Below this, a base's product with the rate is rounded by at most 2^-18.
constexpr double kMaxFoldedExponent = 128;

namespace {
class SoftmaxTiler : public AttentionTiler {
public:
  explicit SoftmaxTiler(TileEmitter &emitter)
      : AttentionTiler(emitter), softmax(*attention.softmax),
        maximumKind(softmax.maximum ? softmax.maximum->combiner
                                    : CombiningKind::MAXNUMF) {}

private:
  enum Accumulator { Weighted, RowMax, RowSum };

  SmallVector<unsigned> getAccumulatorAxes() const override {
    return {kResultAxes, bitOf(Row), bitOf(Row)};
  }
  Accumulators getNeutralAccumulators() override {
    return {getZeros(kResultAxes),
            emitter.broadcast(getReal(-HUGE_VAL), bitOf(Row)),
            getZeros(bitOf(Row))};
  }
  Value emitInstead(const Node *node) override {
    for (auto [product, operand] : softmax.scalings)
      if (product == node)
        return emitter.emit(operand);
    return nullptr;
  }
  SmallVector<Value> weigh(MutableArrayRef<Value> accs) override;
  Accumulators merge(const Accumulators &earlier,
                     const Accumulators &later) override;
  SmallVector<Value> conclude(const Accumulators &accs) override;

  Value emitReal(const Node *node) {
    return convert(emitter.emit(node), b.getF32Type());
  }
  Value getGreater(Value lhs, Value rhs) {
    return vector::makeArithReduction(b, b.getLoc(), maximumKind, lhs, rhs);
  }
  Value getRate() { return getReal(softmax.scale * softmax.rate); }
  using AttentionTiler::getPower;
  Value getPower(Value logits, Value base) {
    return getPower(
        apply<arith::MulFOp>(apply<arith::SubFOp>(logits, base), getRate()));
  }
  Value raiseToFloors(Value rowMax);
  Value getBase(Value rowMax);
  Value getPowersByFMA(Value logits, Value base);
  Value emitAt(const Node *node, Value logit);

  const Softmax &softmax;
  CombiningKind maximumKind;
};
} // namespace

Value SoftmaxTiler::raiseToFloors(Value rowMax) {
  for (const Node *floor : softmax.floors)
    rowMax = apply<arith::MaxNumFOp>(rowMax, emitReal(floor));
  return rowMax;
}

/// It is finite, so that a row that has seen only -inf has powers of zero, and
/// not yet NaN.
Value SoftmaxTiler::getBase(Value rowMax) {
  constexpr double kLargest = std::numeric_limits<float>::max();
  return apply<arith::MinNumFOp>(
      apply<arith::MaxNumFOp>(raiseToFloors(rowMax), getReal(-kLargest)),
      getReal(kLargest));
}

/// One FMA would lose the difference among large logits. So in the rare rows
/// that have those, it is taken first.
Value SoftmaxTiler::getPowersByFMA(Value logits, Value base) {
  Value offset =
      apply<arith::MulFOp>(arith::NegFOp::create(b, base), getRate());
  Value isLarge = arith::CmpFOp::create(
      b, arith::CmpFPredicate::OGE, math::AbsFOp::create(b, offset),
      emitter.broadcast(getReal(kMaxFoldedExponent), bitOf(Row)));
  // A dead row may hold anything, and must not steer a branch.
  Value shift = apply<arith::SelectOp>(
      emitter.emitMask({}, bitOf(Row)),
      apply<arith::SelectOp>(isLarge, base, getReal(0)), getReal(0));
  logits = apply<arith::SubFOp>(logits, shift);
  logits.getDefiningOp()->setAttr(kRarelyAttr, b.getUnitAttr());
  return getPower(apply<math::FmaOp>(
      logits, getRate(), apply<arith::SelectOp>(isLarge, getReal(0), offset)));
}

SmallVector<Value> SoftmaxTiler::weigh(MutableArrayRef<Value> accs) {
  Value logits =
      convert(emitOnScores(softmax.logits, -HUGE_VAL), b.getF32Type());
  Value before = getBase(accs[RowMax]);
  accs[RowMax] =
      getGreater(emitter.foldRows(logits, maximumKind), accs[RowMax]);
  Value base = getBase(accs[RowMax]);
  Value powers = products.list.back().lhs.node->type.isF32()
                     ? getPower(logits, base)
                     : getPowersByFMA(logits, base);
  Value shrink = getPower(before, base);
  accs[RowSum] = add(emitter.foldRows(powers, CombiningKind::ADD),
                     apply<arith::MulFOp>(accs[RowSum], shrink));
  for (const Node *gate : softmax.gates)
    powers = apply<arith::MulFOp>(
        powers, convert(emitter.emitFilled(gate, bitOf(Row) | bitOf(K), K,
                                           b.getZeroAttr(gate->type)),
                        b.getF32Type()));
  accs[Weighted] = apply<arith::MulFOp>(accs[Weighted], shrink);
  return {powers};
}

ProductTiler::Accumulators SoftmaxTiler::merge(const Accumulators &earlier,
                                               const Accumulators &later) {
  Value rowMax = getGreater(earlier[RowMax], later[RowMax]);
  Value base = getBase(rowMax);
  Value first = getPower(getBase(earlier[RowMax]), base);
  Value second = getPower(getBase(later[RowMax]), base);
  auto join = [&](Accumulator acc) {
    Value scaled = apply<arith::MulFOp>(earlier[acc], first);
    return add(scaled, apply<arith::MulFOp>(later[acc], second));
  };
  return {join(Weighted), rowMax, join(RowSum)};
}

/// A power as it is written, or a part of its exponent, for one logit a row.
Value SoftmaxTiler::emitAt(const Node *node, Value logit) {
  if (!(node->axes & bitOf(K)))
    return emitReal(node);
  if (node == softmax.logits)
    return logit;
  Value first = emitAt(node->operands[0], logit);
  if (node->applies<math::ExpOp>())
    return apply<math::ExpOp>(first);
  if (node->applies<math::Exp2Op>())
    return apply<math::Exp2Op>(first);
  if (node->operands.size() == 1)
    return first;
  Value second = emitAt(node->operands[1], logit);
  if (node->applies<arith::SubFOp>())
    return apply<arith::SubFOp>(first, second);
  return node->applies<arith::MulFOp>() ? apply<arith::MulFOp>(first, second)
                                        : apply<arith::DivFOp>(first, second);
}

SmallVector<Value> SoftmaxTiler::conclude(const Accumulators &accs) {
  // With no keys, each reduction gives its identity, and no product is summed.
  Mask anyKeys;
  anyKeys.bounds.requireNonNegative(getExtent(K) - 1, formula.space);
  auto unlessEmpty = [&](Value value, TypedAttr otherwise) {
    return anyKeys.isAlways()
               ? value
               : apply<arith::SelectOp>(
                     emitter.emitMask(anyKeys, 0), value,
                     Value(arith::ConstantOp::create(b, otherwise)));
  };
  auto define = [&](const Node *reduction, Value value) {
    emitter.define(reduction, unlessEmpty(convert(value, reduction->type),
                                          getIdentity(reduction->combiner,
                                                      reduction->type)));
  };
  Value top = accs[RowMax];
  Value maximum;
  for (auto [product, operand] : llvm::reverse(softmax.scalings)) {
    if (softmax.maximum && softmax.maximum->operands[0] == operand)
      maximum = top;
    Value by = emitter.emit(product->operands[product->operands[0] == operand]);
    top = product->applies<arith::MulFOp>() ? apply<arith::MulFOp>(top, by)
                                            : apply<arith::DivFOp>(top, by);
    top.getDefiningOp()->setAttr(kExactAttr, b.getUnitAttr());
  }
  if (softmax.maximum)
    define(softmax.maximum, maximum ? maximum : top);
  Value base = raiseToFloors(top);
  for (const Node *reduction : softmax.others) {
    const Node *term = reduction->operands[0];
    define(reduction,
           reduction->combiner == CombiningKind::ADD
               ? apply<arith::MulFOp>(accs[RowSum], emitAt(term, base))
               : emitAt(term, top));
  }

  Value weight = emitAt(softmax.powers, base);
  for (auto [kind, node] : softmax.factors)
    if (kind == Softmax::Factor::Times)
      weight = apply<arith::MulFOp>(weight, emitReal(node));
    else if (kind == Softmax::Factor::Over)
      weight = apply<arith::DivFOp>(weight, emitReal(node));
  Value result = apply<arith::MulFOp>(
      accs[Weighted], unlessEmpty(weight, b.getF32FloatAttr(0)));
  for (auto [kind, node] : softmax.factors)
    if (kind == Softmax::Factor::ZeroUnless)
      result = apply<arith::SelectOp>(emitter.emit(node), result, getReal(0));
    else if (kind == Softmax::Factor::ZeroIf)
      result = apply<arith::SelectOp>(emitter.emit(node), getReal(0), result);
  return {result};
}

void raddle::tileAttention(TileEmitter &emitter) {
  SoftmaxTiler(emitter).run();
}
