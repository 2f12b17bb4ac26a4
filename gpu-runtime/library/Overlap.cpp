// Count a byte of one view up from its lowest, and a byte of the other down
// from its highest. They are the same byte if the two counts add up to the
// distance between those ends: a sum of bounded multiples of the strides.

#include "Overlap.h"

#include <algorithm>
#include <numeric>
#include <vector>

using namespace raddle_runtime;

constexpr int kMostSteps = 10000;

namespace {
/// Any multiple of `stride` from zero to `most` times.
struct Term {
  int64_t stride;
  int64_t most;
};
} // namespace

/// Leaves the largest stride first. A term whose steps a smaller one fills in
/// becomes part of that one.
static std::vector<Term> simplify(std::vector<Term> terms) {
  std::ranges::sort(terms, {}, &Term::stride);
  std::vector<Term> kept;
  for (Term term : terms) {
    if (term.stride == 0 || term.most == 0)
      continue;
    auto filler = std::ranges::find_if(kept, [&](Term small) {
      return term.stride % small.stride == 0 &&
             term.stride / small.stride <= small.most + 1;
    });
    if (filler == kept.end())
      kept.insert(kept.begin(), term);
    else
      filler->most += term.most * (term.stride / filler->stride);
  }
  return kept;
}

static bool mayAddUpTo(std::span<const Term> terms, int64_t sum, int &steps) {
  int64_t reach = 0;
  for (Term term : terms)
    reach += term.stride * term.most;
  if (sum < 0 || sum > reach)
    return false;
  // The larger terms give multiples of their divisor, and leave the remainder
  // to the smaller ones.
  int64_t divisor = 0;
  int64_t rest = reach;
  for (Term term : terms) {
    divisor = std::gcd(divisor, term.stride);
    rest -= term.stride * term.most;
    if (sum % divisor > rest)
      return false;
  }
  if (terms.size() <= 1)
    return true;
  auto [stride, most] = terms.front();
  rest = reach - (stride * most);
  for (int64_t times = std::min(most, sum / stride);
       times >= 0 && sum - (times * stride) <= rest; --times) {
    --steps;
    if (steps < 0 ||
        mayAddUpTo(terms.subspan(1), sum - (times * stride), steps))
      return true;
  }
  return false;
}

static bool mayAddUpTo(std::vector<Term> terms, int64_t sum) {
  int steps = kMostSteps;
  return mayAddUpTo(simplify(std::move(terms)), sum, steps);
}

bool raddle_runtime::mayOverlap(const View &first, const View &second) {
  if (!first.extentMeets(second))
    return false;
  std::vector<Term> terms;
  for (const View *view : {&first, &second}) {
    terms.push_back({1, view->elementBytes - 1});
    for (size_t dim = 0; dim < view->sizes.size(); ++dim)
      if (view->sizes[dim] > 1)
        terms.push_back({std::abs(view->strides[dim]) * view->elementBytes,
                         view->sizes[dim] - 1});
  }
  return mayAddUpTo(std::move(terms),
                    second.getExtent().second - 1 - first.getExtent().first);
}

bool raddle_runtime::mayOverlapItself(const View &view) {
  if (view.isDense())
    return false;
  std::vector<Term> dims;
  for (size_t dim = 0; dim < view.sizes.size(); ++dim)
    if (view.sizes[dim] > 1)
      dims.push_back({std::abs(view.strides[dim]), view.sizes[dim] - 1});
  std::ranges::sort(dims, {}, &Term::stride);

  // At least one step along a dimension must be undone by steps either way
  // along those with smaller strides.
  std::vector<Term> smaller;
  int64_t reach = 0;
  for (auto [stride, most] : dims) {
    if (stride <= reach) {
      std::vector<Term> terms = smaller;
      terms.push_back({stride, most - 1});
      if (mayAddUpTo(std::move(terms), reach - stride))
        return true;
    }
    smaller.push_back({stride, 2 * most});
    reach += stride * most;
  }
  return false;
}
