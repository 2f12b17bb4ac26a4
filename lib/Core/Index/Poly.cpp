#include "raddle/Core/Index/Poly.h"

#include "llvm/ADT/DenseSet.h"
#include "llvm/ADT/STLExtras.h"
#include "llvm/Support/MathExtras.h"

#include <numeric>

using namespace mlir;
using namespace mlir::raddle;
using llvm::divideFloorSigned;

// Coefficients wrap as the machine's integers do.
static int64_t wrappingAdd(int64_t a, int64_t b) {
  return static_cast<int64_t>(static_cast<uint64_t>(a) + b);
}
static int64_t wrappingMul(int64_t a, int64_t b) {
  return static_cast<int64_t>(static_cast<uint64_t>(a) * b);
}

std::optional<int64_t> Poly::asConstant() const {
  return terms.empty() ? std::optional(constant) : std::nullopt;
}

std::optional<AtomId> Poly::asAtom() const {
  if (constant != 0 || terms.size() != 1 || terms[0].coefficient != 1 ||
      terms[0].factors.size() != 1)
    return std::nullopt;
  return terms[0].factors[0];
}

int64_t Poly::getTermDivisor() const {
  int64_t divisor = 0;
  for (const Term &term : terms)
    divisor = std::gcd(divisor, term.coefficient);
  return divisor;
}

bool Poly::isMultipleOf(int64_t divisor) const {
  return constant % divisor == 0 && getTermDivisor() % divisor == 0;
}

namespace mlir::raddle {
Poly operator+(const Poly &lhs, const Poly &rhs) {
  Poly sum(wrappingAdd(lhs.constant, rhs.constant));
  const auto *left = lhs.terms.begin();
  const auto *right = rhs.terms.begin();
  while (left != lhs.terms.end() && right != rhs.terms.end()) {
    if (left->factors == right->factors) {
      if (int64_t both = wrappingAdd(left->coefficient, right->coefficient))
        sum.terms.push_back({left->factors, both});
      ++left;
      ++right;
    } else {
      sum.terms.push_back(left->factors < right->factors ? *left++ : *right++);
    }
  }
  sum.terms.append(left, lhs.terms.end());
  sum.terms.append(right, rhs.terms.end());
  return sum;
}

Poly operator*(const Poly &lhs, const Poly &rhs) {
  Poly result(wrappingMul(lhs.constant, rhs.constant));
  for (const Poly::Term &term : lhs.terms)
    if (int64_t scaled = wrappingMul(term.coefficient, rhs.constant))
      result.terms.push_back({term.factors, scaled});
  for (const Poly::Term &right : rhs.terms) {
    if (int64_t scaled = wrappingMul(right.coefficient, lhs.constant))
      result = result + Poly(Poly::Term{right.factors, scaled});
    for (Poly::Term term : lhs.terms) {
      term.factors.append(right.factors);
      llvm::sort(term.factors);
      term.coefficient = wrappingMul(term.coefficient, right.coefficient);
      if (term.coefficient != 0)
        result = result + Poly(term);
    }
  }
  return result;
}
} // namespace mlir::raddle

Poly raddle::product(ArrayRef<Poly> factors) {
  Poly result = 1;
  for (const Poly &factor : factors)
    result = result * factor;
  return result;
}

Poly raddle::linearize(ArrayRef<Poly> index, ArrayRef<Poly> sizes) {
  Poly position;
  for (auto [coordinate, size] : llvm::zip_equal(index, sizes))
    position = position * size + coordinate;
  return position;
}

//===----------------------------------------------------------------------===//
// Ranges
//===----------------------------------------------------------------------===//

static int64_t saturate(__int128 value) {
  return static_cast<int64_t>(
      std::clamp<__int128>(value, -Interval::kUnbounded, Interval::kUnbounded));
}

static Interval multiply(Interval a, Interval b) {
  auto [low, high] = std::minmax({saturate(__int128{a.low} * b.low),
                                  saturate(__int128{a.low} * b.high),
                                  saturate(__int128{a.high} * b.low),
                                  saturate(__int128{a.high} * b.high)});
  return {low, high};
}

static Interval add(Interval a, Interval b) {
  Interval sum;
  if (a.low != sum.low && b.low != sum.low)
    sum.low = saturate(__int128{a.low} + b.low);
  if (a.high != sum.high && b.high != sum.high)
    sum.high = saturate(__int128{a.high} + b.high);
  return sum;
}

Interval IndexSpace::getRange(const Poly &poly) const {
  Interval range{saturate(poly.getConstant()), saturate(poly.getConstant())};
  for (const Poly::Term &term : poly.getTerms()) {
    Interval part{term.coefficient, term.coefficient};
    for (AtomId factor : term.factors)
      part = multiply(part, atoms[factor].range);
    range = add(range, part);
  }
  return range;
}

//===----------------------------------------------------------------------===//
// Division
//===----------------------------------------------------------------------===//

/// Splits `poly` into `divisor * whole + rest`, term by term.
static std::pair<Poly, Poly> splitMultiples(const Poly &poly,
                                            const Poly &divisor) {
  if (divisor.getTerms().size() + (divisor.getConstant() != 0) != 1)
    return {0, poly};
  Poly::Term by = divisor.asConstant() ? Poly::Term{{}, divisor.getConstant()}
                                       : divisor.getTerms()[0];
  Poly whole;
  if (by.factors.empty())
    whole = divideFloorSigned(poly.getConstant(), by.coefficient);
  for (const Poly::Term &term : poly.getTerms()) {
    if (term.coefficient % by.coefficient != 0 ||
        !llvm::includes(term.factors, by.factors))
      continue;
    Poly::Term part{{}, term.coefficient / by.coefficient};
    std::set_difference(term.factors.begin(), term.factors.end(),
                        by.factors.begin(), by.factors.end(),
                        std::back_inserter(part.factors));
    whole = whole + (part.factors.empty() ? part.coefficient : Poly(part));
  }
  return {whole, poly - whole * divisor};
}

/// The quotient by `divisor`, if all of `range` has the same one.
static std::optional<int64_t> commonQuotient(Interval range, int64_t divisor) {
  if (range.low == -Interval::kUnbounded || range.high == Interval::kUnbounded)
    return std::nullopt;
  int64_t quotient = divideFloorSigned(range.low, divisor);
  if (quotient != divideFloorSigned(range.high, divisor))
    return std::nullopt;
  return quotient;
}

/// `(g*a + r) / (g*d)` is `a / d` where `0 <= r < g`. This is what makes the
/// elements of one aligned run agree on their quotient.
std::optional<Poly> IndexSpace::cancelCommonFactor(const Poly &numerator,
                                                   const Poly &denominator) {
  SmallVector<std::pair<uint64_t, int64_t>> bySpan;
  for (const Poly::Term &term : numerator.getTerms()) {
    Interval range = getRange(Poly(term));
    bySpan.emplace_back(static_cast<uint64_t>(range.high) - range.low,
                        term.coefficient);
  }
  llvm::sort(bySpan, std::greater<>());
  int64_t factor =
      std::gcd(denominator.getTermDivisor(), denominator.getConstant());
  for (auto [span, coefficient] : bySpan) {
    factor = std::gcd(factor, coefficient);
    if (factor == 1)
      break;
    auto [whole, rest] = splitMultiples(numerator, factor);
    if (std::optional<int64_t> carry = commonQuotient(getRange(rest), factor))
      return floorDiv(whole + *carry,
                      splitMultiples(denominator, factor).first);
  }
  return std::nullopt;
}

Poly IndexSpace::floorDiv(const Poly &numerator, const Poly &denominator) {
  std::optional<int64_t> constant = denominator.asConstant();
  // Only an empty tensor has a size of zero, and nothing reads one.
  if (constant && *constant <= 0)
    return 0;
  if (numerator == denominator)
    return 1;
  auto [whole, rest] = splitMultiples(numerator, denominator);
  if (rest == 0)
    return whole;
  if (constant)
    if (std::optional<int64_t> carry =
            commonQuotient(getRange(rest), *constant))
      return whole + *carry;
  if (std::optional<Poly> reduced = cancelCommonFactor(rest, denominator))
    return whole + *reduced;
  if (std::optional<AtomId> id = rest.asAtom(); id && atoms[*id].isQuotient)
    return whole +
           floorDiv(atoms[*id].numerator, atoms[*id].denominator * denominator);
  return whole + addQuotient(rest, denominator);
}

Poly IndexSpace::addQuotient(const Poly &numerator, const Poly &denominator) {
  auto [entry, isNew] =
      quotients.try_emplace({numerator, denominator}, atoms.size());
  if (isNew) {
    Interval range = getRange(numerator);
    range.low = range.low >= 0 ? 0 : -Interval::kUnbounded;
    if (range.high != Interval::kUnbounded)
      range.high = std::max<int64_t>(range.high, 0) /
                   std::max<int64_t>(getRange(denominator).low, 1);
    atoms.push_back({range, getTags(numerator) | getTags(denominator), true,
                     numerator, denominator});
  }
  return Poly::of(entry->second);
}

Index IndexSpace::delinearize(const Poly &position, ArrayRef<Poly> sizes) {
  // Dimensions of size 1 have position 0, also in front.
  Index index;
  Poly outer;
  for (auto [dim, size] : llvm::enumerate(sizes)) {
    if (size == 1) {
      index.push_back(0);
      continue;
    }
    Poly upToHere = floorDiv(position, product(sizes.drop_front(dim + 1)));
    index.push_back(upToHere - size * outer);
    outer = upToHere;
  }
  return index;
}

//===----------------------------------------------------------------------===//
// Leaves
//===----------------------------------------------------------------------===//

Poly IndexSpace::addLeaf(Interval range, unsigned tags) {
  atoms.push_back({range, tags, false, {}, {}});
  return Poly::of(atoms.size() - 1);
}

unsigned IndexSpace::getTags(const Poly &poly) const {
  unsigned tags = 0;
  for (const Poly::Term &term : poly.getTerms())
    for (AtomId factor : term.factors)
      tags |= atoms[factor].tags;
  return tags;
}

// Quotients share their parts, so each of these visits an atom only once.

bool IndexSpace::dependsOn(const Poly &poly, AtomId leaf) const {
  llvm::SmallDenseSet<AtomId, 8> seen;
  SmallVector<const Poly *> worklist = {&poly};
  while (!worklist.empty()) {
    for (const Poly::Term &term : worklist.pop_back_val()->getTerms()) {
      for (AtomId id : term.factors) {
        if (id == leaf)
          return true;
        if (atoms[id].isQuotient && seen.insert(id).second)
          worklist.append({&atoms[id].numerator, &atoms[id].denominator});
      }
    }
  }
  return false;
}

static Poly substituteOnce(IndexSpace &space, const Poly &poly,
                           const std::map<AtomId, Poly> &leaves,
                           std::map<AtomId, Poly> &quotients) {
  auto replace = [&](AtomId id) {
    const IndexSpace::Atom &atom = space.getAtom(id);
    const std::map<AtomId, Poly> &known = atom.isQuotient ? quotients : leaves;
    if (auto found = known.find(id); found != known.end())
      return found->second;
    if (!atom.isQuotient)
      return Poly::of(id);
    Poly numerator = substituteOnce(space, atom.numerator, leaves, quotients);
    return quotients[id] =
               space.floorDiv(numerator, substituteOnce(space, atom.denominator,
                                                        leaves, quotients));
  };
  Poly sum = poly.getConstant();
  for (const Poly::Term &term : poly.getTerms()) {
    Poly part = term.coefficient;
    for (AtomId id : term.factors)
      part = part * replace(id);
    sum = sum + part;
  }
  return sum;
}

Poly IndexSpace::substitute(const Poly &poly,
                            const std::map<AtomId, Poly> &leaves) {
  std::map<AtomId, Poly> replaced;
  return substituteOnce(*this, poly, leaves, replaced);
}

static int64_t evaluateOnce(const IndexSpace &space, const Poly &poly,
                            function_ref<int64_t(AtomId)> leafValue,
                            llvm::SmallDenseMap<AtomId, int64_t> &quotients) {
  auto valueOf = [&](AtomId id) -> int64_t {
    const IndexSpace::Atom &atom = space.getAtom(id);
    if (!atom.isQuotient)
      return leafValue(id);
    if (auto found = quotients.find(id); found != quotients.end())
      return found->second;
    int64_t denominator =
        evaluateOnce(space, atom.denominator, leafValue, quotients);
    if (denominator <= 0)
      return 0;
    int64_t numerator =
        evaluateOnce(space, atom.numerator, leafValue, quotients);
    return quotients[id] = divideFloorSigned(numerator, denominator);
  };
  int64_t sum = poly.getConstant();
  for (const Poly::Term &term : poly.getTerms()) {
    int64_t part = term.coefficient;
    for (AtomId id : term.factors)
      part = wrappingMul(part, valueOf(id));
    sum = wrappingAdd(sum, part);
  }
  return sum;
}

int64_t IndexSpace::evaluate(const Poly &poly,
                             function_ref<int64_t(AtomId)> leafValue) const {
  llvm::SmallDenseMap<AtomId, int64_t> values;
  return evaluateOnce(*this, poly, leafValue, values);
}

//===----------------------------------------------------------------------===//
// Bounds
//===----------------------------------------------------------------------===//

void Bounds::requireNonNegative(const Poly &poly, const IndexSpace &space) {
  Interval range = space.getRange(poly);
  if (range.low >= 0)
    return;
  if (range.high < 0) {
    never = true;
    limits.clear();
    return;
  }
  Poly reduced = splitMultiples(poly, poly.getTermDivisor()).first;
  tighten(reduced.withoutConstant(), reduced.getConstant());
}

void Bounds::requireWithin(const Poly &poly, const Poly &low, const Poly &high,
                           const IndexSpace &space) {
  requireNonNegative(poly - low, space);
  requireNonNegative(high - 1 - poly, space);
}

void Bounds::tighten(const Poly &terms, int64_t constant) {
  if (never)
    return;
  int64_t &tightest = limits.try_emplace(terms, constant).first->second;
  tightest = std::min(tightest, constant);
}

void Bounds::intersect(const Bounds &other) {
  if (other.never)
    *this = other;
  for (const auto &[terms, constant] : other.limits)
    tighten(terms, constant);
}

Bounds Bounds::hull(const Bounds &other) const {
  if (never || other.never)
    return never ? other : *this;
  Bounds result;
  for (const auto &[terms, constant] : limits)
    if (auto found = other.limits.find(terms); found != other.limits.end())
      result.limits[terms] = std::max(constant, found->second);
  return result;
}
