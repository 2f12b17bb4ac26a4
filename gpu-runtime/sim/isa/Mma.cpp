//===- Mma.cpp - mma.sync -------------------------------------------------===//
//
// With g = lane / 4, t = lane % 4 and e elements to a register, element i of
//   A's register r is row g + 8 (r % 2), k = 4e (r / 2) + e t + i, and of
//   B's register r is column g,          k = 4e r + e t + i.
// With 8 rows there is no r % 2. An f64 counts as e = 1.
//
//===----------------------------------------------------------------------===//

#include "isa/MatrixMath.h"

namespace raddle::sim {

namespace {

struct Mma {
  MatrixShape shape;
  Type dType, aType, bType, cType;
  std::vector<Operand> d, a, b, c;
  bool saturates = false;
  /// For single bits: count where they differ, not where both are set.
  bool countsDifferences = false;

  uint32_t halves() const { return shape.m / 8; }
};

} // namespace

constexpr uint32_t deepest = 64;

template <typename T>
static void multiplyNarrow(Warp &warp, const Mma &mma) {
  const uint32_t perRegister = 32 / bitsOf(mma.aType);
  // Both are indexed by a k of their own: 4 (e r + i) + t.
  std::array<std::array<T, size_t{2} * warpSize>, deepest / 4> a;
  std::array<std::array<T, 8>, deepest> b;
  for (uint32_t index = 0; index < mma.b.size(); ++index) {
    std::array<Lanes<uint32_t>, 2> aWords;
    for (uint32_t half = 0; half < mma.halves(); ++half)
      aWords[half] = warp.read<uint32_t>(mma.a[(index * mma.halves()) + half]);
    Lanes<uint32_t> bWords;
#pragma GCC unroll 32
    for (uint32_t lane = 0; lane < warpSize; ++lane)
      bWords[(8 * (lane % 4)) + positionOfColumn(lane / 4)] =
          warp.readLane<uint32_t>(mma.b[index], lane);
    for (uint32_t element = 0; element < perRegister; ++element) {
      uint32_t group = (index * perRegister) + element;
      for (uint32_t half = 0; half < mma.halves(); ++half)
        widenElements(mma.aType, aWords[half].data(), warpSize, element,
                      &a[group][half * warpSize]);
      Lanes<T> rows;
      widenElements(mma.bType, bWords.data(), warpSize, element, rows.data());
      std::memcpy(&b[4 * group], &rows, sizeof(rows));
    }
  }
  TilePlanes<T> sums = multiplyTile<T>(
      mma.shape.m, mma.shape.k,
      [&](uint32_t row, uint32_t k) { return a[k / 4][(4 * row) + (k % 4)]; },
      [&](uint32_t k) { return b[k].data(); });
  accumulateTile(warp, sums, 2 * mma.halves(), mma.c.data(), mma.cType,
                 mma.d.data(), mma.dType, mma.saturates);
}

/// For f64 and single bits. `step(sum, a, b)` takes one register of each.
template <typename T, typename Step>
static void multiplyByRegister(Warp &warp, const Mma &mma, Step step) {
  TilePlanes<T> sums;
  for (uint32_t plane = 0; plane < mma.d.size(); ++plane) {
    sums[plane] = warp.read<T>(mma.c[plane]);
    for (uint32_t lane = 0; lane < warpSize; ++lane) {
      uint32_t column = (2 * (lane % 4)) + (plane % 2);
      for (uint32_t index = 0; index < mma.b.size(); ++index)
        for (uint32_t t = 0; t < 4; ++t)
          sums[plane][lane] =
              step(sums[plane][lane],
                   warp.readLane<T>(mma.a[(index * mma.halves()) + (plane / 2)],
                                    (lane & ~3U) + t),
                   warp.readLane<T>(mma.b[index], (4 * column) + t));
    }
  }
  for (uint32_t plane = 0; plane < mma.d.size(); ++plane)
    warp.write(mma.d[plane], sums[plane], allLanes);
}

static void checkMma(Decoder &decoder, const Mma &mma) {
  auto [m, n, k] = mma.shape;
  uint32_t bits = bitsOf(mma.aType);
  // The depth that one register of B covers.
  uint32_t unit = bits == 64 ? 4 : 128 / bits;
  bool isDeeper = k == 2 * unit || (bits == 64 && k == 4 * unit);
  bool isSmall = m == 8 && k == unit && (bits == 64 || !isFloat(mma.aType));
  decoder.require(n == 8 && (isSmall || (m == 16 && (k == unit || isDeeper))),
                  "no such shape for this type");
  checkMatrixTypes(decoder, mma.aType, mma.bType, mma.cType);
  checkMatrixTypes(decoder, mma.aType, mma.bType, mma.dType);
  decoder.requireSm(std::max(smForMatrixType(mma.aType), 75U));
  if (!isSmall && (isDeeper || mma.aType != Type::F16))
    decoder.requireSm(bits == 64 ? 90 : 80);
}

static void decodeMma(Decoder &decoder) {
  decoder.expectAny("sync");
  decoder.expectAny("aligned");
  Mma mma;
  mma.shape = MatrixShape::decode(decoder);
  decoder.require(decoder.expectAny("row col") == "row" &&
                      decoder.expectAny("row col") == "col",
                  "expected .row.col");
  mma.dType = decoder.type("f16 f32 f64 s32");
  mma.aType = decoder.type();
  mma.bType = decoder.type();
  mma.cType = decoder.type("f16 f32 f64 s32");
  checkMma(decoder, mma);
  if (mma.aType == Type::B1) {
    mma.countsDifferences = decoder.expectAny("and xor") == "xor";
    decoder.expectAny("popc");
  } else if (!isFloat(mma.aType)) {
    mma.saturates = decoder.accept("satfinite");
  }

  auto registerType = [](Type type) {
    return type == Type::F32 || type == Type::F64 ? type : Type::B32;
  };
  auto count = [&](uint32_t elements, Type type) {
    return elements * bitsOf(type) / bitsOf(registerType(type)) / warpSize;
  };
  auto [m, n, k] = mma.shape;
  mma.d = decoder.results(count(m * n, mma.dType), registerType(mma.dType));
  mma.a = decoder.sources(count(m * k, mma.aType), registerType(mma.aType));
  mma.b = decoder.sources(count(k * n, mma.bType), registerType(mma.bType));
  mma.c = decoder.sources(count(m * n, mma.cType), registerType(mma.cType));

  auto emit = [&](auto multiply) {
    decoder.emitVectorized([=](Warp &warp, Mask lanes) {
      if (warp.gatherWholeWarp(lanes))
        multiply(warp, mma);
    });
  };
  if (mma.aType == Type::F64) {
    emit([](Warp &warp, const Mma &mma) {
      multiplyByRegister<double>(warp, mma, [](double sum, double a, double b) {
        return std::fma(a, b, sum);
      });
    });
    decoder.roundLastStep(decoder.rounding().value_or(Rounding::Nearest));
  } else if (mma.aType == Type::B1) {
    emit([](Warp &warp, const Mma &mma) {
      multiplyByRegister<uint32_t>(
          warp, mma, [&](uint32_t sum, uint32_t a, uint32_t b) {
            return sum + std::popcount(mma.countsDifferences ? a ^ b : a & b);
          });
    });
  } else if (isFloat(mma.aType)) {
    emit([](Warp &warp, const Mma &mma) { multiplyNarrow<float>(warp, mma); });
  } else {
    emit(
        [](Warp &warp, const Mma &mma) { multiplyNarrow<int32_t>(warp, mma); });
  }
}

Family mmaFamily() {
  return {
      "Tensor cores, by warp",
      {{"mma", decodeMma, "f16 bf16 tf32 f64 e4m3 e5m2 u8 s8 u4 s4 b1", 70}}};
}

} // namespace raddle::sim
