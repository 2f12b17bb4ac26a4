// The facts of Ranges, and its search for a proof.

#include "raddle/Core/Analysis/Ranges.h"

#include "mlir/IR/Matchers.h"
#include "llvm/Support/SaveAndRestore.h"

using namespace mlir;
using namespace mlir::raddle;

/// These keep the time for a program linear in its size.
constexpr int kMaxSteps = 96;
constexpr size_t kMaxFactsTried = 8;
constexpr unsigned kMaxConditionDepth = 64;

static std::optional<AtomId> findNewest(const Poly &poly) {
  std::optional<AtomId> newest;
  for (const Poly::Term &term : poly.getTerms())
    newest = std::max(newest.value_or(0), term.factors.back());
  return newest;
}

/// `c`, where `poly` is `c * atom` and terms without the atom.
static Poly getCoefficient(const Poly &poly, AtomId atom) {
  Poly sum;
  for (Poly::Term term : poly.getTerms()) {
    if (term.factors.back() != atom)
      continue;
    term.factors.pop_back();
    sum = sum + (term.factors.empty() ? term.coefficient : Poly(term));
  }
  return sum;
}

static unsigned countBits(const Poly &poly) {
  auto bits = [](int64_t number) {
    return APInt(64, number, /*isSigned=*/true).getSignificantBits();
  };
  unsigned most = bits(poly.getConstant());
  for (const Poly::Term &term : poly.getTerms())
    most = std::max(most, bits(term.coefficient));
  return most;
}

static bool multipliesExactly(const Poly &lhs, const Poly &rhs) {
  return countBits(lhs) + countBits(rhs) <= 60;
}

void Ranges::enterScope() {
  values.enterRegion();
  exactValues.enterRegion();
  extremes.enterRegion();
  scopeStarts.push_back(factOrder.size());
}

void Ranges::leaveScope() {
  values.leaveRegion();
  exactValues.leaveRegion();
  extremes.leaveRegion();
  for (size_t start = scopeStarts.pop_back_val(); factOrder.size() > start;)
    facts[factOrder.pop_back_val()].pop_back();
}

void Ranges::assumeNonNegative(const Poly &fact) {
  std::optional<AtomId> newest = findNewest(fact);
  if (!newest || space.getRange(fact).low >= 0 ||
      llvm::is_contained(ArrayRef(facts[*newest]).take_back(kMaxFactsTried),
                         fact))
    return;
  facts[*newest].push_back(fact);
  factOrder.push_back(*newest);
  if (isAsserting && comesFromMemory(fact))
    assertedFacts.insert(fact);
}

void Ranges::assumeThroughExtremes(const Poly &fact) {
  assumeNonNegative(fact);
  if (fact.getTerms().size() != 1 || fact.getTerms()[0].factors.size() != 1)
    return;
  const Poly::Term &term = fact.getTerms()[0];
  const Extreme *extreme = getExtreme(term.factors[0]);
  if (!extreme || std::abs(term.coefficient) != 1)
    return;
  Index open;
  for (const Poly &candidate : extreme->candidates)
    open.push_back(candidate * term.coefficient + fact.getConstant());
  // It holds for all candidates of a minimum, and for one of a maximum.
  bool holdsForAll = extreme->isMinimum == (term.coefficient > 0);
  if (!holdsForAll)
    llvm::erase_if(open,
                   [&](const Poly &x) { return space.getRange(x).high < 0; });
  if (holdsForAll || open.size() == 1)
    for (const Poly &own : open)
      assumeThroughExtremes(own);
}

void Ranges::assumeAsserted(Value condition) {
  llvm::SaveAndRestore asserting(isAsserting, true);
  assume(condition);
}

bool Ranges::mayUse(const Poly &fact, const Poly &goal) const {
  bool sharesData = true;
  if (assertedFacts.contains(fact))
    forEachLeaf(fact, [&](AtomId leaf) {
      sharesData &= !comesFromMemory(Poly::of(leaf)) || dependsOn(goal, leaf);
    });
  return sharesData;
}

void Ranges::assumeComparison(arith::CmpIOp compare, bool isTrue) {
  using enum arith::CmpIPredicate;
  arith::CmpIPredicate predicate = compare.getPredicate();
  if (!isTrue)
    predicate = arith::invertPredicate(predicate);
  Poly less = get(compare.getLhs());
  Poly greater = get(compare.getRhs());
  if (llvm::is_contained({sgt, sge, ugt, uge}, predicate) ||
      (predicate == ne && provesNonNegative(less - greater)))
    std::swap(less, greater);
  if (predicate == ne && !provesNonNegative(greater - less))
    return;
  if (llvm::is_contained({ult, ule, ugt, uge}, predicate)) {
    if (!provesNonNegative(greater))
      return;
    assumeNonNegative(less);
  }
  if (predicate == eq)
    assumeNonNegative(less - greater);
  bool isStrict = llvm::is_contained({slt, sgt, ult, ugt, ne}, predicate);
  assumeNonNegative(greater - less - isStrict);
}

void Ranges::assume(Value condition, bool isTrue) {
  SmallVector<std::pair<Value, bool>> pending = {{condition, isTrue}};
  for (unsigned step = 0; !pending.empty() && step < kMaxConditionDepth;
       ++step) {
    auto [flag, holds] = pending.pop_back_val();
    Operation *op = flag.getDefiningOp();
    if (auto compare = dyn_cast_if_present<arith::CmpIOp>(op)) {
      assumeComparison(compare, holds);
    } else if (holds ? isa_and_present<arith::AndIOp>(op)
                     : isa_and_present<arith::OrIOp>(op)) {
      for (Value part : llvm::reverse(op->getOperands()))
        pending.emplace_back(part, holds);
    } else if (isa_and_present<arith::XOrIOp>(op) &&
               matchPattern(op->getOperand(1), m_One())) {
      pending.emplace_back(op->getOperand(0), !holds);
    }
  }
}

/// With `poly = c * x + r` and a fact `a * x + s` whose `a` has the sign of
/// `c`,
/// `|a| * poly - |c| * fact` has no `x`, and it is enough that it is above
/// -|a|.
bool Ranges::proveByFacts(const Poly &poly, AtomId newest) {
  Poly coefficient = getCoefficient(poly, newest);
  SmallVector<Poly> usable(ArrayRef(facts[newest]).take_back(kMaxFactsTried));
  llvm::erase_if(usable, [&](const Poly &fact) { return !mayUse(fact, poly); });
  // The same product of atoms in both cancels, whatever its sign.
  if (!coefficient.asConstant())
    for (const Poly &fact : usable)
      if (getCoefficient(fact, newest) == coefficient && prove(poly - fact))
        return true;
  int64_t sign = 1;
  if (!prove(coefficient)) {
    sign = -1;
    if (!prove(coefficient * -1))
      return false;
  }
  const IndexSpace::Atom &atom = space.getAtom(newest);
  Poly x = Poly::of(newest);
  if (atom.isQuotient) {
    Poly remainder = atom.numerator - atom.denominator * x;
    usable.append({remainder, atom.denominator - 1 - remainder});
  }
  if (atom.range.low > -Interval::kUnbounded)
    usable.push_back(x - atom.range.low);
  if (atom.range.high < Interval::kUnbounded)
    usable.push_back(atom.range.high - x);

  return llvm::any_of(usable, [&](const Poly &fact) {
    Poly scale = getCoefficient(fact, newest) * sign;
    bool isPositive = scale.asConstant().value_or(0) > 0 ||
                      (atom.isQuotient && scale == atom.denominator);
    return isPositive && multipliesExactly(scale, poly) &&
           multipliesExactly(coefficient, fact) &&
           prove(scale * (poly + 1) - 1 - coefficient * sign * fact);
  });
}

bool Ranges::proveByCases(const Poly &poly, AtomId newest) {
  auto found = cases.find(newest);
  return found != cases.end() &&
         llvm::all_of(found->second, [&](const Case &one) {
           enterScope();
           if (one.condition)
             assume(one.condition, one.isTrue);
           bool holds = multipliesExactly(poly, one.value) &&
                        prove(space.substitute(poly, {{newest, one.value}}));
           leaveScope();
           return holds;
         });
}

bool Ranges::prove(const Poly &poly) {
  Interval range = space.getRange(poly);
  if (range.low >= 0 || range.high < 0)
    return range.low >= 0;
  if (--budget < 0)
    return false;
  AtomId newest = *findNewest(poly);
  return proveByFacts(poly, newest) || proveByCases(poly, newest);
}

bool Ranges::provesNonNegative(const Poly &poly) {
  // A proof that another one needs shares its steps.
  if (isProving)
    return prove(poly);
  llvm::SaveAndRestore proving(isProving, true);
  budget = kMaxSteps;
  return prove(poly);
}
