// How a polynomial of Ranges changes with a loop's counter. This sees through
// minima and maxima, which bound the last tile of every tiled loop.

#include "raddle/Core/Analysis/Ranges.h"

using namespace mlir;
using namespace mlir::raddle;

constexpr unsigned kMaxSplits = 4;

const Ranges::Extreme *Ranges::getExtreme(AtomId leaf) const {
  auto found = definitions.find(leaf);
  return found == definitions.end() ? nullptr : &found->second;
}

void Ranges::forEachLeaf(const Poly &poly,
                         function_ref<void(AtomId)> visit) const {
  for (const Poly::Term &term : poly.getTerms())
    for (AtomId id : term.factors) {
      const IndexSpace::Atom &atom = space.getAtom(id);
      if (!atom.isQuotient)
        visit(id);
      forEachLeaf(atom.numerator, visit);
      forEachLeaf(atom.denominator, visit);
    }
}

bool Ranges::dependsOn(const Poly &poly, AtomId leaf) const {
  bool found = false;
  forEachLeaf(poly, [&](AtomId id) {
    found |= id == leaf;
    if (const Extreme *extreme = getExtreme(id); extreme && id > leaf)
      for (const Poly &candidate : extreme->candidates)
        found = found || dependsOn(candidate, leaf);
  });
  return found;
}

Poly Ranges::substitute(const Poly &poly, AtomId counter, const Poly &value) {
  std::map<AtomId, Poly> leaves = {{counter, value}};
  forEachLeaf(poly, [&](AtomId id) {
    if (leaves.contains(id) || !dependsOn(Poly::of(id), counter))
      return;
    const Extreme &extreme = *getExtreme(id);
    auto beats = [&](const Poly &winner, const Poly &loser) {
      return provesNonNegative((loser - winner) * (extreme.isMinimum ? 1 : -1));
    };
    Index open;
    for (const Poly &candidate : extreme.candidates) {
      Poly own = substitute(candidate, counter, value);
      if (llvm::any_of(open, [&](const Poly &x) { return beats(x, own); }))
        continue;
      llvm::erase_if(open, [&](const Poly &x) { return beats(own, x); });
      open.push_back(own);
    }
    leaves[id] = addExtreme({}, open, extreme.isMinimum);
  });
  return space.substitute(poly, leaves);
}

unsigned Ranges::getTermTrend(Poly::Term term, AtomId counter,
                              unsigned splits) {
  auto varies = [&](AtomId id) { return dependsOn(Poly::of(id), counter); };
  auto *factor = llvm::find_if(term.factors, varies);
  if (factor == term.factors.end())
    return kFlat;
  AtomId id = *factor;
  term.factors.erase(factor);
  const IndexSpace::Atom &atom = space.getAtom(id);
  if (llvm::any_of(term.factors, varies) ||
      dependsOn(atom.denominator, counter))
    return kEither;

  unsigned trend = id == counter ? kRising : kFlat;
  if (atom.isQuotient)
    trend = getTrend(atom.numerator, counter, splits);
  else if (const Extreme *extreme = getExtreme(id))
    for (const Poly &candidate : extreme->candidates)
      trend |= getTrend(candidate, counter, splits);
  Poly scale = term.factors.empty() ? term.coefficient : Poly(term);
  if (trend == kEither || provesNonNegative(scale))
    return trend;
  return provesNonNegative(scale * -1) ? trend ^ kEither : kEither;
}

unsigned Ranges::getTrend(const Poly &poly, AtomId counter, unsigned splits) {
  unsigned trend = kFlat;
  for (const Poly::Term &term : poly.getTerms())
    trend |= getTermTrend(term, counter, splits);
  if (trend != kEither || splits == kMaxSplits)
    return trend;

  // `i + min(4, n - i)` is `min(i + 4, n)`, and neither of those falls.
  for (const Poly::Term &term : llvm::reverse(poly.getTerms())) {
    AtomId id = term.factors.front();
    const Extreme *extreme = getExtreme(id);
    Poly rest = poly - Poly(term);
    if (!extreme || term.factors.size() != 1 || dependsOn(rest, id) ||
        !dependsOn(Poly(term), counter))
      continue;
    trend = kFlat;
    for (const Poly &candidate : extreme->candidates)
      trend |=
          getTrend(rest + candidate * term.coefficient, counter, splits + 1);
    break;
  }
  return trend;
}
