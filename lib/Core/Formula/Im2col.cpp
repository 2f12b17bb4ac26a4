// Along each dimension of its pixels, a convolution reads its image at
//
//     start + step * (a digit of the row) + tap(k)
//
// TMA walks the digits by itself, and gives zeros outside the image.

#include "TensorMaps.h"

#include "raddle/Core/Dialect/Raddle.h"

#include <numeric>

using namespace mlir;
using namespace mlir::raddle;

constexpr int64_t kMaxStep = 8;
/// Of a corner and of a tap, with one, two and three dimensions of pixels.
constexpr unsigned kBits[] = {16, 8, 5};
/// Each run's taps are looked at.
constexpr int64_t kMaxRuns = 4096;

/// Whether the mask hides only what lies outside the pixels.
static bool hidesOnlyPads(const Node *load, ArrayRef<Poly> shape,
                          const IndexSpace &space) {
  Bounds inside;
  for (size_t dim = 1; dim + 1 < shape.size(); ++dim)
    inside.requireWithin(load->index[dim], 0, shape[dim], space);
  return !load->mask.bounds.isNever() &&
         llvm::all_of(load->mask.bounds.getLimits(), [&](const auto &limit) {
           return llvm::is_contained(inside.getLimits(), limit);
         });
}

std::optional<Box> raddle::findWindows(Formula &formula,
                                       const ProductOperand &operand) {
  const Node *load = operand.node;
  const Domain &domain = *formula.domain;
  IndexSpace &space = formula.space;
  size_t rank = load->index.size();
  std::optional<AtomId> row = domain.getPosition(Row).asAtom();
  std::optional<AtomId> k = domain.getPosition(K).asAtom();
  std::optional<int64_t> depth = domain.getExtent(K).asConstant();
  int64_t bytes = getStorageBytes(load->type);
  if (operand.across != Row || operand.along != K || rank < 3 || rank > 5 ||
      !row || !k || depth.value_or(0) == 0 || bytes > 4 ||
      formula.getInputs(load).size() != load->operands.size())
    return std::nullopt;
  Index shape = formula.sizes.getShape(load->value);
  auto isAligned = [&](const Poly &distance) {
    return distance.isMultipleOf(kMaxAccessBytes / bytes);
  };

  const Poly &channel = load->index.back();
  Index steady(ArrayRef(load->index).drop_back());
  steady.push_back(channel - Poly::of(*k));
  Box box{{K, Row}, {{shape.back(), 1, channel}}, /*across=*/1, /*offset=*/0};
  box.run = std::gcd(findGrain(formula, steady, K), *depth);
  if (*depth / box.run > kMaxRuns || space.dependsOn(channel, *row) ||
      !isAligned(shape.back()) ||
      !isAligned(space.substitute(channel, {{*k, Poly::of(*k) * box.run}})) ||
      !hidesOnlyPads(load, shape, space))
    return std::nullopt;

  Index counts(domain.getRootShape());
  Index digits = space.delinearize(Poly::of(*row), counts);
  unsigned bits = kBits[rank - 3];
  Poly stride = shape.back();
  for (size_t dim = rank - 2; dim > 0; stride = stride * shape[dim--]) {
    Poly tap = space.substitute(load->index[dim], {{*row, 0}});
    Poly moved = load->index[dim] - tap;
    int64_t step = 1;
    Poly count = 1;
    if (moved != 0) {
      if (digits.empty())
        return std::nullopt;
      step = moved.getTermDivisor();
      count = counts.pop_back_val();
      if (moved != digits.pop_back_val() * step)
        return std::nullopt;
    }
    if (!count.asConstant() || !shape[dim].asConstant() || step > kMaxStep ||
        (space.getTags(tap) & ~bitOf(K)) ||
        llvm::any_of(formula.sizes.getSources(), [&](const auto &source) {
          return space.dependsOn(tap, source.first);
        }))
      return std::nullopt;
    int64_t first = INT64_MAX;
    int64_t last = INT64_MIN;
    for (int64_t at = 0; at < *depth; at += box.run) {
      first = std::min(first, probe(formula, tap, K, at));
      last = std::max(last, probe(formula, tap, K, at));
    }
    Poly upperCorner = first + (count - 1) * step + 1 - shape[dim];
    if (!llvm::isIntN(bits, first) || !llvm::isUIntN(bits, last - first) ||
        !llvm::isIntN(bits, upperCorner.getConstant()))
      return std::nullopt;
    box.dims.push_back({shape[dim], stride, moved + first});
    box.windows.append({first, count.getConstant(), step});
    box.taps.push_back(tap - first);
  }
  if (digits.size() > 1 || load->index[0] != (digits.empty() ? 0 : digits[0]))
    return std::nullopt;
  box.dims.push_back({shape[0], stride, load->index[0]});
  return box;
}
