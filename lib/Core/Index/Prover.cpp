#include "raddle/Core/Index/Prover.h"

#include "mlir/Analysis/Presburger/Simplex.h"

using namespace mlir;
using namespace mlir::raddle;
using presburger::Fraction;

/// These bound the work for one question.
constexpr int kMaxCases = 256;
constexpr size_t kMaxVariants = 64;

Poly raddle::getCoefficient(const Poly &poly, const Poly &leaf) {
  Poly sum;
  for (Poly::Term term : poly.getTerms()) {
    auto *factor = llvm::find(term.factors, *leaf.asAtom());
    if (factor == term.factors.end())
      continue;
    term.factors.erase(factor);
    sum = sum + (term.factors.empty() ? term.coefficient : Poly(term));
  }
  return sum;
}

//===----------------------------------------------------------------------===//
// Extremes
//===----------------------------------------------------------------------===//

Poly Prover::getExtreme(const Index &candidates, bool isMinimum) {
  int64_t sign = isMinimum ? 1 : -1;
  auto beats = [&](const Poly &winner, const Poly &loser) {
    return space.getRange((loser - winner) * sign).low >= 0;
  };
  Index open;
  for (const Poly &candidate : candidates) {
    if (llvm::any_of(open, [&](const Poly &x) { return beats(x, candidate); }))
      continue;
    llvm::erase_if(open, [&](const Poly &x) { return beats(candidate, x); });
    open.push_back(candidate);
  }
  if (open.size() == 1)
    return open.front();
  llvm::sort(open);

  auto [known, isNew] = extremeAtoms.try_emplace({isMinimum, open});
  if (isNew) {
    auto pick = [&](int64_t a, int64_t b) {
      return isMinimum ? std::min(a, b) : std::max(a, b);
    };
    Interval range = space.getRange(open.front());
    unsigned tags = 0;
    for (const Poly &candidate : open) {
      Interval own = space.getRange(candidate);
      range = {pick(range.low, own.low), pick(range.high, own.high)};
      tags |= space.getTags(candidate);
    }
    known->second = *space.addLeaf(range, tags).asAtom();
    extremes[known->second] = {isMinimum, open};
  }
  return Poly::of(known->second);
}

const Prover::Extreme *Prover::findExtreme(AtomId atom) const {
  auto found = extremes.find(atom);
  return found == extremes.end() ? nullptr : &found->second;
}

Poly Prover::multiply(const Poly &lhs, const Poly &rhs) {
  if (lhs.asConstant() || rhs.asConstant() || !provesAll({lhs, rhs}))
    return lhs * rhs;
  // A factor's constant bound is one of the product too.
  for (const Poly &fact : Index(facts))
    for (const auto &[own, other] : {std::pair(lhs, rhs), std::pair(rhs, lhs)})
      if ((fact + own).asConstant())
        facts.push_back(fact * other);
  facts.push_back(lhs * rhs);
  return lhs * rhs;
}

void Prover::collectAtoms(const Poly &poly, std::set<AtomId> &atoms) const {
  for (const Poly::Term &term : poly.getTerms())
    for (AtomId id : term.factors) {
      if (!atoms.insert(id).second)
        continue;
      collectAtoms(space.getAtom(id).numerator, atoms);
      collectAtoms(space.getAtom(id).denominator, atoms);
      if (const Extreme *extreme = findExtreme(id))
        for (const Poly &candidate : extreme->candidates)
          collectAtoms(candidate, atoms);
    }
}

void Prover::collectLeaves(const Poly &poly, std::set<AtomId> &leaves) const {
  std::set<AtomId> atoms;
  collectAtoms(poly, atoms);
  for (AtomId id : atoms)
    if (!space.getAtom(id).isQuotient && !findExtreme(id))
      leaves.insert(id);
}

bool Prover::dependsOn(const Poly &poly, const Poly &leaf) const {
  std::set<AtomId> atoms;
  collectAtoms(poly, atoms);
  return atoms.contains(*leaf.asAtom());
}

Poly Prover::substitute(const Poly &poly, const Substitution &values) {
  std::set<AtomId> atoms;
  collectAtoms(poly, atoms);
  Substitution all = values;
  // An extreme is newer than the atoms in its candidates.
  for (AtomId id : atoms) {
    const Extreme *extreme = findExtreme(id);
    if (!extreme || all.contains(id))
      continue;
    Index candidates = extreme->candidates;
    for (Poly &candidate : candidates)
      candidate = space.substitute(candidate, all);
    all[id] = getExtreme(candidates, extreme->isMinimum);
  }
  return space.substitute(poly, all);
}

//===----------------------------------------------------------------------===//
// Proofs
//===----------------------------------------------------------------------===//

class Prover::LinearProgram {
public:
  /// `atoms` are all of those in `limits`.
  LinearProgram(const Prover &prover, Index limits,
                const std::set<AtomId> &atoms);
  bool isInfeasible();

private:
  void add(const Poly &limit);
  Fraction evaluate(const Poly &poly, ArrayRef<Fraction> solution) const;

  std::map<SmallVector<AtomId, 2>, unsigned> columns;
  /// For each extreme, limits of which one must hold.
  SmallVector<Index, 0> choices;
  std::optional<presburger::Simplex> simplex;
  int cases = 0;
};

Prover::LinearProgram::LinearProgram(const Prover &prover, Index limits,
                                     const std::set<AtomId> &atoms) {
  for (AtomId id : atoms) {
    const IndexSpace::Atom &atom = prover.space.getAtom(id);
    if (atom.isQuotient) {
      Poly remainder = atom.numerator - atom.denominator * Poly::of(id);
      limits.append({remainder, atom.denominator - 1 - remainder});
    } else if (const Extreme *extreme = prover.findExtreme(id)) {
      Index &choice = choices.emplace_back();
      for (const Poly &candidate : extreme->candidates) {
        Poly gap = (candidate - Poly::of(id)) * (extreme->isMinimum ? 1 : -1);
        limits.push_back(gap);
        choice.push_back(gap * -1);
      }
    }
  }
  for (const Poly &limit : limits)
    for (const Poly::Term &term : limit.getTerms())
      columns.try_emplace(term.factors, columns.size());
  simplex.emplace(columns.size());
  for (const auto &column : columns) {
    Poly unknown(Poly::Term{column.first, 1});
    if (prover.space.getRange(unknown).low >= 0)
      add(unknown);
  }
  for (const Poly &limit : limits)
    add(limit);
}

/// The unknowns are integers, so the constant rounds down.
void Prover::LinearProgram::add(const Poly &limit) {
  int64_t divisor = std::max<int64_t>(limit.getTermDivisor(), 1);
  SmallVector<int64_t> row(columns.size() + 1);
  for (const Poly::Term &term : limit.getTerms())
    row[columns.at(term.factors)] = term.coefficient / divisor;
  row.back() = llvm::divideFloorSigned(limit.getConstant(), divisor);
  simplex->addInequality(presburger::getDynamicAPIntVec(row));
}

Fraction Prover::LinearProgram::evaluate(const Poly &poly,
                                         ArrayRef<Fraction> solution) const {
  Fraction sum(poly.getConstant());
  for (const Poly::Term &term : poly.getTerms())
    sum += solution[columns.at(term.factors)] * Fraction(term.coefficient);
  return sum;
}

bool Prover::LinearProgram::isInfeasible() {
  auto solution = simplex->getRationalSample();
  if (!solution)
    return true;
  const Index *broken = llvm::find_if(choices, [&](const Index &choice) {
    return llvm::all_of(choice, [&](const Poly &limit) {
      return evaluate(limit, *solution) < Fraction(0);
    });
  });
  return broken != choices.end() && ++cases < kMaxCases &&
         llvm::all_of(
             *broken,
             [&](const Poly &limit) {
               presburger::SimplexRollbackScopeExit undo(*simplex);
               add(limit);
               return isInfeasible();
             });
}

bool Prover::contradicts(ArrayRef<Poly> limits) {
  Index open;
  std::set<AtomId> atoms;
  for (const Poly &limit : limits) {
    Interval range = space.getRange(limit);
    if (range.high < 0 || llvm::is_contained(facts, -1 - limit))
      return true;
    if (range.low < 0) {
      open.push_back(limit);
      collectAtoms(limit, atoms);
    }
  }
  if (open.empty() || isExhausted())
    return false;

  // Only the facts that are linked to the question count.
  SmallVector<std::set<AtomId>> factAtoms(facts.size());
  for (auto [fact, own] : llvm::zip_equal(facts, factAtoms))
    collectAtoms(fact, own);
  for (bool grew = true; std::exchange(grew, false);)
    for (auto [fact, own] : llvm::zip_equal(facts, factAtoms))
      if (llvm::any_of(own, [&](AtomId id) { return atoms.contains(id); })) {
        open.push_back(fact);
        atoms.merge(own);
        own.clear();
        grew = true;
      }
  llvm::sort(open);
  open.erase(llvm::unique(open), open.end());

  auto [answer, isNew] = answers.try_emplace(open);
  if (isNew) {
    --budget;
    answer->second = LinearProgram(*this, open, atoms).isInfeasible();
  }
  return answer->second;
}

bool Prover::provesAll(ArrayRef<Poly> limits) {
  return llvm::all_of(limits, [&](const Poly &limit) { return proves(limit); });
}

//===----------------------------------------------------------------------===//
// Simplification: a simpler form is guessed, and then proved
//===----------------------------------------------------------------------===//

std::optional<AtomId> Prover::findFirstExtreme(const Poly &poly) const {
  for (const Poly::Term &term : llvm::reverse(poly.getTerms()))
    for (AtomId id : term.factors)
      if (findExtreme(id))
        return id;
  return std::nullopt;
}

void Prover::collectVariants(const Poly &poly, std::set<Poly> &variants) {
  SmallVector<Poly> pending = {poly};
  for (size_t step = 0; !pending.empty() && step < 4 * kMaxVariants; ++step) {
    Poly next = pending.pop_back_val();
    std::optional<AtomId> id = findFirstExtreme(next);
    if (!id && variants.size() < kMaxVariants)
      variants.insert(next);
    if (id)
      for (const Poly &candidate : findExtreme(*id)->candidates)
        pending.push_back(space.substitute(next, {{*id, candidate}}));
  }
}

Poly Prover::simplifyAtom(AtomId atom) {
  if (const IndexSpace::Atom &own = space.getAtom(atom); own.isQuotient) {
    Poly numerator = simplify(own.numerator);
    Poly denominator = simplify(own.denominator);
    if (provesAll({numerator, denominator - 1 - numerator}))
      return 0;
    return space.floorDiv(numerator, denominator);
  }
  const Extreme *extreme = findExtreme(atom);
  if (!extreme)
    return Poly::of(atom);
  Index open;
  for (const Poly &candidate : extreme->candidates)
    open.push_back(simplify(candidate));
  for (size_t loser = open.size(); loser-- > 0;)
    for (size_t winner = 0; winner < open.size(); ++winner)
      if (winner != loser && proves((open[loser] - open[winner]) *
                                    (extreme->isMinimum ? 1 : -1))) {
        open.erase(open.begin() + loser);
        break;
      }
  return getExtreme(open, extreme->isMinimum);
}

Poly Prover::simplify(const Poly &poly) {
  if (isExhausted())
    return poly;
  Poly sum = poly.getConstant();
  for (const Poly::Term &term : poly.getTerms()) {
    Poly part = term.coefficient;
    for (AtomId id : term.factors)
      part = part * simplifyAtom(id);
    sum = sum + part;
  }
  if (!findFirstExtreme(sum))
    return sum;
  std::set<Poly> variants;
  collectVariants(sum, variants);
  for (const Poly &variant : variants)
    if (provesEqual(variant, sum))
      return variant;
  return sum;
}

std::optional<Index> Prover::simplifyLimits(ArrayRef<Poly> limits) {
  if (contradicts(limits))
    return std::nullopt;
  Index all;
  for (const Poly &limit : limits)
    if (!proves(limit))
      all.push_back(simplify(limit));
  auto othersImply = [&](size_t number, ArrayRef<Poly> more) {
    Scope before(*this, ArrayRef(all).take_front(number));
    Scope after(*this, ArrayRef(all).drop_front(number + 1));
    Scope added(*this, more);
    return proves(all[number]);
  };

  for (size_t number = all.size(); number-- > 0;) {
    if (!findFirstExtreme(all[number]))
      continue;
    std::set<Poly> variants;
    collectVariants(all[number], variants);
    Index implied;
    for (const Poly &variant : variants)
      if (Scope scope(*this, all); proves(variant))
        implied.push_back(variant);
    if (othersImply(number, implied)) {
      all.erase(all.begin() + number);
      all.append(implied);
    }
  }

  llvm::sort(all, [&](const Poly &lhs, const Poly &rhs) {
    return std::tuple(space.getTags(lhs), lhs.getTerms().size(), lhs) <
           std::tuple(space.getTags(rhs), rhs.getTerms().size(), rhs);
  });
  for (size_t number = all.size(); number-- > 0;)
    if (othersImply(number, {}))
      all.erase(all.begin() + number);
  return all;
}
