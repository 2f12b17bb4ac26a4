//===- Integer.cpp - Integer arithmetic -----------------------------------===//

#include "isa/Lanewise.h"

namespace raddle::sim {

using Int128 = __int128_t;
using Uint128 = __uint128_t;

static int64_t asSigned(uint64_t value) { return static_cast<int64_t>(value); }

static uint64_t saturateToInt32(int64_t value) {
  return std::clamp<int64_t>(value, INT32_MIN, INT32_MAX);
}

static bool isLess(Type type, uint64_t a, uint64_t b) {
  return isSigned(type) ? asSigned(a) < asSigned(b) : a < b;
}

/// Takes operands that are already extended to 64 bits.
static uint64_t highProduct(Type type, uint64_t a, uint64_t b) {
  Uint128 product =
      isSigned(type) ? Int128{asSigned(a)} * asSigned(b) : Uint128{a} * b;
  return product >> bitsOf(type);
}

/// `add`, `sub` and `mad` with a carry in, a carry out or both.
static void emitWithCarry(Decoder &decoder, Type type, bool setsCarry) {
  decoder.require(bitsOf(type) >= 32 && info(type).elements == 1,
                  "a carry needs 32 or 64 bits");
  bool usesCarry = decoder.name().size() == 4;
  bool subtracts = decoder.name().starts_with("sub");
  bool multiplies = decoder.name().starts_with("mad");
  bool isHigh = multiplies && decoder.expectAny("lo hi") == "hi";
  Operand result = decoder.result(type);
  Operand first = decoder.source(type);
  Operand factor =
      multiplies ? decoder.source(type) : decoder.scope.constant(1, true);
  Operand second = decoder.source(type);
  decoder.emit([=](Warp &warp, Mask lanes) {
    uint32_t bits = bitsOf(type);
    Mask carryIn = usesCarry ? warp.read(carryFlag) : 0;
    Mask carryOut = 0;
    Lanes<uint64_t> values{};
    for (uint32_t lane : LanesOf{lanes}) {
      uint64_t a = extend(warp.readLane(first, lane), bits, isSigned(type));
      uint64_t b = extend(warp.readLane(factor, lane), bits, isSigned(type));
      Uint128 left = (isHigh ? highProduct(type, a, b) : a * b) & lowBits(bits);
      Uint128 right =
          Uint128{warp.readLane(second, lane)} + (carryIn >> lane & 1);
      Uint128 sum = subtracts ? left - right : left + right;
      values[lane] = sum;
      carryOut |= static_cast<Mask>(sum >> bits & 1) << lane;
    }
    warp.writeBits(result, values, lanes);
    if (setsCarry)
      warp.write(carryFlag, carryOut, lanes);
  });
}

static void decodeWithCarryIn(Decoder &decoder) {
  emitWithCarry(decoder, decoder.type(), decoder.accept("cc"));
}

static void decodeAddOrSubtract(Decoder &decoder) {
  Type type = decoder.type();
  bool subtracts = decoder.name() == "sub";
  if (decoder.accept("cc"))
    return emitWithCarry(decoder, type, true);
  if (type == Type::S32 && decoder.accept("sat"))
    return emitScalar(decoder, {type}, 2, [=](const Scalars &x) {
      return saturateToInt32(subtracts ? x[0] - x[1] : x[0] + x[1]);
    });
  if (info(type).elements == 2) {
    decoder.requireSm(90);
    return emitLanewise(decoder, {type}, [](uint32_t a, uint32_t b) {
      return ((a + b) & 0xffff) | ((a >> 16) + (b >> 16)) << 16;
    });
  }
  withWidth(type, [&]<typename T>(T) {
    if (subtracts)
      emitLanewise(decoder, {type}, [](T a, T b) { return a - b; });
    else
      emitLanewise(decoder, {type}, [](T a, T b) { return a + b; });
  });
}

template <typename T, typename Wide>
static void emitWideProduct(Decoder &decoder, Type type, Type wide, bool adds) {
  using Sum = std::make_unsigned_t<Wide>;
  if (adds)
    emitLanewise(decoder, {wide, type, type, wide}, [](T a, T b, Sum c) {
      return static_cast<Sum>(Wide{a} * b) + c;
    });
  else
    emitLanewise(decoder, {wide, type}, [](T a, T b) { return Wide{a} * b; });
}

static void emitWideProduct(Decoder &decoder, Type type, bool adds) {
  switch (type) {
  case Type::U16:
    return emitWideProduct<uint16_t, uint32_t>(decoder, type, Type::U32, adds);
  case Type::S16:
    return emitWideProduct<int16_t, int32_t>(decoder, type, Type::S32, adds);
  case Type::U32:
    return emitWideProduct<uint32_t, uint64_t>(decoder, type, Type::U64, adds);
  case Type::S32:
    return emitWideProduct<int32_t, int64_t>(decoder, type, Type::S64, adds);
  default:
    decoder.fail(".wide needs 16 or 32 bits");
  }
}

static void emitHighProduct(Decoder &decoder, Type type, bool adds) {
  if (!adds && type == Type::U32)
    return emitLanewise(decoder, {type},
                        [](uint32_t a, uint32_t b) -> uint32_t {
                          return uint64_t{a} * b >> 32;
                        });
  if (!adds && type == Type::S32)
    return emitLanewise(decoder, {type}, [](int32_t a, int32_t b) -> int32_t {
      return int64_t{a} * b >> 32;
    });
  bool saturates = adds && type == Type::S32 && decoder.accept("sat");
  emitScalar(decoder, {type}, adds ? 3 : 2, [=](const Scalars &x) {
    uint64_t sum = highProduct(type, x[0], x[1]) + x[2];
    return saturates ? saturateToInt32(sum) : sum;
  });
}

static void decodeMultiply(Decoder &decoder) {
  Type type = decoder.type();
  bool adds = decoder.name() == "mad";
  if (adds && decoder.accept("cc"))
    return emitWithCarry(decoder, type, true);
  std::string_view part = decoder.expectAny("lo hi wide");
  if (part == "wide")
    return emitWideProduct(decoder, type, adds);
  if (part == "hi")
    return emitHighProduct(decoder, type, adds);
  withWidth(type, [&]<typename T>(T) {
    if (adds)
      emitLanewise(decoder, {type}, [](T a, T b, T c) { return (a * b) + c; });
    else
      emitLanewise(decoder, {type}, [](T a, T b) { return a * b; });
  });
}

static void decodeMultiply24(Decoder &decoder) {
  Type type = decoder.type();
  bool adds = decoder.name() == "mad24";
  bool isHigh = decoder.expectAny("lo hi") == "hi";
  bool saturates = adds && isHigh && type == Type::S32 && decoder.accept("sat");
  emitScalar(decoder, {type}, adds ? 3 : 2, [=](const Scalars &x) {
    uint64_t product =
        extend(x[0], 24, isSigned(type)) * extend(x[1], 24, isSigned(type));
    uint64_t sum = (isHigh ? asSigned(product) >> 16 : product) + x[2];
    return saturates ? saturateToInt32(sum) : sum;
  });
}

/// PTX leaves division by zero unspecified, with no trap. Here it gives -1.
static void decodeDivide(Decoder &decoder) {
  Type type = decoder.type();
  bool isRemainder = decoder.name() == "rem";
  withIntegerType(type, [&]<typename T>(T) {
    emitLanewise(decoder, {type}, [=](T a, T b) -> T {
      if (b == 0)
        return ~T{0};
      if (std::is_signed_v<T> && b == static_cast<T>(-1))
        return isRemainder ? 0 : -static_cast<uint64_t>(a);
      return isRemainder ? a % b : a / b;
    });
  });
}

static void decodeNegateOrAbsolute(Decoder &decoder) {
  Type type = decoder.type();
  bool isAlways = decoder.name() == "neg";
  uint32_t signShift = bitsOf(type) - 1;
  withWidth(type, [&]<typename T>(T) {
    emitLanewise(decoder, {type}, [=](T a) {
      return isAlways || (a >> signShift & 1) ? -a : a;
    });
  });
}

static void decodeMinimumOrMaximum(Decoder &decoder) {
  Type type = decoder.type();
  bool isMaximum = decoder.name() == "max";
  bool clampsAtZero = isSigned(type) && decoder.accept("relu");
  if (clampsAtZero || info(type).elements == 2) {
    decoder.requireSm(90);
    return emitScalar(
        decoder, {type}, 2, perElement(type, [=](const Scalars &x) {
          uint64_t chosen = isLess(type, x[0], x[1]) == isMaximum ? x[1] : x[0];
          return clampsAtZero && asSigned(chosen) < 0 ? 0 : chosen;
        }));
  }
  withIntegerType(type, [&]<typename T>(T) {
    emitLanewise(decoder, {type},
                 [=](T a, T b) { return (a < b) == isMaximum ? b : a; });
  });
}

static void decodeAbsoluteDifference(Decoder &decoder) {
  Type type = decoder.type();
  emitScalar(decoder, {type}, 3, [=](const Scalars &x) {
    return x[2] + (isLess(type, x[0], x[1]) ? x[1] - x[0] : x[0] - x[1]);
  });
}

static void decodeDotProduct(Decoder &decoder) {
  bool isSignedA = isSigned(decoder.type());
  bool isSignedB = isSigned(decoder.type());
  uint32_t count = decoder.name() == "dp4a" ? 4 : 2;
  uint32_t shiftB = count == 2 && decoder.expectAny("lo hi") == "hi" ? 16 : 0;
  emitScalar(decoder, {Type::B32}, 3, [=](const Scalars &x) {
    uint32_t bitsA = 32 / count;
    uint64_t sum = x[2];
    for (uint32_t index = 0; index < count; ++index)
      sum += extend(x[0] >> (index * bitsA), bitsA, isSignedA) *
             extend(x[1] >> (shiftB + (index * 8)), 8, isSignedB);
    return sum;
  });
}

Family integerFamily() {
  constexpr std::string_view scalar = "u16 u32 u64 s16 s32 s64";
  constexpr std::string_view packed = "u16 u32 u64 s16 s32 s64 u16x2 s16x2";
  constexpr std::string_view words = "u32 u64 s32 s64";
  return {"Integer arithmetic",
          {{"add", decodeAddOrSubtract, packed},
           {"sub", decodeAddOrSubtract, scalar},
           {"mul", decodeMultiply, scalar},
           {"mad", decodeMultiply, scalar},
           {"addc", decodeWithCarryIn, words},
           {"subc", decodeWithCarryIn, words},
           {"madc", decodeWithCarryIn, words},
           {"mul24", decodeMultiply24, "u32 s32"},
           {"mad24", decodeMultiply24, "u32 s32"},
           {"div", decodeDivide, scalar},
           {"rem", decodeDivide, scalar},
           {"abs", decodeNegateOrAbsolute, "s16 s32 s64"},
           {"neg", decodeNegateOrAbsolute, "s16 s32 s64"},
           {"min", decodeMinimumOrMaximum, packed},
           {"max", decodeMinimumOrMaximum, packed},
           {"sad", decodeAbsoluteDifference, scalar},
           {"dp4a", decodeDotProduct, "u32 s32"},
           {"dp2a", decodeDotProduct, "u32 s32"}}};
}

} // namespace raddle::sim
