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

constexpr unsigned kScoreAxes = bitOf(Row) | bitOf(Depth);

namespace {
class AttentionTiler : public ProductTiler {
public:
  explicit AttentionTiler(TileEmitter &emitter)
      : ProductTiler(emitter), attention(*products.attention) {}

private:
  enum Sum { Weighted, Top, Total };

  SmallVector<unsigned> getSumAxes() const override {
    return {kResultAxes, bitOf(Row), bitOf(Row)};
  }
  Tiles place(const Poly &number, ArrayRef<Poly> counts) override;
  Sums accumulate(Tiles tiles, const Part &part) override;
  Sums getNeutralSums() override;
  Sums merge(const Sums &earlier, const Sums &later) override;
  Value conclude(const Sums &sums) override;

  Steps findVisibleSteps(const Poly &rowTile);
  Value emitLogits(Value scores, const Poly &keyTile);
  Sums step(const Tiles &tiles, Operand queries, const Sums &sums);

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
  Value foldRows(Value tile, CombiningKind kind);
  Value getBase(Value top);
  Value getPower(Value logits, Value base);
  Value getShrinkage(Value top);

  const Attention &attention;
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

Value AttentionTiler::foldRows(Value tile, CombiningKind kind) {
  Type f32 = b.getF32Type();
  Attribute identity = getIdentity(kind, f32);
  Value start = arith::ConstantOp::create(
      b, DenseElementsAttr::get(VectorType::get(getSize(Row), f32), identity));
  Value folded = vector::MultiDimReductionOp::create(
      b, tile, start, ArrayRef{false, true}, kind);
  return vector::ShapeCastOp::create(b, emitter.getTileType(bitOf(Row), f32),
                                     folded);
}

/// While a row has seen only -inf, its powers are zero, and not yet NaN.
Value AttentionTiler::getBase(Value top) {
  Value sides[] = {top, getReal(-HUGE_VAL)};
  broadcastTogether(b, sides);
  Value isUnseen =
      arith::CmpFOp::create(b, arith::CmpFPredicate::OEQ, sides[0], sides[1]);
  return apply<arith::SelectOp>(isUnseen, getReal(0), top);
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
  AtomId key = *formula.domain->getPosition(Depth).asAtom();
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
    Value own = emitter.emit(
        perKey > 0 ? space.floorDiv(slack * -1, getSize(Depth))
                   : emitter.divideCeil(slack + 1, getSize(Depth)));
    if (!edge)
      edge = emitter.emit(perKey > 0 ? 0 : countTiles(Depth));
    edge = perKey > 0 ? apply<arith::MaxSIOp>(own, edge)
                      : apply<arith::MinSIOp>(own, edge);
  }
  if (!first && !end)
    return {0, countTiles(Depth)};
  Poly start = first ? emitter.addLeaf(first) : 0;
  Value count = apply<arith::SubIOp>(
      end ? end : emitter.emit(countTiles(Depth)), emitter.emit(start));
  return {start,
          emitter.addLeaf(apply<arith::MaxSIOp>(count, emitter.emit(Poly(0))))};
}

Value AttentionTiler::emitLogits(Value scores, const Poly &keyTile) {
  Window keys = Window::ofTile(keyTile, getSize(Depth), 1, getExtent(Depth));
  emitter.setWindow(Depth, keys);
  emitter.define(attention.scores, scores);
  Value logits = convert(emitter.emit(attention.unscaled), b.getF32Type());
  if (attention.mask.isAlways() && !keys.limit)
    return logits;
  return apply<arith::SelectOp>(
      emitter.emitMask({attention.mask, {}}, bitOf(Depth)), logits,
      getReal(-HUGE_VAL));
}

ProductTiler::Sums AttentionTiler::step(const Tiles &tiles, Operand queries,
                                        const Sums &sums) {
  Operand keys = stage(describe(products.factors[1]), tiles);
  Operand values = stage(describe(products.factors[3]), tiles);
  emitter.setWindow(Depth, {0, getSize(Depth), 1});
  Value start = emitter.broadcast(emitter.emit(attention.scores->operands[2]),
                                  kScoreAxes);
  Value logits =
      emitLogits(settle(multiply(queries, keys, start)), tiles[Depth]);

  Value top = getGreater(foldRows(logits, attention.maximumKind), sums[Top]);
  Value base = getBase(top);
  Value powers = getPower(logits, base);
  Value shrink = getPower(sums[Top], base);
  Value total = add(foldRows(powers, CombiningKind::ADD),
                    apply<arith::MulFOp>(sums[Total], shrink));
  Operand weights{convert(powers, products.factors[2].node->type)};
  if (schedule.getRoute() == Route::FMA)
    weights = stage(weights.tile);
  Value shrunk = apply<arith::MulFOp>(sums[Weighted], shrink);
  return {settle(multiply(weights, values, shrunk)), top, total};
}

ProductTiler::Sums AttentionTiler::getNeutralSums() {
  return {getZeros(kResultAxes),
          emitter.broadcast(getReal(-HUGE_VAL), bitOf(Row)),
          getZeros(bitOf(Row))};
}

ProductTiler::Sums AttentionTiler::accumulate(Tiles tiles, const Part &part) {
  Steps steps = takePart(findVisibleSteps(tiles[Row]), part);
  Operand queries = stage(describe(products.factors[0]), tiles);
  Sums sums = emitter.emitLoop(steps.count, getNeutralSums(),
                               [&](const Poly &number, const Sums &carried) {
                                 tiles[Depth] = steps.first + number;
                                 return step(tiles, queries, carried);
                               });
  sums[Weighted] = settle(sums[Weighted]);
  return sums;
}

ProductTiler::Sums AttentionTiler::merge(const Sums &earlier,
                                         const Sums &later) {
  Value top = getGreater(earlier[Top], later[Top]);
  Value base = getBase(top);
  Value first = getPower(earlier[Top], base);
  Value second = getPower(later[Top], base);
  auto join = [&](Sum sum) {
    Value scaled = apply<arith::MulFOp>(earlier[sum], first);
    return add(scaled, apply<arith::MulFOp>(later[sum], second));
  };
  return {join(Weighted), top, join(Total)};
}

/// What the program's powers are, over those of the walk. It is NaN for a row
/// that sees no key, unless the maximum starts above -inf.
Value AttentionTiler::getShrinkage(Value top) {
  if (!attention.floor)
    return apply<arith::AddFOp>(apply<arith::SubFOp>(top, top), getReal(1));
  top = apply<arith::MulFOp>(top, getReal(attention.scale));
  top.getDefiningOp()->setAttr(kExactAttr, b.getUnitAttr());
  Value floor = convert(emitter.emit(attention.floor), b.getF32Type());
  Value sides[] = {floor, top};
  broadcastTogether(b, sides);
  return apply<math::ExpOp>(
      apply<arith::SubFOp>(top, getGreater(sides[0], sides[1])));
}

Value AttentionTiler::conclude(const Sums &sums) {
  Value shrinkage = getShrinkage(sums[Top]);
  emitter.define(attention.sum, apply<arith::MulFOp>(sums[Total], shrinkage));
  Value factor = convert(emitter.emit(attention.normalizer), b.getF32Type());
  factor = attention.divides ? apply<arith::DivFOp>(shrinkage, factor)
                             : apply<arith::MulFOp>(shrinkage, factor);
  // With no keys nothing is divided, and the sum of no products is zero.
  Mask anyKeys;
  anyKeys.bounds.requireNonNegative(getExtent(Depth) - 1, formula.space);
  if (!anyKeys.isAlways())
    factor = apply<arith::SelectOp>(emitter.emitMask(anyKeys, 0), factor,
                                    getReal(0));
  return apply<arith::MulFOp>(sums[Weighted], factor);
}

void raddle::tileAttention(TileEmitter &emitter) {
  AttentionTiler(emitter).run();
}
