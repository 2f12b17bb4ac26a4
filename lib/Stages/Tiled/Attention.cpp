// Blocks of attention: one walk along the keys, with an online softmax.
//
// For each row the walk carries the greatest logit so far, and the sums of the
// powers and of the weighted values relative to it. When it grows, both shrink
// by the same factor. The maximum's start value and the division come once, at
// the end, so the greatest weight that is narrowed is always 1.

#include "ProductTiler.h"

#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "raddle/Core/Analysis/Choices.h"

#include <numbers>

using namespace mlir;
using namespace mlir::raddle;
using vector::CombiningKind;

namespace {
class AttentionTiler : public ProductTiler {
public:
  explicit AttentionTiler(TileEmitter &emitter)
      : ProductTiler(emitter), attention(*products.attention),
        scoring(products.list[0]), weighting(products.list[1]) {}

private:
  enum Accumulator { Weighted, RowMax, RowSum };

  SmallVector<unsigned> getAccumulatorAxes() const override {
    return {kResultAxes, bitOf(Row), bitOf(Row)};
  }
  Tiles place(const Poly &number, ArrayRef<Poly> counts) override;
  Accumulators accumulate(Tiles tiles, const Part &part) override;
  Accumulators getNeutralAccumulators() override;
  Accumulators merge(const Accumulators &earlier,
                     const Accumulators &later) override;
  SmallVector<Value> conclude(const Accumulators &accs) override;

  Steps findVisibleSteps(const Poly &rowTile);
  Value emitLogits(Value scores, const Poly &keyTile);
  Accumulators step(const Tiles &tiles, const OperandTile &queries,
                    const Accumulators &accs);

  template <typename OpTy, typename... Values>
  Value apply(Values... values) {
    Value operands[] = {values...};
    broadcastTogether(b, operands);
    return OpTy::create(b, ValueRange(operands));
  }
  Value getReal(double value) {
    return arith::ConstantOp::create(
        b, b.getF32FloatAttr(static_cast<float>(value)));
  }
  Value convert(Value value, Type type);
  Value getGreater(Value lhs, Value rhs) {
    return vector::makeArithReduction(b, b.getLoc(), attention.maximumKind, lhs,
                                      rhs);
  }
  Value getBase(Value rowMax);
  Value getPower(Value logits, Value base);
  Value getShrinkage(Value rowMax);

  const Attention &attention;
  /// Queries by keys, and weights by values.
  const Product &scoring, &weighting;
};
} // namespace

Value AttentionTiler::convert(Value value, Type type) {
  Type from = getElementTypeOrSelf(value);
  if (from == type)
    return value;
  Type to = type;
  if (auto tile = dyn_cast<VectorType>(value.getType()))
    to = tile.clone(type);
  if (from.getIntOrFloatBitWidth() < type.getIntOrFloatBitWidth())
    return arith::ExtFOp::create(b, to, value);
  return arith::TruncFOp::create(b, to, value);
}

/// While a row has seen only -inf, its powers are zero, and not yet NaN.
Value AttentionTiler::getBase(Value rowMax) {
  Value sides[] = {rowMax, getReal(-HUGE_VAL)};
  broadcastTogether(b, sides);
  Value isUnseen =
      arith::CmpFOp::create(b, arith::CmpFPredicate::OEQ, sides[0], sides[1]);
  return apply<arith::SelectOp>(isUnseen, getReal(0), rowMax);
}

/// The difference comes first: one FMA would lose it among large logits.
Value AttentionTiler::getPower(Value logits, Value base) {
  Value exponent =
      apply<arith::MulFOp>(apply<arith::SubFOp>(logits, base),
                           getReal(attention.scale * std::numbers::log2e));
  return math::Exp2Op::create(b, exponent, arith::FastMathFlags::afn);
}

/// Later rows come first, since under a causal mask they take longest.
ProductTiler::Tiles AttentionTiler::place(const Poly &number,
                                          ArrayRef<Poly> counts) {
  Index at = formula.space.delinearize(number, counts.drop_back());
  Poly row = counts[Row] - 1 - at[Row];
  return {at[Batch],
          row.asConstant() ? row : emitter.addLeaf(emitter.emit(row))};
}

/// Leaves out the tiles of keys that a bound hides from all of the rows.
ProductTiler::Steps AttentionTiler::findVisibleSteps(const Poly &rowTile) {
  IndexSpace &space = formula.space;
  AtomId row = *formula.domain->getPosition(Row).asAtom();
  AtomId key = *formula.domain->getPosition(K).asAtom();
  int64_t rows = getSize(Row);
  Poly inTile = space.addLeaf({0, rows - 1});
  Value first;
  Value end;
  for (const auto &[terms, constant] : attention.visible.getLimits()) {
    Poly limit =
        space.substitute(terms + constant, {{row, rowTile * rows + inTile}});
    auto at = [&](int64_t rowInTile, int64_t keyAt) {
      return space.substitute(limit,
                              {{*inTile.asAtom(), rowInTile}, {key, keyAt}});
    };
    int64_t perRow = (at(1, 0) - at(0, 0)).getConstant();
    int64_t perKey = (at(0, 1) - at(0, 0)).getConstant();
    if (std::abs(perKey) != 1 ||
        limit != at(0, 0) + perRow * inTile + perKey * Poly::of(key))
      continue;
    Poly slack = at(perRow > 0 ? rows - 1 : 0, 0);
    Value &edge = perKey > 0 ? first : end;
    Value own =
        emitter.emit(perKey > 0 ? space.floorDiv(slack * -1, getSize(K))
                                : emitter.divideCeil(slack + 1, getSize(K)));
    if (!edge)
      edge = emitter.emit(perKey > 0 ? 0 : countTiles(K));
    edge = perKey > 0 ? apply<arith::MaxSIOp>(own, edge)
                      : apply<arith::MinSIOp>(own, edge);
  }
  if (!first && !end)
    return {0, countTiles(K)};
  Poly start = first ? emitter.addLeaf(first) : 0;
  Value count = apply<arith::SubIOp>(end ? end : emitter.emit(countTiles(K)),
                                     emitter.emit(start));
  return {start,
          emitter.addLeaf(apply<arith::MaxSIOp>(count, emitter.emit(Poly(0))))};
}

Value AttentionTiler::emitLogits(Value scores, const Poly &keyTile) {
  Window keys = Window::ofTile(keyTile, getSize(K), 1, getExtent(K));
  emitter.setWindow(K, keys);
  emitter.define(attention.scores, scores);
  Value logits = convert(emitter.emit(attention.unscaled), b.getF32Type());
  if (attention.mask.isAlways() && !keys.limit)
    return logits;
  return apply<arith::SelectOp>(
      emitter.emitMask({attention.mask, {}}, bitOf(K)), logits,
      getReal(-HUGE_VAL));
}

ProductTiler::Accumulators AttentionTiler::step(const Tiles &tiles,
                                                const OperandTile &queries,
                                                const Accumulators &accs) {
  OperandTile keys = stage(describe(scoring.rhs), tiles);
  OperandTile values = stage(describe(weighting.rhs), tiles);
  emitter.setWindow(K, {0, getSize(K), 1});
  Value logits = emitLogits(
      wait(multiply(scoring, queries, keys, getInit(scoring))), tiles[K]);

  Value rowMax =
      getGreater(emitter.foldRows(logits, attention.maximumKind), accs[RowMax]);
  Value base = getBase(rowMax);
  Value powers = getPower(logits, base);
  Value shrink = getPower(accs[RowMax], base);
  Value rowSum = add(emitter.foldRows(powers, CombiningKind::ADD),
                     apply<arith::MulFOp>(accs[RowSum], shrink));
  OperandTile weights{convert(powers, weighting.lhs.node->type)};
  if (countBuffers(weighting.lhs) != 0)
    weights = stage(weighting.lhs, weights.tile, /*inner=*/1);
  Value shrunk = apply<arith::MulFOp>(accs[Weighted], shrink);
  return {wait(multiply(weighting, weights, values, shrunk)), rowMax, rowSum};
}

ProductTiler::Accumulators AttentionTiler::getNeutralAccumulators() {
  return {getZeros(kResultAxes),
          emitter.broadcast(getReal(-HUGE_VAL), bitOf(Row)),
          getZeros(bitOf(Row))};
}

ProductTiler::Accumulators AttentionTiler::accumulate(Tiles tiles,
                                                      const Part &part) {
  Steps steps = takePart(findVisibleSteps(tiles[Row]), part);
  OperandTile queries = stage(describe(scoring.lhs), tiles);
  return emitter.emitLoop(steps.count, getNeutralAccumulators(),
                          [&](const Poly &number, const Accumulators &carried) {
                            tiles[K] = steps.first + number;
                            return step(tiles, queries, carried);
                          });
}

ProductTiler::Accumulators AttentionTiler::merge(const Accumulators &earlier,
                                                 const Accumulators &later) {
  Value rowMax = getGreater(earlier[RowMax], later[RowMax]);
  Value base = getBase(rowMax);
  Value first = getPower(earlier[RowMax], base);
  Value second = getPower(later[RowMax], base);
  auto join = [&](Accumulator acc) {
    Value scaled = apply<arith::MulFOp>(earlier[acc], first);
    return add(scaled, apply<arith::MulFOp>(later[acc], second));
  };
  return {join(Weighted), rowMax, join(RowSum)};
}

/// What the program's powers are, over those of the walk. It is NaN for a row
/// that sees no key, unless the maximum starts above -inf.
Value AttentionTiler::getShrinkage(Value rowMax) {
  if (!attention.floor)
    return apply<arith::AddFOp>(apply<arith::SubFOp>(rowMax, rowMax),
                                getReal(1));
  rowMax = apply<arith::MulFOp>(rowMax, getReal(attention.scale));
  rowMax.getDefiningOp()->setAttr(kExactAttr, b.getUnitAttr());
  Value floor = convert(emitter.emit(attention.floor), b.getF32Type());
  Value sides[] = {floor, rowMax};
  broadcastTogether(b, sides);
  return apply<math::ExpOp>(
      apply<arith::SubFOp>(rowMax, getGreater(sides[0], sides[1])));
}

SmallVector<Value> AttentionTiler::conclude(const Accumulators &accs) {
  Value shrinkage = getShrinkage(accs[RowMax]);
  emitter.define(attention.sum, apply<arith::MulFOp>(accs[RowSum], shrinkage));
  Value scale = convert(emitter.emit(attention.normalizer), b.getF32Type());
  scale = attention.divides ? apply<arith::DivFOp>(shrinkage, scale)
                            : apply<arith::MulFOp>(shrinkage, scale);
  // With no keys nothing is divided, and the sum of no products is zero.
  Mask anyKeys;
  anyKeys.bounds.requireNonNegative(getExtent(K) - 1, formula.space);
  if (!anyKeys.isAlways())
    scale =
        apply<arith::SelectOp>(emitter.emitMask(anyKeys, 0), scale, getReal(0));
  return {apply<arith::MulFOp>(accs[Weighted], scale)};
}

void raddle::tileAttention(TileEmitter &emitter) {
  AttentionTiler(emitter).run();
}
