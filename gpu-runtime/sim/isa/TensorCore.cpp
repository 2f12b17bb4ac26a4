//===- TensorCore.cpp - How tensor cores sum floats -----------------------===//
//
// `Summation::step` is the definition. A tile takes the same steps in vectors
// of floats and integers, which are exact unless a block's largest exponent is
// extreme or not a number's. Only such elements go through `step`.
//
//===----------------------------------------------------------------------===//

#include "isa/TensorCore.h"

#include <algorithm>
#include <cstring>

namespace raddle::sim {

//===----------------------------------------------------------------------===//
// The definition
//===----------------------------------------------------------------------===//

namespace {

struct Generation {
  uint32_t firstSm;
  /// Of each operand, in one step.
  uint32_t blockBytes;
  int32_t alignedBits;
  int32_t floorOfF32;
  /// What f8 keeps, in aligning and in its result; 0 for as much as the others.
  int32_t bitsOfF8;
  bool hasF8Mma;
};

} // namespace

constexpr std::array<Generation, 4> generations = {{
    {120, 32, 25, -133, 0, true},
    {90, 32, 25, -133, 13, false},
    {89, 16, 24, -132, 13, true},
    {0, 16, 24, -132, 0, false},
}};
constexpr int32_t floorOfF16 = -21;

static int32_t leastExponent(Type type) { return 1 - info(type).format.bias(); }

Summation Summation::of(uint32_t sm, MatrixUnit unit, Type a, Type b,
                        Type accumulator) {
  const Generation &chip = *std::ranges::find_if(
      generations, [&](const Generation &row) { return sm >= row.firstSm; });
  bool isEmulated = bitsOf(a) == 8 && unit == MatrixUnit::Mma && !chip.hasF8Mma;
  if (isEmulated)
    a = b = Type::F16;
  bool isShort = bitsOf(a) == 8 && chip.bitsOfF8 != 0;
  bool isHalf = accumulator == Type::F16;
  // ptxas takes wmma's tf32 four at a time on every chip.
  bool isByFour = unit == MatrixUnit::Wmma && a == Type::TF32;
  return {.blockDepth = isByFour ? 4 : chip.blockBytes / bytesOf(a),
          .alignedBits = isShort ? chip.bitsOfF8 : chip.alignedBits,
          .resultBits =
              isShort && !isHalf ? chip.bitsOfF8 : f32Format.fractionBits,
          .isHalf = isHalf,
          .floor = isHalf ? floorOfF16 : chip.floorOfF32,
          .leastOfA = leastExponent(a),
          .leastOfB = leastExponent(b),
          .leastOfC = leastExponent(accumulator),
          .isEmulated = isEmulated};
}

/// These stand out in any sum of two exponents, and the second wins.
constexpr int32_t exponentOfZero = -2000;
constexpr int32_t exponentOfSpecial = 8000;

static int32_t exponentOf(float value, int32_t least) {
  auto field = static_cast<int32_t>(toBits(value) >> 23 & 0xff);
  int32_t exponent =
      field == 0xff ? exponentOfSpecial : std::max(field - 127, least);
  return value == 0 ? exponentOfZero : exponent;
}

/// Clears all but the first `bits` of the fraction.
static double cut(double value, int32_t bits) {
  return std::bit_cast<double>(std::bit_cast<uint64_t>(value) &
                               ~lowBits(f64Format.fractionBits - bits));
}

float Summation::step(std::span<const float> a, std::span<const float> b,
                      float c) const {
  int32_t largest = std::max(floor, exponentOf(c, leastOfC));
  double plain = c;
  for (size_t k = 0; k < a.size(); ++k) {
    largest = std::max(largest,
                       exponentOf(a[k], leastOfA) + exponentOf(b[k], leastOfB));
    plain += double{a[k]} * b[k];
  }
  if (!std::isfinite(plain))
    return canonical(static_cast<float>(plain));

  double scale = std::ldexp(1.0, alignedBits - largest);
  double sum = std::trunc(c * scale);
  for (size_t k = 0; k < a.size(); ++k)
    sum += std::trunc(double{a[k]} * b[k] * scale);
  sum /= scale;
  // Adding zero is for the sign: no result is -0.
  if (isHalf)
    return Half::widen(encode(sum, f16Format, Rounding::Nearest)) + 0.0F;
  if (std::fabs(sum) >= 0x1p128)
    return std::copysign(INFINITY, sum);
  return toFloat(encode(sum, {8, resultBits}, Rounding::Zero)
                 << (f32Format.fractionBits - resultBits)) +
         0.0F;
}

//===----------------------------------------------------------------------===//
// A tile at a time
//===----------------------------------------------------------------------===//

/// Calls `body`, compiled for AVX2 where the host has it.
template <typename Body>
static void vectorized(Body body) {
#ifdef __x86_64__
  if (__builtin_cpu_supports("avx2"))
    return [&]() __attribute__((target("avx2"), flatten)) { body(); }();
#endif
  body();
}

using Floats [[gnu::vector_size(32)]] = float;
using Integers [[gnu::vector_size(32)]] = int32_t;
using Words [[gnu::vector_size(32)]] = uint32_t;
using Shorts [[gnu::vector_size(32)]] = int16_t;

/// Between these, no product or scale that matters leaves the normal floats.
constexpr int32_t leastOrdinary = -90;
constexpr int32_t mostOrdinary = 120;

static float powerOfTwo(int32_t exponent) {
  return toFloat((exponent + 127) << 23);
}

/// Each element's largest exponent among the products from `first` to `last`.
/// Each word works on two k at once.
[[gnu::always_inline]] static inline void
findLargest(const int16_t *ofA, const uint32_t *ofB, uint32_t first,
            uint32_t last, Tile<int32_t> &largest) {
  for (uint32_t top = 0; top < 16; top += 8) {
    Shorts maxima[8];
    std::ranges::fill(maxima, Shorts{} + int16_t{exponentOfZero});
    for (uint32_t k = first; k < last; k += 2) {
      Words even, odd;
      std::memcpy(&even, &ofB[8 * k], sizeof(even));
      std::memcpy(&odd, &ofB[8 * (k + 1)], sizeof(odd));
      auto columns = reinterpret_cast<Shorts>((even & 0xffff) | odd << 16);
      const int16_t *rows = &ofA[positionInA(top, k)];
#pragma GCC unroll 8
      for (size_t row = 0; row < 8; ++row) {
        uint32_t pair;
        std::memcpy(&pair, &rows[4 * row], sizeof(pair));
        Shorts sums = columns + reinterpret_cast<Shorts>(Words{} + pair);
        maxima[row] = sums > maxima[row] ? sums : maxima[row];
      }
    }
#pragma GCC unroll 8
    for (size_t row = 0; row < 8; ++row) {
      auto pairs = reinterpret_cast<Words>(maxima[row]);
      Integers odd = reinterpret_cast<Integers>(pairs) >> 16;
      Integers even = reinterpret_cast<Integers>(pairs << 16) >> 16;
      Integers larger = odd > even ? odd : even;
      std::memcpy(&largest[8 * (top + row)], &larger, sizeof(larger));
    }
  }
}

/// Sums `c`, if any, and the products from `first` to `last`, each scaled and
/// cut to an integer.
[[gnu::always_inline]] static inline void
sumAligned(const float *a, const float *b, const float *c, uint32_t first,
           uint32_t last, const Tile<float> &scales, Tile<int32_t> &totals) {
  for (uint32_t top = 0; top < 16; top += 4) {
    Floats scale[4];
    Words sums[4] = {};
#pragma GCC unroll 4
    for (size_t row = 0; row < 4; ++row) {
      std::memcpy(&scale[row], &scales[8 * (top + row)], sizeof(Floats));
      if (!c)
        continue;
      Floats start;
      std::memcpy(&start, &c[8 * (top + row)], sizeof(start));
      sums[row] = reinterpret_cast<Words>(
          __builtin_convertvector(start * scale[row], Integers));
    }
    for (uint32_t k = first; k < last; k += 4) {
      const float *rows = &a[positionInA(top, k)];
      const float *columns = &b[8 * k];
#pragma GCC unroll 4
      for (size_t next = 0; next < 4; ++next) {
        Floats column;
        std::memcpy(&column, &columns[8 * next], sizeof(column));
#pragma GCC unroll 4
        for (size_t row = 0; row < 4; ++row)
          sums[row] += reinterpret_cast<Words>(__builtin_convertvector(
              rows[(4 * row) + next] * column * scale[row], Integers));
      }
    }
    std::memcpy(&totals[8 * top], sums, sizeof(sums));
  }
}

/// Makes floats of the sums of two `halves`, which count `units`.
[[gnu::always_inline]] static inline void
normalize(const Summation &summation,
          const std::array<Tile<int32_t>, 2> &halves, const Tile<float> &units,
          Tile<float> &tile) {
  auto sumAt = [&](size_t at) {
    return static_cast<double>(halves[0][at]) + halves[1][at];
  };
  const int32_t bits = summation.resultBits;
  if (!summation.isHalf) {
    for (size_t at = 0; at < tile.size(); ++at)
      tile[at] = static_cast<float>(cut(sumAt(at), bits)) * units[at];
    return;
  }
  for (size_t at = 0; at < tile.size(); ++at) {
    // Rounding to odd first makes two roundings the same as one.
    double kept = cut(sumAt(at), bits);
    float odd = toFloat(toBits(kept) | (kept != sumAt(at)));
    tile[at] = Half::widen(Half::narrow(odd * units[at])) + 0.0F;
  }
}

static bool isOrdinary(int32_t largest) {
  return largest < exponentOfZero / 2 ||
         (largest >= leastOrdinary && largest <= mostOrdinary);
}

[[gnu::noinline]] static float stepAt(const Summation &summation,
                                      const float *a, const float *b,
                                      uint32_t first, uint32_t last,
                                      uint32_t at, float c) {
  std::array<float, FloatMultiplier::deepest> row, column;
  for (uint32_t k = first; k < last; ++k) {
    row[k - first] = a[positionInA(at / 8, k)];
    column[k - first] = b[(8 * k) + (at % 8)];
  }
  return summation.step({row.data(), last - first}, column, c);
}

/// Adds the block from `first` to `last`, given its products' `largest`.
[[gnu::always_inline]] static inline void
addBlock(const Summation summation, const float *a, const float *b,
         uint32_t first, uint32_t last, Tile<int32_t> &largest,
         Tile<float> &tile) {
  const int32_t least = std::max(summation.floor, leastOrdinary);
  alignas(32) Tile<float> scales, units;
  uint32_t exceptions = 0;
  for (size_t at = 0; at < tile.size(); ++at) {
    largest[at] =
        std::max(largest[at], exponentOf(tile[at], summation.leastOfC));
    exceptions |= !isOrdinary(largest[at]);
    int32_t exponent = std::min(std::max(largest[at], least), mostOrdinary);
    scales[at] = powerOfTwo(summation.alignedBits - exponent);
    units[at] = powerOfTwo(exponent - summation.alignedBits);
  }
  // A whole block of more than 8 could overflow an int32_t.
  uint32_t middle = last - first > 8 ? (first + last) / 2 : last;
  alignas(32) std::array<Tile<int32_t>, 2> halves;
  sumAligned(a, b, tile.data(), first, middle, scales, halves[0]);
  sumAligned(a, b, nullptr, middle, last, scales, halves[1]);
  if (!exceptions) [[likely]]
    return normalize(summation, halves, units, tile);
  Tile<float> before = tile;
  normalize(summation, halves, units, tile);
  for (uint32_t at = 0; at < tile.size(); ++at)
    if (!isOrdinary(largest[at]))
      tile[at] = stepAt(summation, a, b, first, last, at, before[at]);
}

FloatMultiplier::FloatMultiplier(const Summation &summation, const float *a,
                                 uint32_t depth)
    : summation(summation), a(a), depth(depth) {
  vectorized([=, this, least = summation.leastOfA] {
    uint32_t any = 0;
    for (size_t at = 0; at < 16 * depth; ++at) {
      exponentsOfA[at] = exponentOf(a[at], least);
      any |= std::bit_cast<uint32_t>(a[at]);
    }
    isZero = any == 0;
  });
}

/// Whether `tile` is +0, and stays so when multiples of zero by `b` are added.
[[gnu::always_inline]] static inline bool
staysZero(const float *b, uint32_t depth, const Tile<float> &tile) {
  uint32_t any = 0;
  for (size_t at = 0; at < 8 * depth; ++at)
    any |= !std::isfinite(b[at]);
  for (float sum : tile)
    any |= std::bit_cast<uint32_t>(sum);
  return any == 0;
}

void FloatMultiplier::sumBlocks(const float *b, Tile<float> &tile) const {
  vectorized([=, this, &tile, least = summation.leastOfB] {
    // The rows that pad a skinny matrix are most of its work.
    if (isZero && staysZero(b, depth, tile))
      return;
    alignas(32) std::array<uint32_t, size_t{8} * deepest> exponentsOfB;
    for (size_t at = 0; at < 8 * depth; ++at)
      exponentsOfB[at] = exponentOf(b[at], least);
    for (uint32_t first = 0; first < depth; first += summation.blockDepth) {
      uint32_t last = std::min(first + summation.blockDepth, depth);
      alignas(32) Tile<int32_t> largest;
      findLargest(exponentsOfA.data(), exponentsOfB.data(), first, last,
                  largest);
      addBlock(summation, a, b, first, last, largest, tile);
    }
  });
}

void FloatMultiplier::accumulate(const float *b, Tile<float> &tile) const {
  if (!summation.isEmulated)
    return sumBlocks(b, tile);
  Tile<float> products{};
  sumBlocks(b, products);
  for (size_t at = 0; at < tile.size(); ++at)
    tile[at] = canonical(tile[at] + products[at]);
}

} // namespace raddle::sim
