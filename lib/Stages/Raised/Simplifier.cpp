#include "Simplifier.h"

using namespace mlir;
using namespace mlir::raddle;

const Term *Simplifier::simplify(const Term *term, ArrayRef<Poly> limits) {
  if (term->leaves.empty() && term->operands.empty())
    return term;
  Prover::Scope scope(prover, limits);
  auto &known = memo[Index(prover.getFacts())];
  if (const Term *found = known.lookup(term))
    return found;
  if (terms.isExhausted())
    return terms.make({.type = term->type});

  const Term *result = nullptr;
  if (term->kind == Term::Choice) {
    result = simplifyChoice(term);
  } else if (term->kind == Term::Fold) {
    result = simplifyFold(*term);
  } else {
    Term copy = *term;
    for (Poly &position : copy.index)
      position = prover.simplify(position);
    // An update in place is known by its coordinates.
    if (term->kind == Term::Carried)
      for (auto [position, own] :
           llvm::zip(copy.index, terms.getCoordinates(copy.index.size())))
        if (prover.provesEqual(position, own))
          position = own;
    for (const Term *&operand : copy.operands)
      operand = simplify(operand);
    result = terms.make(std::move(copy));
    if (result->kind == Term::Carried && replaceCarried)
      result = replaceCarried(result);
  }
  return known[term] = result;
}

const Term *Simplifier::simplifyChoice(const Term *choice) {
  std::optional<Index> limits = prover.simplifyLimits(choice->limits);
  if (!limits)
    return simplify(choice->operands[1]);
  const Term *then = simplify(choice->operands[0], *limits);
  if (limits->empty())
    return then;

  // One side may be the other's special case: the empty tile of a pad, or the
  // last trip of a loop that was peeled.
  if (areSame(simplify(choice->operands[1], *limits), then))
    return simplify(choice->operands[1]);
  if (limits->size() != 1)
    return terms.choose(*limits, then, simplify(choice->operands[1]));
  Poly opposite = -1 - limits->front();
  const Term *otherwise = simplify(choice->operands[1], opposite);
  if (areSame(Simplifier(terms).simplify(then, opposite), otherwise))
    return then;
  return terms.choose(*limits, then, otherwise);
}

std::optional<Span> raddle::takeSpan(Prover &prover, Index &limits,
                                     const Poly &variable,
                                     std::optional<Span> span) {
  Index firsts, ends;
  if (span) {
    firsts.push_back(span->first);
    ends.push_back(span->end);
  }
  llvm::erase_if(limits, [&](const Poly &limit) {
    int64_t scale = getCoefficient(limit, variable).asConstant().value_or(0);
    Poly rest = limit - variable * scale;
    if (scale == 0 || prover.space.getTags(rest) != 0)
      return false;
    Poly steps = prover.space.floorDiv(rest, std::abs(scale));
    if (scale > 0)
      firsts.push_back(steps * -1);
    else
      ends.push_back(steps + 1);
    return true;
  });
  if (firsts.empty() || ends.empty())
    return std::nullopt;
  return Span{prover.getExtreme(firsts, /*isMinimum=*/false),
              prover.getExtreme(ends, /*isMinimum=*/true)};
}
