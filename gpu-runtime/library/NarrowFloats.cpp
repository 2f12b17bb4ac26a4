#include "NarrowFloats.h"

#include <algorithm>
#include <bit>
#include <cmath>

using raddle_runtime::FloatFormat;

namespace {
struct Encoding {
  int mantissaBits;
  int leastExponent;
  uint32_t sign;
  /// The pattern after the largest number: infinity, or NaN if it has none.
  uint32_t overflow;
  uint32_t nan;
};
} // namespace

static Encoding getEncoding(FloatFormat format) {
  if (format == FloatFormat::BF16)
    return {7, -126, 0x8000, 0x7f80, 0x7fc0};
  if (format == FloatFormat::F8E5M2)
    return {2, -14, 0x80, 0x7c, 0x7e};
  return {3, -6, 0x80, 0x7f, 0x7f};
}

extern "C" double raddleWidenFloat(FloatFormat format, uint32_t bits) {
  auto [mantissaBits, leastExponent, sign, overflow, nan] = getEncoding(format);
  uint32_t magnitude = bits & (sign - 1);
  int binade = std::max<int>((magnitude >> mantissaBits) - 1, 0);
  double value = std::ldexp(magnitude - (binade << mantissaBits),
                            leastExponent + binade - mantissaBits);
  if (magnitude >= overflow)
    value = magnitude == overflow && overflow != nan ? INFINITY : NAN;
  return bits & sign ? -value : value;
}

extern "C" uint32_t raddleNarrowFloat(FloatFormat format, double value) {
  auto [mantissaBits, leastExponent, sign, overflow, nan] = getEncoding(format);
  uint32_t magnitude = std::isnan(value) ? nan : overflow;
  if (std::isfinite(value)) {
    int exponent = std::max(std::ilogb(value), leastExponent);
    // A mantissa that rounds up carries into the exponent by itself.
    auto steps = static_cast<uint32_t>(
        std::nearbyint(std::ldexp(std::abs(value), mantissaBits - exponent)));
    magnitude = std::min(((exponent - leastExponent) << mantissaBits) + steps,
                         overflow);
  }
  return std::signbit(value) ? magnitude | sign : magnitude;
}

// NOLINTBEGIN(bugprone-reserved-identifier): LLVM calls these by name.
// libgcc has them only from version 13. The result is the low half of a float.
extern "C" float __truncdfbf2(double value) {
  return std::bit_cast<float>(raddleNarrowFloat(FloatFormat::BF16, value));
}
extern "C" float __truncsfbf2(float value) { return __truncdfbf2(value); }
// NOLINTEND(bugprone-reserved-identifier)
