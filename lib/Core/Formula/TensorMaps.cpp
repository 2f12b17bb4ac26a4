// A batch `b` of 6 heads in a layout [2, 100, 6, 64] starts at
//
//     64 * b + 38016 * (b / 6)  =  64 * (b mod 6) + 38400 * (b / 6)
//
// So its digits are two dimensions, and the lines lie between them: the sizes
// are 64, 6, 100 and 2, and the strides 1, 64, 384 and 38400.

#include "TensorMaps.h"

using namespace mlir;
using namespace mlir::raddle;

constexpr size_t kMaxRank = 5;

static std::optional<Poly> divideExactly(const Poly &whole, const Poly &part,
                                         IndexSpace &space) {
  Poly ratio = space.floorDiv(whole, part);
  return ratio * part == whole ? std::optional(ratio) : std::nullopt;
}

/// The `d` of each quotient `batch / d` in `offset`, and 1. Each comes before
/// its multiples.
static Index findDivisors(const Poly &offset, const Poly &batch,
                          IndexSpace &space) {
  Index divisors = {1};
  for (const Poly::Term &term : offset.getTerms())
    for (AtomId factor : term.factors) {
      IndexSpace::Atom atom = space.getAtom(factor);
      if (!atom.isQuotient || atom.numerator != batch ||
          llvm::is_contained(divisors, atom.denominator))
        continue;
      auto isMultiple = [&](const Poly &divisor) {
        return divideExactly(divisor, atom.denominator, space).has_value();
      };
      divisors.insert(llvm::find_if(divisors, isMultiple), atom.denominator);
    }
  return divisors;
}

static Poly getCoefficient(const Poly &poly, AtomId atom) {
  Poly sum;
  for (Poly::Term term : poly.getTerms()) {
    auto *factor = llvm::find(term.factors, atom);
    if (factor == term.factors.end())
      continue;
    term.factors.erase(factor);
    sum = sum + (term.factors.empty() ? term.coefficient : Poly(term));
  }
  return sum;
}

bool raddle::isOnHost(const Formula &formula, const Poly &poly) {
  return formula.space.getTags(poly) == 0 &&
         llvm::none_of(formula.dataLeaves, [&](const auto &data) {
           return formula.space.dependsOn(poly, data.first);
         });
}

LogicalResult raddle::addBatchDims(Box &box, Formula &formula) {
  IndexSpace &space = formula.space;
  for (const auto &[leaf, limit] : formula.dataLimits) {
    Poly stride = getCoefficient(box.offset, leaf);
    if (stride == 0 || limit.first != 0)
      continue;
    box.offset = box.offset - stride * Poly::of(leaf);
    box.dims.push_back({limit.second, stride, Poly::of(leaf)});
  }
  if (isOnHost(formula, box.offset))
    return success();
  const Poly &batch = formula.domain->getPosition(Batch);
  const Poly &extent = formula.domain->getExtent(Batch);
  Index divisors = findDivisors(box.offset, batch, space);
  for (auto [number, divisor] : llvm::enumerate(divisors)) {
    Poly digit = space.floorDiv(batch, divisor);
    std::optional<AtomId> quotient = digit.asAtom();
    bool isLast = number + 1 == divisors.size();
    std::optional<Poly> size =
        divideExactly(isLast ? extent : divisors[number + 1], divisor, space);
    if (isLast && !size && extent.asConstant() && divisor.asConstant())
      size = space.floorDiv(extent + divisor - 1, divisor);
    if (!quotient || !size)
      return failure();
    if (!isLast)
      digit = digit - *size * space.floorDiv(batch, divisors[number + 1]);
    Poly stride = getCoefficient(box.offset, *quotient);
    if (space.getRange(stride).high < 0) {
      stride = stride * -1;
      digit = *size - 1 - digit;
    }
    box.offset = box.offset - stride * digit;
    // A broadcast needs no dimension.
    if (stride != 0)
      box.dims.push_back({*size, stride, digit});
  }
  return success(isOnHost(formula, box.offset));
}

LogicalResult raddle::nestDims(Box &box, IndexSpace &space, bool mayOverlap) {
  if (box.dims.size() > kMaxRank)
    return failure();
  auto precedes = [&](const Box::Dim &inner, const Box::Dim &outer) {
    if (&inner == &outer || outer.stride == inner.stride * inner.size)
      return true;
    std::optional<Poly> room = divideExactly(outer.stride, inner.stride, space);
    if (!room)
      return false;
    // Where no two points share an element, dynamic sizes must leave room.
    Interval spare = space.getRange(*room - inner.size);
    return mayOverlap ? spare.low >= 0 : spare.high >= 0;
  };
  auto isInnermost = [&](const Box::Dim &dim, size_t first) {
    return llvm::all_of(
        ArrayRef(box.dims).drop_front(first),
        [&](const Box::Dim &other) { return precedes(dim, other); });
  };
  if (!isInnermost(box.dims.front(), 0))
    return failure();
  for (size_t placed = 1; placed < box.dims.size(); ++placed) {
    size_t next = placed;
    while (!isInnermost(box.dims[next], placed))
      if (++next == box.dims.size())
        return failure();
    std::swap(box.dims[placed], box.dims[next]);
    if (box.across == placed || box.across == next)
      box.across = placed + next - box.across;
  }
  return success();
}
