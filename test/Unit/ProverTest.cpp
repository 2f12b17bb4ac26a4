#include "raddle/Core/Index/Prover.h"

#include "gtest/gtest.h"

#include <random>

using namespace mlir;
using namespace mlir::raddle;

TEST(Prover, CancelsTheOffsetOfATiledPad) {
  Prover prover;
  Poly block = prover.space.addLeaf(Interval::nonNegative());
  Poly offset = prover.max(0, block * 8 - 1);
  Poly low = prover.max(0, 1 - block * 8);
  EXPECT_TRUE(prover.provesEqual(offset - low, block * 8 - 1));
  EXPECT_FALSE(prover.provesEqual(offset, block * 8 - 1));
}

TEST(Prover, ForgetsFactsWithTheirScope) {
  Prover prover;
  Poly size = prover.space.addLeaf(Interval::nonNegative());
  Poly block = prover.space.addLeaf(Interval::nonNegative());
  Poly tile = prover.min(size - block * 64, 64);
  {
    Prover::Scope inside(prover,
                         prover.space.floorDiv(size + 63, 64) - 1 - block);
    EXPECT_TRUE(prover.proves(tile - 1));
    EXPECT_FALSE(prover.proves(tile - 2));
  }
  EXPECT_FALSE(prover.proves(tile - 1));
}

namespace {
constexpr int64_t kSide = 7;

/// A polynomial in two leaves, with its value at each point.
struct Table {
  Poly poly;
  std::array<int64_t, kSide * kSide> values;
};
} // namespace

TEST(Prover, ProvesNothingFalse) {
  int64_t proved = 0;
  for (unsigned seed = 0; seed < 300; ++seed) {
    std::mt19937 random(seed);
    Prover prover;
    std::vector<Table> tables(2);
    for (auto [number, table] : llvm::enumerate(tables)) {
      table.poly = prover.space.addLeaf({0, kSide - 1});
      for (auto [point, value] : llvm::enumerate(table.values))
        value = number == 0 ? point % kSide : point / kSide;
    }
    for (int step = 0; step < 6; ++step) {
      Table lhs = tables[random() % tables.size()],
            rhs = tables[random() % tables.size()];
      int64_t scale = static_cast<int64_t>(random() % 7) - 3,
              divisor = 2 + (random() % 3);
      unsigned kind = random() % 4;
      Poly scaled = rhs.poly * scale + divisor;
      Table &next = tables.emplace_back();
      next.poly = std::array{lhs.poly + scaled, prover.min(lhs.poly, scaled),
                             prover.max(lhs.poly, scaled),
                             prover.space.floorDiv(scaled, divisor)}[kind];
      for (auto [value, left, right] :
           llvm::zip(next.values, lhs.values, rhs.values)) {
        int64_t own = (right * scale) + divisor;
        value = std::array{left + own, std::min(left, own), std::max(left, own),
                           llvm::divideFloorSigned(own, divisor)}[kind];
      }
    }
    const Table &last = tables.back();
    int64_t least = *llvm::min_element(last.values);
    EXPECT_FALSE(prover.proves(last.poly - least - 1)) << "seed " << seed;
    proved += prover.proves(last.poly - least);
  }
  EXPECT_GT(proved, 250);
}
