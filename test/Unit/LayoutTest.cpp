#include "raddle/Core/Layout/SharedLayout.h"

#include "gtest/gtest.h"

#include <map>
#include <random>
#include <set>

using namespace mlir;
using namespace mlir::raddle;

constexpr unsigned kSeeds = 150;

static int64_t drawPowerOf2(std::mt19937 &random, unsigned low, unsigned high) {
  return int64_t{1} << (low + random() % (high - low + 1));
}

static Coordinates drawShape(std::mt19937 &random) {
  int64_t repeats = random() % 3 == 0 ? 3 : 1;
  return {drawPowerOf2(random, 4, 6), drawPowerOf2(random, 4, 6) * repeats};
}

static Layout drawLayout(std::mt19937 &random, ArrayRef<int64_t> shape,
                         int64_t warps) {
  unsigned kind = random() % 6;
  if (kind == 0)
    return Layout::mmaAccumulator(shape, warps);
  if (kind == 1)
    return Layout::fmaAccumulator(shape, warps);
  if (kind == 2)
    return Layout::mmaRows(shape, warps);
  if (kind == 3)
    return Layout::fmaRows(shape, warps);
  return Layout::blocked(shape, kind - 4, drawPowerOf2(random, 0, 4), warps);
}

static Coordinates getElement(const Layout &layout, uint32_t thread,
                              int64_t reg) {
  Coordinates element = layout.getCoordinates(reg);
  Coordinates own = layout.shape.unpack(layout.getThreads().apply(thread));
  for (size_t dim = 0; dim < element.size(); ++dim)
    element[dim] += own[dim];
  return element;
}

TEST(LinearMap, ComposesAndCountsItsImage) {
  for (unsigned seed = 0; seed < kSeeds; ++seed) {
    std::mt19937 random(seed);
    LinearMap first, second;
    for (int bit = 0; bit < 6; ++bit) {
      first.columns.push_back(random() % 64);
      second.columns.push_back(random() % 64);
    }
    std::set<uint32_t> image;
    for (uint32_t input = 0; input < 64; ++input) {
      ASSERT_EQ(first.then(second).apply(input),
                second.apply(first.apply(input)));
      image.insert(first.apply(input));
    }
    ASSERT_EQ(image.size(), 1U << first.getRank()) << "seed " << seed;
  }
}

TEST(Layout, HoldsEveryElementEquallyOften) {
  for (unsigned seed = 0; seed < kSeeds; ++seed) {
    std::mt19937 random(seed);
    Coordinates shape = drawShape(random);
    int64_t warps = drawPowerOf2(random, 0, 3);
    Layout layout = drawLayout(random, shape, warps);
    std::map<Coordinates, int64_t> holders;
    for (int64_t reg = 0; reg < layout.getNumRegisters(); ++reg) {
      ASSERT_EQ(layout.findRegister(layout.getCoordinates(reg)), reg)
          << "seed " << seed;
      for (uint32_t thread = 0; thread < 32 * warps; ++thread)
        ++holders[getElement(layout, thread, reg)];
    }
    ASSERT_EQ(holders.size(), shape[0] * shape[1]) << "seed " << seed;
    for (const auto &[element, count] : holders) {
      ASSERT_TRUE(element[0] < shape[0] && element[1] < shape[1])
          << "seed " << seed;
      ASSERT_EQ(count, holders.begin()->second) << "seed " << seed;
    }
  }
}

TEST(Layout, ABroadcastNeedsNothingFromOtherThreads) {
  for (unsigned seed = 0; seed < kSeeds; ++seed) {
    std::mt19937 random(seed);
    Coordinates shape = drawShape(random);
    Layout whole = drawLayout(random, shape, 4);
    int64_t kept = random() % 2;
    Layout part = whole.project({shape[kept]}, {kept});
    uint32_t thread = random() % 128;
    for (int64_t reg = 0; reg < whole.getNumRegisters(); ++reg) {
      int64_t source = part.findRegister({whole.getCoordinates(reg)[kept]});
      ASSERT_EQ(getElement(part, thread, source)[0],
                getElement(whole, thread, reg)[kept])
          << "seed " << seed;
    }
  }
}

TEST(Layout, ThreeWarpgroupsHoldAThirdOfTheRowsEach) {
  Layout three = Layout::mmaRows({192, 176}, 12);
  EXPECT_EQ(three.getSizes(), (Coordinates{192, 176}));
  EXPECT_EQ(three.getNumWarps(), 12);
  EXPECT_EQ(three.groupDim, 0U);
  three.groups = 1;
  three.groupDim.reset();
  EXPECT_EQ(three, Layout::mmaRows({64, 176}, 4));
}

TEST(Layout, ThePartsOfAWideElementStayInItsThread) {
  for (unsigned seed = 0; seed < kSeeds; ++seed) {
    std::mt19937 random(seed);
    Coordinates shape = drawShape(random);
    int64_t parts = drawPowerOf2(random, 1, 3);
    Layout wide = drawLayout(random, shape, 4);
    Layout narrow = wide.reinterpret(1, shape[1] * parts);
    ASSERT_EQ(narrow.getNumRegisters(), wide.getNumRegisters() * parts);
    uint32_t thread = random() % 128;
    for (int64_t reg = 0; reg < narrow.getNumRegisters(); ++reg) {
      Coordinates inThread = narrow.getCoordinates(reg);
      Coordinates element = getElement(narrow, thread, reg);
      inThread[1] /= parts;
      element[1] /= parts;
      ASSERT_EQ(getElement(wide, thread, wide.findRegister(inThread)), element)
          << "seed " << seed;
    }
  }
}

// The fragments of mma.m16n8k16, as the PTX ISA gives them.
TEST(Layout, MatchesTheTensorCoreFragments) {
  Layout sum = Layout::mmaAccumulator({16, 8}, 1);
  Layout lhs = sum.mmaOperand(0, 16, 2);
  Layout rhs = sum.mmaOperand(1, 16, 2);
  for (int64_t lane = 0; lane < 32; ++lane) {
    int64_t group = lane / 4;
    int64_t pair = lane % 4 * 2;
    for (int64_t i = 0; i < 8; ++i)
      EXPECT_EQ(getElement(lhs, lane, i),
                (Coordinates{group + i / 2 % 2 * 8, pair + i % 2 + i / 4 * 8}));
    for (int64_t i = 0; i < 4; ++i) {
      EXPECT_EQ(getElement(rhs, lane, i),
                (Coordinates{pair + i % 2 + i / 2 * 8, group}));
      EXPECT_EQ(getElement(sum, lane, i),
                (Coordinates{group + i / 2 * 8, pair + i % 2}));
    }
  }
}

TEST(SharedLayout, IsOneToOneAndItsVectorsAreAlignedRuns) {
  for (unsigned seed = 0; seed < kSeeds; ++seed) {
    std::mt19937 random(seed);
    Coordinates shape = drawShape(random);
    Layout written = drawLayout(random, shape, 4);
    Layout read = drawLayout(random, shape, 4);
    int64_t bytes = drawPowerOf2(random, 0, 3);
    SharedLayout shared = SharedLayout::choose(written, read, bytes);

    std::set<int64_t> offsets;
    for (int64_t element = 0; element < shape[0] * shape[1]; ++element)
      offsets.insert(
          shared.getOffset({element / shape[1], element % shape[1]}));
    ASSERT_EQ(offsets.size(), shape[0] * shape[1]) << "seed " << seed;
    ASSERT_EQ(*offsets.rbegin() + bytes, shared.getBytes()) << "seed " << seed;

    SharedAccess access = SharedAccess::plan(written, shared, /*isRead=*/false);
    uint32_t thread = random() % 128;
    int64_t first = shared.getOffset(getElement(written, thread, 0));
    ASSERT_EQ(first % (bytes << access.together.size()), 0) << "seed " << seed;
    for (uint32_t next = 0; next < 1U << access.together.size(); ++next)
      ASSERT_EQ(shared.getOffset(
                    getElement(written, thread, access.together.apply(next))),
                first + next * bytes)
          << "seed " << seed;
  }
}

TEST(SharedLayout, FeedsLdmatrixWithoutConflictsInEitherOrder) {
  Layout sum = Layout::mmaAccumulator({128, 128}, 4);
  for (unsigned fastest : {0, 1}) {
    for (int64_t depth : {16, 32, 64}) {
      Layout written = Layout::blocked({128, depth}, fastest, 8, 4);
      Layout read = sum.mmaOperand(0, 16, 2);
      SharedLayout shared = SharedLayout::choose(written, read, 2, fastest);
      SharedAccess load = SharedAccess::plan(read, shared, /*isRead=*/true);
      SharedAccess store =
          SharedAccess::plan(written, shared, /*isRead=*/false);
      EXPECT_EQ(load.kind, fastest == 1 ? SharedAccess::Matrix
                                        : SharedAccess::TransposedMatrix);
      EXPECT_EQ(load.wavefronts, load.idealWavefronts);
      EXPECT_EQ(store.wavefronts, store.idealWavefronts);
    }
  }
}

// As the PTX ISA has it: bits 7 to 9 of an address flip its bits 4 to 6.
TEST(SharedLayout, MatchesTheSwizzleOfTensorMaps) {
  for (int64_t pitch : {32, 64, 128}) {
    SharedLayout shared = SharedLayout::swizzled({64, pitch / 2}, 2, 1);
    ASSERT_EQ(shared.getPitch(1), pitch);
    for (int64_t plain = 0; plain < 64 * pitch; plain += 2)
      ASSERT_EQ(shared.getOffset({plain / pitch, plain % pitch / 2}),
                plain ^ ((plain >> 3) & (pitch - 16)));
  }
}
