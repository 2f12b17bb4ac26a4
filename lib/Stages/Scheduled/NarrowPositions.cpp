#include "NarrowPositions.h"

#include "raddle/Core/Formula/DeviceOps.h"
#include "raddle/Core/Formula/Products.h"
#include "raddle/Core/Index/PolyEmitter.h"

using namespace mlir;
using namespace mlir::raddle;

/// The margin is for a last tile's overhang, for repacked rows, and for
/// constants that move into an address's immediate.
constexpr int64_t kMax32BitElements = (int64_t{1} << 31) - (1 << 26);
/// Stands for any magnitude that does not fit, and keeps products in 64 bits.
constexpr int64_t kTooLarge = int64_t{1} << 31;

NarrowPositions::NarrowPositions(func::FuncOp kernel, Formula &formula)
    : formula(formula) {
  // Scores have no position in memory, only an index in each dimension.
  auto requireTensorFits = [&](Value tensor) {
    Index shape = formula.sizes.getShape(tensor);
    if (!formula.products || !formula.products->attention ||
        isa<BlockArgument>(tensor))
      shape = {product(shape)};
    for (const Poly &size : shape)
      requireFits(size);
  };
  for (Operation &op : kernel.front()) {
    if (!isDeviceOp(&op))
      continue;
    SetVector<Value> values = getUsedValues(&op);
    values.insert_range(op.getResults());
    for (Value value : values)
      if (isa<RankedTensorType>(value.getType()))
        requireTensorFits(value);
  }
  for (Axis axis : formula.domain->getAxes())
    requireFits(formula.domain->getExtent(axis));

  auto visit = [&](const Poly &position, const Mask &mask) {
    requireQuotientsFit(position);
    for (const auto &[terms, constant] : mask.bounds.getLimits())
      requireQuotientsFit(terms);
  };
  for (const Node *node : formula.getNodes())
    visit(node->position, node->mask);
  for (const Store &store : formula.stores) {
    visit(store.position, store.mask);
    if (formula.products && formula.products->attention)
      requireTensorFits(store.dest);
  }
}

void NarrowPositions::requireFits(const Poly &size) {
  condition.requireNonNegative(kMax32BitElements - size, formula.space);
}

void NarrowPositions::requireQuotientsFit(const Poly &position) {
  for (const Poly::Term &term : position.getTerms())
    for (AtomId id : term.factors)
      if (formula.space.getAtom(id).isQuotient)
        bound(id);
}

Poly NarrowPositions::bound(const Poly &position) {
  auto magnitude = [](int64_t number) {
    return std::abs(std::clamp(number, -kTooLarge, kTooLarge));
  };
  Poly sum = magnitude(position.getConstant());
  for (const Poly::Term &term : position.getTerms()) {
    Poly part = magnitude(term.coefficient);
    for (AtomId id : term.factors) {
      part = part * bound(id);
      if (std::optional<int64_t> known = part.asConstant())
        part = magnitude(*known);
    }
    sum = sum + part;
  }
  return sum;
}

Poly NarrowPositions::bound(AtomId id) {
  if (auto known = bounds.find(id); known != bounds.end())
    return known->second;
  // A leaf that is only bounded through itself is not bounded.
  bounds[id] = kTooLarge;
  const IndexSpace::Atom &atom = formula.space.getAtom(id);
  if (!atom.isQuotient)
    return bounds[id] = boundLeaf(id);

  Poly numerator = bound(atom.numerator);
  requireFits(numerator);
  requireFits(bound(atom.denominator));
  if (!atom.denominator.asConstant()) {
    // The host must not divide by the size of an empty tensor.
    Poly denominator = addHostLeaf([this, &atom](ImplicitLocOpBuilder &b) {
      PolyEmitter emitter(b, formula.space, b.getIndexType(),
                          [&](AtomId leaf) { return emitLeaf(b, leaf); });
      return arith::MaxSIOp::create(b, emitter.emit(atom.denominator),
                                    emitter.emit(Poly(1)));
    });
    return bounds[id] = formula.space.floorDiv(numerator, denominator) + 1;
  }
  return bounds[id] = formula.space.floorDiv(numerator, atom.denominator) + 1;
}

Poly NarrowPositions::boundLeaf(AtomId leaf) {
  for (Axis axis : formula.domain->getAxes())
    if (formula.domain->getPosition(axis).asAtom() == leaf)
      return formula.domain->getExtent(axis);
  if (formula.dataLeaves.contains(leaf)) {
    auto limit = formula.dataLimits.find(leaf);
    if (limit == formula.dataLimits.end())
      return kTooLarge;
    return bound(limit->second.first) + limit->second.second;
  }
  if (formula.space.getAtom(leaf).range.low >= 0)
    return Poly::of(leaf);
  return addHostLeaf([this, leaf](ImplicitLocOpBuilder &b) {
    Value value = formula.sizes.emitLeaf(b, leaf);
    Value negated =
        arith::SubIOp::create(b, arith::ConstantIndexOp::create(b, 0), value);
    return arith::MinUIOp::create(b, arith::MinUIOp::create(b, value, negated),
                                  arith::ConstantIndexOp::create(b, kTooLarge));
  });
}

Poly NarrowPositions::addHostLeaf(
    std::function<Value(ImplicitLocOpBuilder &)> emit) {
  Poly leaf = formula.space.addLeaf(Interval::nonNegative());
  hostLeaves[*leaf.asAtom()] = std::move(emit);
  return leaf;
}

Value NarrowPositions::emitLeaf(ImplicitLocOpBuilder &b, AtomId leaf) const {
  auto own = hostLeaves.find(leaf);
  return own == hostLeaves.end() ? formula.sizes.emitLeaf(b, leaf)
                                 : own->second(b);
}
