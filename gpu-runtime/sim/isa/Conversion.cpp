//===- Conversion.cpp - cvt -----------------------------------------------===//

#include "isa/Lanewise.h"

#include <cfloat>

namespace raddle::sim {

namespace {

struct Conversion {
  Type to;
  Type from;
  std::optional<Rounding> rounding;
  std::optional<Rounding> integralRounding;
  bool flushes;
  bool saturates;
  bool staysFinite;
  bool clampsAtZero;

  double readFloat(uint64_t bits) const {
    double value = decode(bits, info(from).format);
    return flushes && from == Type::F32 ? flushBelow<double>(value, FLT_MIN)
                                        : value;
  }

  uint64_t floatToFloat(uint64_t bits) const {
    double value = readFloat(bits);
    if (integralRounding)
      value = roundToIntegral(value, *integralRounding);
    if (saturates)
      value = saturate(value);
    if (clampsAtZero && value <= 0)
      value = 0;
    uint64_t result = encode(value, info(to).format,
                             rounding.value_or(Rounding::Nearest), staysFinite);
    if (to == Type::TF32)
      return result << (f32Format.fractionBits - tf32Format.fractionBits);
    return flushes && to == Type::F32
               ? toBits(flushBelow(toFloat(result), FLT_MIN))
               : result;
  }

  uint64_t floatToInteger(uint64_t bits) const {
    double value = roundToIntegral(readFloat(bits), *integralRounding);
    uint32_t width = bitsOf(to);
    if (std::isnan(value))
      return from == Type::F64 || width == 64
                 ? extend(uint64_t{1} << (width - 1), width, isSigned(to))
                 : 0;
    uint64_t most = lowBits(width - isSigned(to));
    uint64_t least = isSigned(to) ? ~most : 0;
    if (value >= static_cast<double>(most))
      return most;
    if (value <= static_cast<double>(static_cast<int64_t>(least)))
      return least;
    return value < 0 ? static_cast<int64_t>(value)
                     : static_cast<uint64_t>(value);
  }

  uint64_t integerToFloat(uint64_t value) const {
    bool negative = isSigned(from) && value >> 63;
    uint64_t magnitude = negative ? -value : value;
    if (saturates)
      return encodeInteger(false, !negative && magnitude != 0, info(to).format,
                           *rounding);
    return encodeInteger(negative, magnitude, info(to).format, *rounding);
  }
};

} // namespace

/// `value` is extended to 64 bits as `from` says.
static uint64_t clampInteger(uint64_t value, Type from, uint32_t bits,
                             bool toSigned) {
  uint64_t most = lowBits(bits - toSigned);
  if (isSigned(from) && value >> 63)
    return toSigned ? std::max(value, ~most) : 0;
  return std::min(value, most);
}

static void emitIntegerConversion(Decoder &decoder, Type to, Type from) {
  if (decoder.accept("sat"))
    return emitScalar(
        decoder, {to, from}, 1,
        [=](const Scalars &x) {
          return clampInteger(x[0], from, bitsOf(to), isSigned(to));
        },
        Fit::OrWider);
  Operand result = decoder.result(to, Fit::OrWider);
  Operand source = decoder.source(from, Fit::OrWider);
  auto extender = [](Type type) {
    return [kept = lowBits(bitsOf(type)),
            sign = isSigned(type) ? uint64_t{1} << (bitsOf(type) - 1) : 0](
               uint64_t value) { return ((value & kept) ^ sign) - sign; };
  };
  decoder.emitVectorized([=, asSource = extender(from),
                          asResult = extender(to)](Warp &warp, Mask lanes) {
    Lanes<uint64_t> values = warp.readBits(source);
    for (uint64_t &value : values)
      value = asResult(asSource(value));
    warp.writeBits(result, values, lanes);
  });
}

/// Whether every register among the operands is as wide as its type.
static bool hasExactRegisters(Decoder &decoder, const Conversion &conversion) {
  auto fits = [&](size_t ahead, Type type) {
    const ptx::Expr &expr = decoder.peek(ahead);
    return !expr.is(ptx::Expr::Kind::Register) ||
           bitsOf(decoder.scope.routine.source->registers[expr.value]) ==
               bitsOf(type);
  };
  return fits(0, conversion.to) && fits(1, conversion.from);
}

template <typename Format>
static bool emitCommonHalf(Decoder &decoder, const Conversion &conversion,
                           Type scalar, Type pair) {
  Signature types = {conversion.to, conversion.from};
  if (conversion.from == scalar && conversion.to == Type::F32)
    emitLanewise(decoder, types,
                 [](uint32_t a) { return canonical(Format::widen(a)); });
  else if (conversion.from == Type::F32 && conversion.to == scalar)
    emitLanewise(decoder, types, [](float a) { return Format::narrow(a); });
  else if (conversion.from == Type::F32 && conversion.to == pair)
    emitLanewise(decoder, types, [](float a, float b) {
      return Format::narrow(a) << 16 | Format::narrow(b);
    });
  else
    return false;
  return true;
}

/// Vectorizes the conversions that kernels spend their time in.
static bool emitCommon(Decoder &decoder, const Conversion &conversion) {
  if (conversion.flushes || conversion.staysFinite || conversion.clampsAtZero ||
      conversion.integralRounding || !hasExactRegisters(decoder, conversion))
    return false;
  Signature types = {conversion.to, conversion.from};
  auto is = [&](Type to, Type from) {
    return conversion.to == to && conversion.from == from;
  };
  if (is(Type::F32, Type::F32) && conversion.saturates)
    emitLanewise(decoder, types, [](float a) { return saturate(a); });
  else if (is(Type::TF32, Type::F32) &&
           conversion.rounding == Rounding::NearestAway)
    emitLanewise(decoder, types, [](float a) {
      return (std::isnan(a) ? 0x7fffffff : toBits(a) + 0x1000) & ~0x1fffU;
    });
  else if (conversion.saturates ||
           conversion.rounding.value_or(Rounding::Nearest) != Rounding::Nearest)
    return false;
  else if (is(Type::F32, Type::S32))
    emitLanewise(decoder, types,
                 [](int32_t a) { return static_cast<float>(a); });
  else if (is(Type::F32, Type::F64))
    emitLanewise(decoder, types,
                 [](double a) { return canonical(static_cast<float>(a)); });
  else if (is(Type::F64, Type::F32))
    emitLanewise(decoder, types, [](float a) { return double{a}; });
  else
    return emitCommonHalf<Half>(decoder, conversion, Type::F16, Type::F16x2) ||
           emitCommonHalf<BFloat>(decoder, conversion, Type::BF16,
                                  Type::BF16x2);
  return true;
}

static void checkConversion(Decoder &decoder, const Conversion &conversion) {
  auto involves = [&](Signature types) {
    return std::ranges::any_of(types, [&](Type type) {
      return conversion.to == type || conversion.from == type;
    });
  };
  if (involves({Type::BF16, Type::BF16x2, Type::TF32}))
    decoder.requireSm(involves({Type::F32}) ? 80 : 90);
  if (involves({Type::E4M3x2, Type::E5M2x2}))
    decoder.requireSm(89);
  if (conversion.to == Type::F16x2 || conversion.clampsAtZero)
    decoder.requireSm(80);
  if (bitsOf(conversion.to) == 16 && info(conversion.to).elements == 2)
    decoder.require(conversion.staysFinite, "8-bit floats need .satfinite");
  if (!isFloat(conversion.to))
    decoder.require(conversion.integralRounding.has_value(),
                    "expected .rni, .rzi, .rmi or .rpi");
  else if (!isFloat(conversion.from) ||
           elementBits(conversion.to) < elementBits(conversion.from))
    decoder.require(conversion.rounding.has_value(),
                    "expected a rounding modifier");
  bool packs =
      info(conversion.to).elements == 2 && conversion.from == Type::F32;
  decoder.require(conversion.from != Type::TF32 &&
                      (packs || info(conversion.to).elements ==
                                    info(conversion.from).elements),
                  "there is no conversion between these types");
}

static void decodeConvert(Decoder &decoder) {
  Conversion conversion{};
  Type to = conversion.to = decoder.type();
  Type from = conversion.from = decoder.type();
  if (!isFloat(to) && !isFloat(from))
    return emitIntegerConversion(decoder, to, from);

  conversion.rounding =
      decoder.accept("rna") ? Rounding::NearestAway : decoder.rounding();
  for (auto [word, mode] :
       {std::pair("rni", Rounding::Nearest), std::pair("rzi", Rounding::Zero),
        std::pair("rmi", Rounding::Down), std::pair("rpi", Rounding::Up)})
    if (isFloat(from) && decoder.accept(word))
      conversion.integralRounding = mode;
  conversion.flushes = decoder.accept("ftz");
  conversion.saturates = decoder.accept("sat");
  conversion.staysFinite = decoder.accept("satfinite");
  conversion.clampsAtZero = decoder.accept("relu");
  checkConversion(decoder, conversion);
  if (emitCommon(decoder, conversion))
    return;

  bool takesTwo = info(to).elements > info(from).elements;
  emitScalar(
      decoder, {to, from}, takesTwo ? 2 : 1,
      [=](const Scalars &x) {
        if (!isFloat(from))
          return conversion.integerToFloat(x[0]);
        if (!isFloat(to))
          return conversion.floatToInteger(x[0]);
        if (info(to).elements == 1)
          return conversion.floatToFloat(x[0]);
        return conversion.floatToFloat(takesTwo ? x[0]
                                                : x[0] >> elementBits(from))
                   << elementBits(to) |
               conversion.floatToFloat(takesTwo ? x[1] : x[0]);
      },
      Fit::OrWider);
}

static void decodePack(Decoder &decoder) {
  decoder.expectAny("sat");
  Type to = decoder.type();
  Type from = decoder.type("s32");
  uint32_t bits = bitsOf(to);
  if (bits < 16)
    decoder.type("b32");
  emitScalar(decoder, {from}, bits < 16 ? 3 : 2, [=](const Scalars &x) {
    auto narrow = [&](uint64_t value) {
      return clampInteger(value, from, bits, isSigned(to)) & lowBits(bits);
    };
    return (x[2] << bits | narrow(x[0])) << bits | narrow(x[1]);
  });
}

Family conversionFamily() {
  return {"Conversion",
          {{"cvt", decodeConvert,
            "u8 u16 u32 u64 s8 s16 s32 s64 e4m3x2 e5m2x2 f16 f16x2 bf16 bf16x2 "
            "tf32 f32 f64"},
           {"cvt.pack", decodePack, "u4 u8 u16 s4 s8 s16", 72}}};
}

} // namespace raddle::sim
