#include "VisibleKeys.h"

using namespace mlir;
using namespace mlir::raddle;
using arith::CmpIPredicate;

/// A slack that no key uses up, and that a grain cannot overflow.
constexpr int64_t kEndless = int64_t{1} << 40;
constexpr int64_t kMaxGrain = 1 << 20;

/// The quotient of the key by a size, if the position has one.
static std::optional<AtomId> findQuotient(const Poly &position, const Poly &key,
                                          const IndexSpace &space) {
  for (const Poly::Term &term : position.getTerms())
    for (AtomId factor : term.factors)
      if (const IndexSpace::Atom &atom = space.getAtom(factor);
          atom.isQuotient && atom.numerator == key &&
          space.getTags(atom.denominator) == 0)
        return factor;
  return std::nullopt;
}

std::optional<VisibleKeys::Solved> VisibleKeys::solve(const KeyLimit &limit) {
  const Poly &key = domain.getPosition(K);
  Poly rest = space.substitute(limit.positions, {{*key.asAtom(), 0}});
  Poly own = limit.positions - rest;
  if (own == 0)
    return Solved{0, 1, rest};
  bool repeats = period != domain.getExtent(K);
  std::optional<AtomId> quotient = findQuotient(own, key, space);
  for (int64_t sign : {1, -1}) {
    if (own * sign == (repeats ? space.mod(key, period) : key))
      return Solved{sign, 1, rest};
    if (!repeats && quotient && own * sign == Poly::of(*quotient))
      if (Poly grain = space.getAtom(*quotient).denominator;
          space.getRange(grain).high <= kMaxGrain)
        return Solved{sign, grain, rest};
  }
  return std::nullopt;
}

/// Over the tile's rows and all keys. Each term takes its own worse end, which
/// is exact unless a quotient changes within the tile.
std::optional<Poly> VisibleKeys::bound(const Poly &position, bool isUpper) {
  auto varies = [&](const Poly &poly) {
    return space.getTags(poly) & (bitOf(Row) | bitOf(K));
  };
  auto boundAtom = [&](AtomId id, bool isHigh) -> std::optional<Poly> {
    const Window &rows = emitter.getWindow(Row);
    if (id == domain.getPosition(Row).asAtom())
      return rows.origin + (isHigh ? rows.size - 1 : 0);
    if (id == domain.getPosition(K).asAtom())
      return isHigh ? domain.getExtent(K) : 0;
    IndexSpace::Atom atom = space.getAtom(id);
    if (!atom.isQuotient || varies(atom.denominator))
      return std::nullopt;
    std::optional<Poly> numerator = bound(atom.numerator, isHigh);
    return numerator ? space.floorDiv(*numerator, atom.denominator) : numerator;
  };
  Poly sum = position.getConstant();
  for (const Poly::Term &term : position.getTerms()) {
    Poly part = term.coefficient;
    for (AtomId id : term.factors) {
      std::optional<Poly> factor = Poly::of(id);
      if (term.factors.size() > 1 && space.getAtom(id).range.low < 0)
        return std::nullopt;
      if (varies(*factor))
        factor = boundAtom(id, isUpper == (term.coefficient > 0));
      if (!factor)
        return std::nullopt;
      part = part * *factor;
    }
    sum = sum + part;
  }
  return sum;
}

/// Data is a tile, even where it has one element.
static Value toScalar(ImplicitLocOpBuilder &b, Value value) {
  auto tile = dyn_cast<VectorType>(value.getType());
  if (!tile || tile.getNumElements() != 1)
    return value;
  return vector::ExtractOp::create(b, value, ArrayRef<int64_t>{0, 0});
}

static Value widen(ImplicitLocOpBuilder &b, Value value) {
  Type type = b.getI64Type();
  if (auto tile = dyn_cast<VectorType>(value.getType()))
    type = tile.clone(type);
  if (getElementTypeOrSelf(value).isIndex())
    return arith::IndexCastOp::create(b, type, value);
  return value.getType() == type ? value
                                 : arith::ExtSIOp::create(b, type, value);
}

Value VisibleKeys::emitWide(const Poly &position) {
  return widen(b, toScalar(b, emitter.emit(position)));
}

Value VisibleKeys::emitSlack(const KeyLimit &limit, const Poly &rest,
                             bool isMost) {
  auto constant = [&](int64_t value) -> Value {
    return arith::ConstantIntOp::create(b, value, 64);
  };
  bool isByRow = llvm::any_of(limit.data, [](const auto &term) {
    return term.first->axes & bitOf(Row);
  });
  std::optional<Poly> positions = isByRow ? rest : bound(rest, isMost);
  if (!positions)
    return nullptr;
  Value slack = emitWide(*positions);
  SmallVector<Value> premises;
  auto require = [&](CmpIPredicate predicate, Value value, int64_t other) {
    Value sides[] = {value, constant(other)};
    broadcastTogether(b, sides);
    premises.push_back(arith::CmpIOp::create(b, predicate, sides[0], sides[1]));
  };
  for (const Poly &position : limit.narrow) {
    std::optional<Poly> most = bound(position, /*isUpper=*/true);
    if (!most)
      return nullptr;
    require(CmpIPredicate::ule, emitWide(*most), KeyLimit::kMaxTerm);
  }
  for (auto [node, sign] : limit.data) {
    Value value = widen(b, toScalar(b, emitter.emit(node)));
    require(CmpIPredicate::sle, value, KeyLimit::kMaxTerm);
    require(CmpIPredicate::sge, value,
            limit.isUnsigned ? 0 : -KeyLimit::kMaxTerm);
    if (sign != 0)
      slack = sign > 0 ? emitter.apply<arith::AddIOp>(slack, value)
                       : emitter.apply<arith::SubIOp>(slack, value);
  }
  Value unknown = constant(isMost ? kEndless : -kEndless);
  for (Value premise : premises)
    slack = emitter.apply<arith::SelectOp>(premise, slack, unknown);
  if (!isByRow)
    return slack;
  slack = emitter.apply<arith::SelectOp>(
      emitter.broadcast(emitter.emitMask({}, bitOf(Row)), bitOf(Row)), slack,
      constant(isMost ? -kEndless : kEndless));
  // Each warp takes all rows, and so needs no shared memory.
  int64_t rows = emitter.getWindow(Row).size;
  slack = emitter.anchor(
      slack, Coalescing{Row, std::max<int64_t>((rows & -rows) / kWarpSize, 1)});
  return toScalar(b, ReduceOp::create(b, slack, ArrayRef<int64_t>{0},
                                      isMost ? vector::CombiningKind::MAXSI
                                             : vector::CombiningKind::MINSI)
                         .getResult(0));
}

std::optional<VisibleKeys::Range>
VisibleKeys::findRange(ArrayRef<KeyLimit> limits, bool isForAny) {
  Value zero = emitWide(0);
  Value end = emitWide(period);
  Value from = zero;
  Value to = end;
  bool isKnown = false;
  for (const KeyLimit &limit : limits) {
    std::optional<Solved> solved = solve(limit);
    Value slack = solved ? emitSlack(limit, solved->rest, isForAny) : nullptr;
    if (!slack && !isForAny)
      return std::nullopt;
    if (!slack)
      continue;
    isKnown = true;
    Value edge = solved->sign > 0
                     ? emitter.apply<arith::SubIOp>(zero, slack)
                     : emitter.apply<arith::AddIOp>(slack, emitWide(1));
    edge = b.createOrFold<arith::MulIOp>(edge, emitWide(solved->grain));
    if (solved->sign == 0)
      edge = arith::SelectOp::create(
          b, arith::CmpIOp::create(b, CmpIPredicate::sge, slack, zero), end,
          zero);
    if (solved->sign > 0)
      from = arith::MaxSIOp::create(b, from, edge);
    else
      to = arith::MinSIOp::create(b, to, edge);
  }
  if (!isKnown)
    return std::nullopt;
  auto toIndex = [&](Value value) {
    return b.createOrFold<arith::IndexCastOp>(b.getIndexType(), value);
  };
  return Range{
      toIndex(from == zero ? from : arith::MinSIOp::create(b, from, end)),
      toIndex(arith::MaxSIOp::create(b, to, zero))};
}

std::optional<VisibleKeys::Range>
VisibleKeys::findVisited(const Attention &attention) {
  std::optional<Range> seen = findRange(attention.visible, /*isForAny=*/true);
  if (!seen || !attention.hasFiniteFill)
    return seen;
  std::optional<Range> common =
      findRange(attention.visible, /*isForAny=*/false);
  if (!common)
    return std::nullopt;
  Value seesKey =
      arith::CmpIOp::create(b, CmpIPredicate::slt, common->from, common->to);
  auto orElse = [&](Value edge, const Poly &end) -> Value {
    return arith::MaxSIOp::create(
        b, arith::SelectOp::create(b, seesKey, edge, emitter.emit(end)),
        emitter.emit(Poly(0)));
  };
  return Range{orElse(seen->from, 0), orElse(seen->to, period)};
}

VisibleKeys::VisibleKeys(TileEmitter &emitter, const Attention &attention,
                         int64_t size)
    : emitter(emitter), b(emitter.b), space(emitter.formula.space),
      domain(*emitter.formula.domain), size(size), period(domain.getExtent(K)) {
  const Poly &key = domain.getPosition(K);
  for (const KeyLimit &limit : attention.visible)
    if (std::optional<AtomId> group =
            findQuotient(limit.positions, key, space)) {
      Poly length = space.getAtom(*group).denominator;
      Poly whole = std::exchange(period, length);
      if (space.mod(domain.getExtent(K), length) != 0 || !solve(limit))
        period = whole;
    }

  stepsPerPeriod = emitter.divideCeil(period, size);
  if (std::optional<Range> seen = findVisited(attention)) {
    if (!isZeroInteger(seen->from))
      first = space.floorDiv(emitter.addLeaf(seen->from), size);
    Value count = emitter.emit(
        emitter.divideCeil(emitter.addLeaf(seen->to), size) - first);
    stepsPerPeriod = emitter.addLeaf(
        arith::MaxSIOp::create(b, count, emitter.emit(Poly(0))));
  }
  steps = stepsPerPeriod;
  if (period != domain.getExtent(K))
    steps = steps * space.floorDiv(domain.getExtent(K), period);
  for (const KeyMask &mask : attention.masks)
    insides.push_back(mask.isComplete ? findRange(mask.limits, false)
                                      : std::nullopt);
}

VisibleKeys::Step VisibleKeys::locate(const Poly &number) {
  Poly group = 0;
  if (period != domain.getExtent(K)) {
    // A pipeline locates steps ahead, also of a walk that has none.
    Value divisor = arith::MaxSIOp::create(b, emitter.emit(stepsPerPeriod),
                                           emitter.emit(Poly(1)));
    group = space.floorDiv(number, emitter.addLeaf(divisor));
  }
  Poly start = (first + number - group * stepsPerPeriod) * size;
  if (group != 0)
    start = emitter.addLeaf(emitter.emit(space.floorDiv(start, size))) * size;
  auto isAtMost = [&](Value lesser, Value greater) -> Value {
    return arith::CmpIOp::create(b, CmpIPredicate::sle, lesser, greater);
  };
  Step step{{group * period + start, size, 1}, nullptr, {}};
  if (!period.isMultipleOf(size)) {
    step.window.limit = (group + 1) * period;
    step.isWhole = isAtMost(emitter.emit(start + size), emitter.emit(period));
  }
  for (const std::optional<Range> &inside : insides)
    step.isInside.push_back(
        inside ? arith::AndIOp::create(
                     b, isAtMost(inside->from, emitter.emit(start)),
                     isAtMost(emitter.emit(start + size), inside->to))
               : Value());
  return step;
}
