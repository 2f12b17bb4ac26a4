#include "Folds.h"

#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"

using namespace mlir;
using namespace mlir::raddle;

constexpr double kLowest = -std::numeric_limits<double>::infinity();

Value raddle::emitTerms(TileEmitter &emitter, const Node *reduction) {
  constexpr unsigned kAxes = bitOf(Row) | bitOf(Column);
  TypedAttr identity = getIdentity(reduction->combiner, reduction->type);
  const Node *term = reduction->operands[0];
  if (reduction->mask.isAlways())
    return emitter.emitFilled(term, kAxes, Column, identity);
  Value live = emitter.emitMask(reduction->mask, bitOf(Column));
  live = emitter.broadcast(live, kAxes);
  Value terms = emitter.broadcast(emitter.emit(term), kAxes);
  return arith::SelectOp::create(emitter.b, live, terms,
                                 emitter.splat(identity, kAxes));
}

/// Whether it finds the first column that passes some tests, or else -1.
static bool findsFirstColumn(const Formula &formula, const Node *reduction) {
  if (reduction->combiner != vector::CombiningKind::MINUI ||
      !reduction->type.isInteger(64))
    return false;
  const Node *term = reduction->operands[0];
  while (term->applies<arith::SelectOp>() &&
         term->operands[2]->is(IntegerAttr::get(term->type, -1)))
    term = term->operands[1];
  return formula.isColumn(term);
}

Value raddle::foldColumns(TileEmitter &emitter, const Node *reduction,
                          Value tile) {
  // Positions mostly have 32 bits, which halves the work.
  if (findsFirstColumn(emitter.formula, reduction))
    tile = castElements(emitter.b, tile, emitter.b.getIndexType());
  Value total = ReduceOp::create(emitter.b, reduction->loc, tile,
                                 ArrayRef<int64_t>{1}, reduction->combiner)
                    .getResult(0);
  return castElements(emitter.b, total, reduction->type);
}

Value OnlineFolds::getFloat(Type type, double value) {
  return arith::ConstantOp::create(b, b.getFloatAttr(type, value));
}

Value OnlineFolds::isEqual(Value lhs, Value rhs) {
  Value sides[] = {lhs, rhs};
  broadcastTogether(b, sides);
  if (isa<FloatType>(getElementTypeOrSelf(lhs)))
    return arith::CmpFOp::create(b, arith::CmpFPredicate::OEQ, sides[0],
                                 sides[1]);
  return arith::CmpIOp::create(b, arith::CmpIPredicate::eq, sides[0], sides[1]);
}

Value OnlineFolds::select(Value condition, Value ifTrue, Value ifFalse) {
  Value parts[] = {condition, ifTrue, ifFalse};
  broadcastTogether(b, parts);
  return arith::SelectOp::create(b, parts[0], parts[1], parts[2]);
}

Value OnlineFolds::emitExtreme(const Extreme &extreme, ArrayRef<Value> totals) {
  const Fold *fold =
      std::ranges::find(walk, extreme.reduction, &Fold::reduction);
  return emitter.scoped([&] {
    emitter.define(extreme.reduction, totals[fold - walk.begin()]);
    return emitter.emit(extreme.value);
  });
}

Totals OnlineFolds::foldTerms() {
  Totals totals;
  for (const Fold &fold : walk) {
    auto emitOnline = [&] {
      SmallVector<std::pair<const Node *, Value>> known;
      for (const Extreme &key : fold.keys)
        known.emplace_back(key.value, emitExtreme(key, totals));
      // A tile that is -inf throughout adds nothing, rather than NaN.
      if (fold.shift) {
        Type type = fold.reduction->type;
        Value shift = emitExtreme(*fold.shift, totals);
        Value isLowest = isEqual(shift, getFloat(type, kLowest));
        known.emplace_back(fold.shift->value,
                           select(isLowest, getFloat(type, 0), shift));
      }
      for (auto [node, value] : known)
        emitter.define(node, value);
      return emitTerms(emitter, fold.reduction);
    };
    Value terms = fold.isOnline() ? emitter.scoped(emitOnline)
                                  : emitTerms(emitter, fold.reduction);
    totals.push_back(foldColumns(emitter, fold.reduction, terms));
  }
  return totals;
}

Value OnlineFolds::rebase(size_t number, ArrayRef<Value> part,
                          ArrayRef<Value> whole) {
  const Fold &fold = walk[number];
  Type type = fold.reduction->type;
  Value total = part[number];
  for (const Extreme &key : fold.keys) {
    Value own = emitExtreme(key, part);
    Value stands = isEqual(own, emitExtreme(key, whole));
    total = select(stands, total, emitter.emit(fold.otherwise));
  }
  if (!fold.shift)
    return total;
  Value parts[] = {emitExtreme(*fold.shift, part),
                   emitExtreme(*fold.shift, whole), total};
  broadcastTogether(b, parts);
  Value factor =
      math::ExpOp::create(b, arith::SubFOp::create(b, parts[0], parts[1]));
  Value scaled = arith::MulFOp::create(b, parts[2], factor);
  // A part that has added nothing may have no shift to speak of.
  return select(isEqual(total, getFloat(type, 0)), total, scaled);
}

Totals OnlineFolds::foldParts(Totals parts) {
  Totals totals;
  for (auto [number, fold] : llvm::enumerate(walk)) {
    parts[number] = rebase(number, parts, totals);
    totals.push_back(foldColumns(emitter, fold.reduction, parts[number]));
  }
  return totals;
}

Totals OnlineFolds::merge(Totals lhs, Totals rhs) {
  Totals totals;
  for (auto [number, fold] : llvm::enumerate(walk)) {
    lhs[number] = rebase(number, lhs, totals);
    rhs[number] = rebase(number, rhs, totals);
    totals.push_back(vector::makeArithReduction(b, fold.reduction->loc,
                                                fold.reduction->combiner,
                                                lhs[number], rhs[number]));
  }
  return totals;
}

void OnlineFolds::define(Totals totals) {
  for (auto [fold, total] : llvm::zip_equal(walk, totals)) {
    // As written, a row that is -inf throughout sums NaNs.
    if (fold.shift) {
      Type type = fold.reduction->type;
      Mask hasTerms;
      hasTerms.bounds.requireNonNegative(
          emitter.formula.domain->getRootColumns() - 1, emitter.formula.space);
      Value nan = select(emitter.emitMask(hasTerms, 0),
                         getFloat(type, std::nan("")), getFloat(type, 0));
      Value shift = emitter.emit(fold.shift->value);
      total = select(isEqual(shift, getFloat(type, kLowest)), nan, total);
    }
    emitter.define(fold.reduction, total);
  }
}
