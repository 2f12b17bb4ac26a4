//===- Floats.h - Floating-point formats and rounding -----------*- C++ -*-===//
//
// `encode` and `decode` handle every format and rounding mode. The inline
// functions are branch-free forms of the common cases, which vectorize.
//
//===----------------------------------------------------------------------===//

#ifndef RADDLE_SIM_SUPPORT_FLOATS_H
#define RADDLE_SIM_SUPPORT_FLOATS_H

#include <bit>
#include <cmath>
#include <cstdint>

namespace raddle::sim {

enum class Rounding : uint8_t { Nearest, Zero, Down, Up, NearestAway };

struct FloatFormat {
  int exponentBits;
  int fractionBits;
  /// Without infinities the top exponent holds numbers, all but one NaN.
  bool hasInfinity = true;

  constexpr int bias() const { return (1 << (exponentBits - 1)) - 1; }
  constexpr uint64_t signBit() const {
    return uint64_t{1} << (exponentBits + fractionBits);
  }
  constexpr uint64_t nan() const { return signBit() - 1; }
  constexpr uint64_t largest() const {
    return nan() - (hasInfinity ? uint64_t{1} << fractionBits : 1);
  }
};

constexpr FloatFormat e4m3Format{4, 3, false};
constexpr FloatFormat e5m2Format{5, 2};
constexpr FloatFormat f16Format{5, 10};
constexpr FloatFormat bf16Format{8, 7};
constexpr FloatFormat tf32Format{8, 10};
constexpr FloatFormat f32Format{8, 23};
constexpr FloatFormat f64Format{11, 52};

double decode(uint64_t bits, FloatFormat format);

/// With `finite`, whatever is too large becomes the largest finite value.
uint64_t encode(double value, FloatFormat format, Rounding rounding,
                bool finite = false);
uint64_t encodeInteger(bool negative, uint64_t magnitude, FloatFormat format,
                       Rounding rounding);
double roundToIntegral(double value, Rounding rounding);

inline uint32_t toBits(float value) { return std::bit_cast<uint32_t>(value); }
inline float toFloat(uint32_t bits) { return std::bit_cast<float>(bits); }

/// Single-precision instructions give this one NaN, whatever came in.
inline float canonical(float value) {
  return std::isnan(value) ? toFloat(0x7fffffff) : value;
}
inline double canonical(double value) { return value; }

/// Flushes to zero below `least`; a `least` of zero keeps everything.
template <typename T>
T flushBelow(T value, T least) {
  return std::fabs(value) < least ? std::copysign(T{0}, value) : value;
}

/// Clamps to [0, 1], and NaN to 0.
template <typename T>
T saturate(T value) {
  T positive = value > 0 ? value : 0;
  return positive < 1 ? positive : 1;
}

/// PTX's minimum: NaN loses to a number, and -0 is less than +0.
template <typename T>
T minimumNumber(T a, T b) {
  return a < b || std::isnan(b) || (a == b && std::copysign(T{1}, a) < 0) ? a
                                                                          : b;
}
template <typename T>
T maximumNumber(T a, T b) {
  return a > b || std::isnan(b) || (a == b && std::copysign(T{1}, b) < 0) ? a
                                                                          : b;
}

struct Half {
  static constexpr float leastNormal = 0x1p-14F;

  static float widen(uint32_t bits) {
    uint32_t magnitude = bits & 0x7fff;
    uint32_t normal =
        (magnitude << 13) + (magnitude >= 0x7c00 ? 224U << 23 : 112U << 23);
    float subnormal =
        static_cast<float>(static_cast<int32_t>(magnitude)) * 0x1p-24F;
    return toFloat((magnitude < 0x400 ? toBits(subnormal) : normal) |
                   (bits & 0x8000) << 16);
  }

  static uint32_t narrow(float value) {
    uint32_t magnitude = toBits(value) & 0x7fffffff;
    // Floats next to one half are spaced like f16's subnormals.
    uint32_t subnormal = toBits(toFloat(magnitude) + 0.5F) - toBits(0.5F);
    uint32_t normal =
        (magnitude - (112U << 23) + 0xfff + (magnitude >> 13 & 1)) >> 13;
    uint32_t bounded = normal < 0x7c00 ? normal : 0x7c00;
    uint32_t rounded = magnitude < toBits(leastNormal) ? subnormal : bounded;
    return magnitude > 0x7f800000 ? 0x7fff
                                  : rounded | (toBits(value) >> 16 & 0x8000);
  }
};

struct BFloat {
  static constexpr float leastNormal = 0x1p-126F;

  static float widen(uint32_t bits) { return toFloat(bits << 16); }

  static uint32_t narrow(float value) {
    uint32_t bits = toBits(value);
    return std::isnan(value) ? 0x7fff
                             : (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
  }
};

} // namespace raddle::sim

#endif // RADDLE_SIM_SUPPORT_FLOATS_H
