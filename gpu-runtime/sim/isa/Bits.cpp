//===- Bits.cpp - Logic, shifts and bit fields ----------------------------===//

#include "isa/Lanewise.h"

namespace raddle::sim {

template <typename Operation>
static void decodeLogic(Decoder &decoder) {
  Type type = decoder.type();
  if (type != Type::Pred)
    return withWidth(type, [&]<typename T>(T) {
      emitLanewise(decoder, {type}, [](T a, T b) { return Operation()(a, b); });
    });
  Predicate result = decoder.predicateResult();
  Predicate a = decoder.predicateSource();
  Predicate b = decoder.predicateSource();
  decoder.emit([=](Warp &warp, Mask lanes) {
    warp.write(result, Operation()(warp.read(a), warp.read(b)), lanes);
  });
}

static void decodeNot(Decoder &decoder) {
  Type type = decoder.type();
  if (type != Type::Pred)
    return withWidth(type, [&]<typename T>(T) {
      emitLanewise(decoder, {type}, [](T a) { return ~a; });
    });
  Predicate result = decoder.predicateResult();
  Predicate a = decoder.predicateSource();
  decoder.emit([=](Warp &warp, Mask lanes) {
    warp.write(result, ~warp.read(a), lanes);
  });
}

static void decodeLogicalNot(Decoder &decoder) {
  emitScalar(decoder, {decoder.type()}, 1,
             [](const Scalars &x) { return x[0] == 0; });
}

static void decodeLookUpLogic(Decoder &decoder) {
  Type type = decoder.type();
  Operand result = decoder.result(type);
  std::array sources = {decoder.source(type), decoder.source(type),
                        decoder.source(type)};
  uint32_t table = decoder.immediate(0, 255);
  decoder.emitVectorized([=](Warp &warp, Mask lanes) {
    auto a = warp.read<uint32_t>(sources[0]);
    auto b = warp.read<uint32_t>(sources[1]);
    auto c = warp.read<uint32_t>(sources[2]);
    Lanes<uint32_t> values{};
    for (uint32_t row : LanesOf{table})
      for (uint32_t lane = 0; lane < warpSize; ++lane)
        values[lane] |= (row & 4 ? a[lane] : ~a[lane]) &
                        (row & 2 ? b[lane] : ~b[lane]) &
                        (row & 1 ? c[lane] : ~c[lane]);
    warp.write(result, values, lanes);
  });
}

static void decodeShiftLeft(Decoder &decoder) {
  Type type = decoder.type();
  withWidth(type, [&]<typename T>(T) {
    emitLanewise(decoder, {type, type, Type::U32}, [](T a, uint32_t count) {
      return count < 8 * sizeof(T) ? a << count : 0;
    });
  });
}

static void decodeShiftRight(Decoder &decoder) {
  Type type = decoder.type();
  withIntegerType(type, [&]<typename T>(T) {
    emitLanewise(decoder, {type, type, Type::U32},
                 [](T a, uint32_t count) -> T {
                   constexpr uint32_t most = (8 * sizeof(T)) - 1;
                   return count <= most || std::is_signed_v<T>
                              ? a >> (count < most ? count : most)
                              : 0;
                 });
  });
}

static void decodeFunnelShift(Decoder &decoder) {
  bool isLeft = decoder.expectAny("l r") == "l";
  bool clamps = decoder.expectAny("clamp wrap") == "clamp";
  emitLanewise(decoder, {decoder.type()},
               [=](uint32_t low, uint32_t high, uint32_t count) -> uint32_t {
                 uint32_t shift = clamps ? std::min(count, 32U) : count % 32;
                 return (uint64_t{high} << 32 | low) >>
                        (isLeft ? 32 - shift : shift);
               });
}

static void decodePopulationCount(Decoder &decoder) {
  emitScalar(decoder, {Type::U32, decoder.type()}, 1,
             [](const Scalars &x) { return std::popcount(x[0]); });
}

static void decodeLeadingZeros(Decoder &decoder) {
  Type type = decoder.type();
  emitScalar(decoder, {Type::U32, type}, 1, [=](const Scalars &x) {
    return bitsOf(type) - std::bit_width(x[0]);
  });
}

static void decodeFindHighest(Decoder &decoder) {
  Type type = decoder.type();
  bool givesShift = decoder.accept("shiftamt");
  emitScalar(decoder, {Type::U32, type}, 1, [=](const Scalars &x) -> uint32_t {
    uint32_t width =
        std::bit_width(isSigned(type) && x[0] >> 63 ? ~x[0] : x[0]);
    return givesShift && width != 0 ? bitsOf(type) - width : width - 1;
  });
}

static void decodeFindNthSet(Decoder &decoder) {
  Type type = decoder.type();
  emitScalar(decoder, {type, type, Type::U32, Type::S32}, 3,
             [](const Scalars &x) -> uint64_t {
               auto offset = static_cast<int64_t>(x[2]);
               int64_t remaining = std::max<int64_t>(std::abs(offset), 1);
               for (uint64_t position = x[1]; position < 32;
                    position += offset > 0 ? 1 : -1) {
                 if ((x[0] >> position & 1) && --remaining == 0)
                   return position;
                 if (offset == 0)
                   break;
               }
               return UINT32_MAX;
             });
}

static void decodeReverse(Decoder &decoder) {
  Type type = decoder.type();
  emitScalar(decoder, {type}, 1, [=](const Scalars &x) {
    uint64_t reversed = 0;
    for (uint32_t bit = 0; bit < bitsOf(type); ++bit)
      reversed = reversed << 1 | (x[0] >> bit & 1);
    return reversed;
  });
}

template <typename T>
static T extractField(T value, uint32_t start, uint32_t length) {
  using Unsigned = std::make_unsigned_t<T>;
  constexpr uint32_t bits = 8 * sizeof(T);
  // Moving the field to the top first lets the shift down extend its sign.
  uint32_t end = std::min(start + length, bits);
  T atTop = static_cast<Unsigned>(value) << ((bits - end) % bits);
  T field = atTop >> std::min(bits - end + start, bits - 1);
  return length == 0 || (std::is_unsigned_v<T> && start >= bits) ? 0 : field;
}

static void decodeExtractField(Decoder &decoder) {
  Type type = decoder.type();
  withWidth(type, [&]<typename T>(T) {
    emitLanewise(
        decoder, {type, type, Type::U32},
        [withSign = isSigned(type)](T a, uint32_t start, uint32_t length) -> T {
          if (withSign)
            return extractField<std::make_signed_t<T>>(a, start & 255,
                                                       length & 255);
          return extractField(a, start & 255, length & 255);
        });
  });
}

static void decodeInsertField(Decoder &decoder) {
  Type type = decoder.type();
  emitScalar(decoder, {type, type, type, Type::U32}, 4, [](const Scalars &x) {
    uint32_t start = x[2] & 255;
    if (start >= 64)
      return x[1];
    uint64_t field = lowBits(x[3] & 255) << start;
    return (x[1] & ~field) | (x[0] << start & field);
  });
}

static void decodeExtend(Decoder &decoder) {
  Type type = decoder.type();
  bool clamps = decoder.expectAny("clamp wrap") == "clamp";
  emitScalar(decoder, {type, type, Type::U32}, 2, [=](const Scalars &x) {
    uint32_t bits = clamps ? std::min<uint64_t>(x[1], 32) : x[1] % 32;
    return bits == 0 ? 0 : extend(x[0], bits, isSigned(type));
  });
}

static void decodeMask(Decoder &decoder) {
  bool clamps = decoder.expectAny("clamp wrap") == "clamp";
  emitScalar(decoder, {decoder.type()}, 2, [=](const Scalars &x) {
    auto limit = [&](uint64_t value) {
      return clamps ? std::min<uint64_t>(value, 32) : value % 32;
    };
    return lowBits(limit(x[1])) << limit(x[0]);
  });
}

static uint32_t permuteBytes(uint32_t low, uint32_t high, uint32_t selectors) {
  uint32_t result = 0;
  for (uint32_t index = 0; index < 4; ++index, selectors >>= 4) {
    uint32_t byte =
        (selectors & 4 ? high : low) >> (8 * (selectors & 3)) & 0xff;
    result |= (selectors & 8 ? (byte >> 7) * 0xff : byte) << (8 * index);
  }
  return result;
}

static void decodePermute(Decoder &decoder) {
  // Each mode has four fixed selectors, of which the operand picks one.
  static constexpr std::array<std::pair<std::string_view, uint64_t>, 6> modes =
      {{{"f4e", 0x6543'5432'4321'3210},
        {"b4e", 0x0123'7012'6701'5670},
        {"rc8", 0x3333'2222'1111'0000},
        {"ecl", 0x3333'3222'3211'3210},
        {"ecr", 0x3210'2210'1110'0000},
        {"rc16", 0x3232'1010'3232'1010}}};
  Type type = decoder.type();
  for (auto [name, selectors] : modes)
    if (decoder.accept(name))
      return emitScalar(
          decoder, {type}, 3, [all = selectors](const Scalars &x) {
            return permuteBytes(x[0], x[1], all >> (16 * (x[2] & 3)));
          });
  emitLanewise(decoder, {type}, [](uint32_t a, uint32_t b, uint32_t c) {
    return permuteBytes(a, b, c);
  });
}

Family bitFamily() {
  constexpr std::string_view logical = "pred b16 b32 b64";
  return {"Logic, shifts and bit fields",
          {{"and", decodeLogic<std::bit_and<>>, logical},
           {"or", decodeLogic<std::bit_or<>>, logical},
           {"xor", decodeLogic<std::bit_xor<>>, logical},
           {"not", decodeNot, logical},
           {"cnot", decodeLogicalNot, "b16 b32 b64"},
           {"lop3", decodeLookUpLogic, "b32"},
           {"shl", decodeShiftLeft, "b16 b32 b64"},
           {"shr", decodeShiftRight, "b16 b32 b64 u16 u32 u64 s16 s32 s64"},
           {"shf", decodeFunnelShift, "b32"},
           {"popc", decodePopulationCount, "b32 b64"},
           {"clz", decodeLeadingZeros, "b32 b64"},
           {"bfind", decodeFindHighest, "u32 u64 s32 s64"},
           {"fns", decodeFindNthSet, "b32"},
           {"brev", decodeReverse, "b32 b64"},
           {"bfe", decodeExtractField, "u32 u64 s32 s64"},
           {"bfi", decodeInsertField, "b32 b64"},
           {"szext", decodeExtend, "u32 s32"},
           {"bmsk", decodeMask, "b32"},
           {"prmt", decodePermute, "b32"}}};
}

} // namespace raddle::sim
