#include "raddle/Core/Index/Poly.h"

#include "llvm/Support/MathExtras.h"
#include "gtest/gtest.h"

#include <random>

using namespace mlir;
using namespace mlir::raddle;

namespace {
/// Random expressions, each beside the number that it should evaluate to.
class Expressions {
public:
  explicit Expressions(unsigned seed) : random(seed) {
    for (int leaf = 0; leaf < 4; ++leaf) {
      Interval range{draw(0, 1) * draw(-9, 0), draw(1, 40)};
      add(range, draw(range.low, range.high));
    }
    size = add(Interval::nonNegative(), draw(1, 12));
  }

  int64_t draw(int64_t low, int64_t high) {
    return std::uniform_int_distribution<int64_t>(low, high)(random);
  }
  int64_t evaluate(const Poly &poly) const {
    return space.evaluate(poly, [&](AtomId leaf) { return values.at(leaf); });
  }

  std::pair<Poly, int64_t> make(int depth) {
    if (depth == 0)
      return leaves[draw(0, 4)];
    auto [lhs, left] = make(depth - 1);
    auto [rhs, right] = make(draw(0, depth - 1));
    int64_t scale = draw(-2, 2) * (1 << draw(0, 4));
    int64_t constant = draw(1, 3) << draw(0, 4);
    bool bySize = draw(0, 2) == 0;
    Poly divisor = bySize ? size.first * constant : constant;
    int64_t by = bySize ? size.second * constant : constant;
    switch (draw(0, 4)) {
    case 0:
      return {space.floorDiv(lhs, divisor), llvm::divideFloorSigned(left, by)};
    case 1:
      return {space.mod(lhs, divisor), llvm::mod(left, by)};
    case 2:
      return {lhs * divisor + rhs, left * by + right};
    default:
      return {lhs * scale + rhs - constant, left * scale + right - constant};
    }
  }

  IndexSpace space;

private:
  std::pair<Poly, int64_t> add(Interval range, int64_t value) {
    Poly leaf = space.addLeaf(range);
    values[*leaf.asAtom()] = value;
    return leaves.emplace_back(leaf, value);
  }

  std::mt19937 random;
  std::map<AtomId, int64_t> values;
  std::vector<std::pair<Poly, int64_t>> leaves;
  std::pair<Poly, int64_t> size;
};
} // namespace

TEST(Poly, SimplifyingKeepsTheValueAndTheRangeHoldsIt) {
  for (unsigned seed = 0; seed < 3000; ++seed) {
    Expressions expressions(seed);
    auto [poly, value] = expressions.make(4);
    ASSERT_EQ(expressions.evaluate(poly), value) << "seed " << seed;
    Interval range = expressions.space.getRange(poly);
    ASSERT_LE(range.low, value) << "seed " << seed;
    ASSERT_GE(range.high, value) << "seed " << seed;
  }
}

TEST(Poly, BoundsHoldExactlyWhereTheirSourcesDo) {
  for (unsigned seed = 0; seed < 3000; ++seed) {
    Expressions expressions(seed);
    Bounds bounds;
    bool expected = true;
    for (int count = 0; count < 2; ++count) {
      auto [poly, value] = expressions.make(2);
      int64_t shift = expressions.draw(-1, 2) - value;
      bounds.requireNonNegative(poly + shift, expressions.space);
      expected &= value + shift >= 0;
    }
    bool holds = !bounds.isNever();
    for (const auto &[terms, constant] : bounds.getLimits())
      holds &= expressions.evaluate(terms) + constant >= 0;
    ASSERT_EQ(holds, expected) << "seed " << seed;
  }
}

TEST(Poly, ReshapesCancelWithStaticAndDynamicSizes) {
  for (unsigned seed = 0; seed < 300; ++seed) {
    Expressions expressions(seed);
    IndexSpace &space = expressions.space;
    Index sizes = {space.addLeaf(Interval::nonNegative())};
    for (int dim = 0; dim < 3; ++dim)
      sizes.push_back(expressions.draw(0, 1) *
                          space.addLeaf(Interval::nonNegative()) +
                      expressions.draw(1, 9));
    Poly position = space.addLeaf(Interval::nonNegative());
    ASSERT_TRUE(linearize(space.delinearize(position, sizes), sizes) ==
                position)
        << "seed " << seed;
  }
}

TEST(Poly, AnAlignedRunSharesItsRowAndItsMask) {
  IndexSpace space;
  Poly first = 4 * space.addLeaf(Interval::nonNegative());
  Poly length = 8 * space.addLeaf(Interval::nonNegative());
  EXPECT_TRUE(space.mod(first + 3, length) == space.mod(first, length) + 3);
  Bounds atFirst, atLast;
  atFirst.requireWithin(first, 0, length, space);
  atLast.requireWithin(first + 3, 0, length, space);
  EXPECT_TRUE(atFirst == atLast);
}
