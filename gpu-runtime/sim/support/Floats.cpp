//===- Floats.cpp - Floating-point formats and rounding -------------------===//

#include "support/Floats.h"

#include <algorithm>
#include <limits>

namespace raddle::sim {

double decode(uint64_t bits, FloatFormat format) {
  if (format.fractionBits == f64Format.fractionBits)
    return std::bit_cast<double>(bits);
  if (format.fractionBits == f32Format.fractionBits)
    return toFloat(bits);
  double sign = bits & format.signBit() ? -1 : 1;
  uint64_t magnitude = bits & format.nan();
  if (format.hasInfinity && magnitude == format.largest() + 1)
    return sign * std::numeric_limits<double>::infinity();
  if (magnitude > format.largest())
    return std::numeric_limits<double>::quiet_NaN();
  uint64_t hiddenBit = uint64_t{1} << format.fractionBits;
  int exponent = static_cast<int>(magnitude >> format.fractionBits);
  uint64_t significand =
      (magnitude & (hiddenBit - 1)) | (exponent ? hiddenBit : 0);
  return sign * std::ldexp(static_cast<double>(significand),
                           std::max(exponent, 1) - format.bias() -
                               format.fractionBits);
}

static bool truncates(Rounding rounding, bool negative) {
  return rounding == Rounding::Zero ||
         rounding == (negative ? Rounding::Up : Rounding::Down);
}

/// Encodes significand * 2^scale.
static uint64_t encodeScaled(bool negative, uint64_t significand, int scale,
                             FloatFormat format, Rounding rounding,
                             bool finite) {
  uint64_t sign = negative ? format.signBit() : 0;
  if (significand == 0)
    return sign;
  int leadingZeros = std::countl_zero(significand);
  significand <<= leadingZeros;
  int exponent = scale + 63 - leadingZeros + format.bias();
  int dropped = 63 - format.fractionBits + std::max(1 - exponent, 0);

  constexpr uint64_t half = uint64_t{1} << 63;
  uint64_t kept = dropped < 64 ? significand >> dropped : 0;
  uint64_t rest = dropped <= 64 ? significand << (64 - dropped) : 1;
  if (rounding == Rounding::Nearest)
    kept += rest > half || (rest == half && (kept & 1));
  else if (rounding == Rounding::NearestAway)
    kept += rest >= half;
  else if (!truncates(rounding, negative))
    kept += rest != 0;

  // The hidden bit, and any carry out of the fraction, add to the exponent.
  uint64_t magnitude = (static_cast<uint64_t>(std::max(exponent - 1, 0))
                        << format.fractionBits) +
                       kept;
  if (magnitude > format.largest())
    magnitude =
        format.largest() + (finite || truncates(rounding, negative) ? 0 : 1);
  return sign | magnitude;
}

uint64_t encode(double value, FloatFormat format, Rounding rounding,
                bool finite) {
  auto bits = std::bit_cast<uint64_t>(value);
  if (format.fractionBits == f64Format.fractionBits)
    return bits;
  if (std::isnan(value))
    return format.nan();
  bool negative = std::signbit(value);
  if (std::isinf(value))
    return (negative ? format.signBit() : 0) |
           (format.largest() + (finite ? 0 : 1));
  constexpr uint64_t hiddenBit = uint64_t{1} << 52;
  int exponent = static_cast<int>(bits >> 52 & 0x7ff);
  return encodeScaled(negative,
                      (bits & (hiddenBit - 1)) | (exponent ? hiddenBit : 0),
                      std::max(exponent, 1) - 1075, format, rounding, finite);
}

uint64_t encodeInteger(bool negative, uint64_t magnitude, FloatFormat format,
                       Rounding rounding) {
  return encodeScaled(negative, magnitude, 0, format, rounding, false);
}

double roundToIntegral(double value, Rounding rounding) {
  switch (rounding) {
  case Rounding::Zero:
    return std::trunc(value);
  case Rounding::Down:
    return std::floor(value);
  case Rounding::Up:
    return std::ceil(value);
  default:
    return std::nearbyint(value);
  }
}

} // namespace raddle::sim
