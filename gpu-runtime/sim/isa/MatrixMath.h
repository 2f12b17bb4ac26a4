//===- MatrixMath.h - What the tensor-core instructions share ---*- C++ -*-===//
//
// Products of the narrow types are exact in f32. They are summed in a fixed
// order, rounding to nearest, and the accumulator is added last. PTX leaves
// that order and rounding open, so the last bits may differ from a GPU's.
//
// The loops are forced inline, which puts them in their caller's AVX2 form.
//
//===----------------------------------------------------------------------===//

#ifndef RADDLE_SIM_ISA_MATRIXMATH_H
#define RADDLE_SIM_ISA_MATRIXMATH_H

#include "isa/Decoder.h"

namespace raddle::sim {

struct MatrixShape {
  /// Takes a modifier such as `m16n8k16`.
  static MatrixShape decode(Decoder &decoder);

  uint32_t m = 0;
  uint32_t n = 0;
  uint32_t k = 0;
};

/// The oldest chip whose tensor cores take `type`.
uint32_t smForMatrixType(Type type);

void checkMatrixTypes(Decoder &decoder, Type a, Type b, Type accumulator);

const std::array<float, 256> &valuesOfFloat8(Type type);

/// Element `index` of each of `count` words. T is float, or int32_t for the
/// integer types.
template <typename T>
[[gnu::always_inline]] inline void
widenElements(Type type, const uint32_t *words, size_t count, uint32_t index,
              T *values) {
  auto each = [&](auto widen) __attribute__((always_inline)) {
    for (size_t position = 0; position < count; ++position)
      values[position] = widen(words[position]);
  };
  const uint32_t bits = bitsOf(type);
  const uint32_t shift = index * bits;
  if constexpr (std::is_integral_v<T>) {
    if (isSigned(type))
      each([=](uint32_t word) {
        return static_cast<int32_t>(word << (32 - bits - shift)) >> (32 - bits);
      });
    else
      each([=](uint32_t word) {
        return word << (32 - bits - shift) >> (32 - bits);
      });
  } else if (type == Type::F16) {
    each([=](uint32_t word) { return Half::widen(word >> shift); });
  } else if (type == Type::BF16) {
    each([=](uint32_t word) { return BFloat::widen(word >> shift); });
  } else if (bits == 32) {
    each([kept = type == Type::TF32 ? ~0x1fffU : ~0U](uint32_t word) {
      return toFloat(word & kept);
    });
  } else {
    each([=, &table = valuesOfFloat8(type)](uint32_t word) {
      return table[word >> shift & 0xff];
    });
  }
}

inline int32_t addToAccumulator(int32_t sum, int32_t accumulator,
                                bool saturates) {
  int64_t exact = int64_t{sum} + accumulator;
  return saturates ? std::clamp<int64_t>(exact, INT32_MIN, INT32_MAX) : exact;
}

inline float addToAccumulator(float sum, float accumulator, bool) {
  return canonical(sum + accumulator);
}

/// A 16x8 tile as `mma` and `wgmma` keep it. With g = lane / 4 and t = lane %
/// 4, plane 2h + i holds row g + 8h, column 2t + i.
template <typename T>
using TilePlanes = std::array<Lanes<T>, 4>;

/// Where a tile's column sits in a row of `multiplyTile`'s B: the even ones
/// first.
constexpr uint32_t positionOfColumn(uint32_t column) {
  return (column / 2) + (column % 2 * 4);
}

/// The product of a 16 x `depth` A and a `depth` x 8 B. `a(row, k)` gives an
/// element, and `b(k)` points to a row in the order of `positionOfColumn`.
template <typename T, typename A, typename B>
[[gnu::always_inline]] inline TilePlanes<T>
multiplyTile(uint32_t rows, uint32_t depth, A a, B b) {
  using Vector [[gnu::vector_size(8 * sizeof(T))]] = T;
  TilePlanes<T> planes{};
  for (uint32_t half = 0; half < rows / 8; ++half) {
    Vector sums[8] = {};
    for (uint32_t k = 0; k < depth; ++k) {
      Vector row;
      std::memcpy(&row, b(k), sizeof(row));
#pragma GCC unroll 8
      for (uint32_t g = 0; g < 8; ++g)
        sums[g] += a((8 * half) + g, k) * row;
    }
#pragma GCC unroll 8
    for (uint32_t g = 0; g < 8; ++g)
      for (uint32_t t = 0; t < 4; ++t) {
        planes[2 * half][(4 * g) + t] = sums[g][t];
        planes[(2 * half) + 1][(4 * g) + t] = sums[g][4 + t];
      }
  }
  return planes;
}

/// Adds the registers `c`, if any, to the first `planes` of `sums`, and writes
/// the registers `d`. Two f16 planes share a register.
template <typename T>
[[gnu::always_inline]] inline void
accumulateTile(Warp &warp, TilePlanes<T> &sums, uint32_t planes,
               const Operand *c, Type cType, const Operand *d, Type dType,
               bool saturates) {
  for (uint32_t plane = 0; c && plane < planes; ++plane) {
    uint32_t perRegister = cType == Type::F16 ? 2 : 1;
    Lanes<uint32_t> words = warp.read<uint32_t>(c[plane / perRegister]);
    Lanes<T> old;
    widenElements(cType, words.data(), warpSize, plane % perRegister,
                  old.data());
    for (uint32_t lane = 0; lane < warpSize; ++lane)
      sums[plane][lane] =
          addToAccumulator(sums[plane][lane], old[lane], saturates);
  }
  if (dType != Type::F16) {
    for (uint32_t plane = 0; plane < planes; ++plane)
      warp.write(d[plane], sums[plane], allLanes);
    return;
  }
  for (uint32_t plane = 0; plane < planes; plane += 2) {
    Lanes<uint32_t> pairs;
    for (uint32_t lane = 0; lane < warpSize; ++lane)
      pairs[lane] = Half::narrow(sums[plane][lane]) |
                    Half::narrow(sums[plane + 1][lane]) << 16;
    warp.write(d[plane / 2], pairs, allLanes);
  }
}

} // namespace raddle::sim

#endif // RADDLE_SIM_ISA_MATRIXMATH_H
