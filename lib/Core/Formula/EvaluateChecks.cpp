// Gathers and integer divisions in a body, with the checks that they carry. A
// lane that fails one is reported, and then reads nothing, or the first
// element, or divides by 1.

#include "Evaluator.h"

#include "raddle/Core/Builder/Checks.h"

using namespace mlir;
using namespace mlir::raddle;
using Predicate = arith::CmpIPredicate;

const Node *Evaluator::compare(Predicate predicate, const Node *lhs,
                               const Node *rhs) {
  Builder b(lhs->loc.getContext());
  return apply(OperationName(arith::CmpIOp::getOperationName(), b.getContext()),
               b.getDictionaryAttr(b.getNamedAttr(
                   "predicate",
                   arith::CmpIPredicateAttr::get(b.getContext(), predicate))),
               b.getI1Type(), {lhs, rhs}, lhs->loc);
}

const Node *Evaluator::excuseDeadLanes(const Node *holds, const Mask &mask) {
  const Node *live = formula.add({.kind = Node::Live,
                                  .type = holds->type,
                                  .loc = holds->loc,
                                  .mask = mask,
                                  .axes = holds->axes});
  return apply<arith::SelectOp>(
      holds->type,
      {live, holds, constant(IntegerAttr::get(holds->type, 1), holds->loc)});
}

const Node *Evaluator::check(const Node *holds, const Mask &mask, Location loc,
                             StringRef message) {
  return formula.add({.kind = Node::Checked,
                      .type = holds->type,
                      .loc = loc,
                      .operands = {holds, excuseDeadLanes(holds, mask)},
                      .attribute = StringAttr::get(loc.getContext(), message)});
}

/// Fusion may show that an index from a tensor is only a position.
bool Evaluator::isInside(const Poly &position, const Poly &size) {
  Bounds inside;
  inside.requireWithin(position, 0, size, space);
  return inside.isAlways() ||
         llvm::any_of(formula.domain->getAxes(), [&](Axis axis) {
           return position == formula.domain->getPosition(axis) &&
                  size == formula.domain->getExtent(axis);
         });
}

const Node *Evaluator::gather(tensor::ExtractOp op, Iteration &iteration) {
  Demand demand = iteration.demand;
  demand.mayOverlap = true;
  Index index;
  SmallVector<const Node *> checks;
  for (auto [dim, operand, size] :
       llvm::enumerate(op.getIndices(), sizes.getShape(op.getTensor()))) {
    const Node *own = scalar(operand, iteration);
    Poly &position = index.emplace_back(toPosition(own));
    SmallVector<AtomId> data;
    for (const Poly::Term &term : position.getTerms())
      for (AtomId id : term.factors)
        if (formula.dataLeaves.contains(id))
          data.push_back(term.factors.size() == 1 ? id : ~AtomId{});
    if (data.size() == 1 && data.front() != ~AtomId{})
      formula.dataLimits.try_emplace(
          data.front(), space.substitute(position, {{data.front(), 0}}), size);

    if (!llvm::is_contained(getChecks(op), static_cast<int64_t>(dim)) ||
        isInside(position, size))
      continue;
    const Node *limit =
        size.asConstant()
            ? constant(IntegerAttr::get(own->type, *size.asConstant()),
                       own->loc)
            : formula.add({.kind = Node::Position,
                           .type = own->type,
                           .loc = own->loc,
                           .position = size});
    const Node *inside = checks.emplace_back(
        check(compare(Predicate::ult, own, limit), iteration.demand.mask,
              op.getLoc(), describeIndexCheck(static_cast<int64_t>(dim))));
    if (data.size() != 1 || position.asAtom() != data.front()) {
      demand.mask.conditions.push_back(inside);
      continue;
    }
    // Reading the first element instead holds no predicate for each index. An
    // index that is a sum keeps its form, which may show a run of elements.
    position = toPosition(apply<arith::SelectOp>(
        own->type,
        {inside, own, constant(IntegerAttr::get(own->type, 0), own->loc)}));
    formula.dataLimits.try_emplace(*position.asAtom(), 0, size);
    demand.mask.bounds.requireNonNegative(size - 1, space);
  }
  demand.needsFill |= !checks.empty();
  const Node *element = evaluate(op.getTensor(), index, demand);
  // A tensor that is computed from its indices has no load to carry the checks.
  for (const Node *inside : checks)
    if (!llvm::is_contained(formula.collect(Node::Checked, element), inside))
      element = formula.add({.kind = Node::Checked,
                             .type = element->type,
                             .loc = inside->loc,
                             .operands = {element, inside->operands[1]},
                             .attribute = inside->attribute});
  return element;
}

const Node *Evaluator::getSafeDivisor(Operation *division,
                                      ArrayRef<const Node *> operands,
                                      const Mask &mask) {
  const Node *divisor = operands[1];
  Type type = divisor->type;
  Location loc = division->getLoc();
  if (divisor->kind == Node::Constant && getChecks(division).empty())
    return divisor;
  auto differs = [&](const Node *node, const APInt &other) {
    return compare(Predicate::ne, node,
                   constant(IntegerAttr::get(type, other), loc));
  };
  auto orOne = [&](const Node *isSafe) {
    return apply<arith::SelectOp>(
        type, {isSafe, divisor, constant(IntegerAttr::get(type, 1), loc)});
  };

  unsigned bits = type.getIntOrFloatBitWidth();
  for (int64_t which : getChecks(division)) {
    const Node *holds =
        differs(operands[1], which == kZeroDivisor ? APInt::getZero(bits)
                                                   : APInt::getAllOnes(bits));
    if (which == kOverflowingQuotient)
      holds = apply<arith::OrIOp>(
          holds->type,
          {holds, differs(operands[0], APInt::getSignedMinValue(bits))});
    divisor = orOne(check(holds, mask, loc, describeDivisionCheck(which)));
  }
  // Dead lanes hold anything, and must not divide by it.
  return orOne(formula.add({.kind = Node::Live,
                            .type = IntegerType::get(loc.getContext(), 1),
                            .loc = loc,
                            .mask = mask,
                            .axes = operands[0]->axes | operands[1]->axes}));
}
