//===- TensorCore.h - How tensor cores sum floats ---------------*- C++ -*-===//
//
// A tensor core adds a block of exact products and the accumulator in one step.
// It aligns all of them to the largest exponent, cuts each toward zero after a
// fixed number of bits, adds exactly, and cuts the sum toward zero again (or
// rounds it to nearest, for f16). A product's exponent is the sum of its
// operands', so its significand may reach 4. docs/simulator-arithmetic.md has
// the sources.
//
//===----------------------------------------------------------------------===//

#ifndef RADDLE_SIM_ISA_TENSORCORE_H
#define RADDLE_SIM_ISA_TENSORCORE_H

#include "ptx/Type.h"

#include <span>

namespace raddle::sim {

enum class MatrixUnit : uint8_t { Mma, Wmma, Wgmma };

/// How one instruction sums on one chip.
struct Summation {
  static Summation of(uint32_t sm, MatrixUnit unit, Type a, Type b,
                      Type accumulator);

  /// One step, for one element. Handles every value, but slowly.
  float step(std::span<const float> a, std::span<const float> b, float c) const;

  uint32_t blockDepth;
  /// Kept below the largest exponent while aligning.
  int32_t alignedBits;
  /// The fraction that an f32 result keeps.
  int32_t resultBits;
  bool isHalf;
  /// No block is aligned below this exponent.
  int32_t floor;
  /// A subnormal counts with the least exponent of its type.
  int32_t leastOfA, leastOfB, leastOfC;
  /// The chip has no f8 `mma`. ptxas converts to f16, sums the lower and then
  /// the upper halves of the registers from zero, and adds C as an `add` does.
  bool isEmulated;
};

/// A 16x8 accumulator, row by row.
template <typename T>
using Tile = std::array<T, size_t{16} * 8>;

/// Where A keeps an element: in groups of four k, as `mma`'s registers do. B is
/// plain rows of 8.
constexpr uint32_t positionInA(uint32_t row, uint32_t k) {
  return (k / 4 * 64) + (4 * row) + (k % 4);
}

/// Multiplies one 16 x `depth` A by any number of `depth` x 8 Bs.
class FloatMultiplier {
public:
  static constexpr uint32_t deepest = 64;

  /// `a` must outlive the multiplier.
  FloatMultiplier(const Summation &summation, const float *a, uint32_t depth);

  void accumulate(const float *b, Tile<float> &tile) const;

private:
  void sumBlocks(const float *b, Tile<float> &tile) const;

  Summation summation;
  const float *a;
  uint32_t depth;
  bool isZero = false;
  alignas(32) std::array<int16_t, size_t{16} * deepest> exponentsOfA;
};

} // namespace raddle::sim

#endif // RADDLE_SIM_ISA_TENSORCORE_H
