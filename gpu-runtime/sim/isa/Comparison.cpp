//===- Comparison.cpp - Comparisons and selections ------------------------===//

#include "isa/Lanewise.h"

#include <cfloat>

namespace raddle::sim {

namespace {

/// The outcomes for which a comparison is true, each as all lanes or none.
struct Relation {
  Mask less, equal, greater, unordered;
};

} // namespace

static Relation decodeRelation(Decoder &decoder, Type type) {
  static constexpr std::array<std::pair<std::string_view, std::string_view>, 18>
      outcomes = {{{"eq", "="},
                   {"ne", "<>"},
                   {"lt", "<"},
                   {"le", "<="},
                   {"gt", ">"},
                   {"ge", ">="},
                   {"lo", "<"},
                   {"ls", "<="},
                   {"hi", ">"},
                   {"hs", ">="},
                   {"equ", "=?"},
                   {"neu", "<>?"},
                   {"ltu", "<?"},
                   {"leu", "<=?"},
                   {"gtu", ">?"},
                   {"geu", ">=?"},
                   {"num", "<=>"},
                   {"nan", "?"}}};
  std::string_view name = decoder.expectAny(
      isFloat(type) ? "eq ne lt le gt ge equ neu ltu leu gtu geu num nan"
                    : "eq ne lt le gt ge lo ls hi hs");
  std::string_view listed = std::ranges::find(outcomes, name, [](auto &entry) {
                              return entry.first;
                            })->second;
  auto has = [&](char outcome) {
    return listed.find(outcome) != std::string_view::npos ? allLanes : 0;
  };
  return {has('<'), has('='), has('>'), has('?')};
}

template <typename T, typename Prepare>
static void emitComparison(Decoder &decoder, Relation relation,
                           Predicate result, Operand a, Operand b,
                           Prepare prepare) {
  decoder.emitVectorized([=](Warp &warp, Mask lanes) {
    Mask holds = 0;
    for (uint32_t lane = 0; lane < warpSize; ++lane) {
      auto x = prepare(warp.readLane<T>(a, lane));
      auto y = prepare(warp.readLane<T>(b, lane));
      Mask ordered = (x < y ? relation.less : 0) |
                     (x == y ? relation.equal : 0) |
                     (x > y ? relation.greater : 0);
      if constexpr (std::is_floating_point_v<decltype(x)>)
        ordered |= std::isunordered(x, y) ? relation.unordered : 0;
      holds |= ordered & laneBit(lane);
    }
    warp.write(result, holds, lanes);
  });
}

template <typename Format>
static void emitHalfComparison(Decoder &decoder, Relation relation,
                               std::span<const Predicate> results, Operand a,
                               Operand b, bool flushes) {
  float least = flushes ? Format::leastNormal : 0;
  for (uint32_t element = 0; element < results.size(); ++element)
    emitComparison<uint32_t>(
        decoder, relation, results[element], a, b, [=](uint32_t bits) {
          return flushBelow(Format::widen(bits >> (16 * element)), least);
        });
}

/// Takes two operands and compares them into a predicate for each element.
static void emitComparison(Decoder &decoder, Type type,
                           std::span<const Predicate> results) {
  Relation relation = decodeRelation(decoder, type);
  bool flushes = isFloat(type) && decoder.accept("ftz");
  Operand a = decoder.source(type);
  Operand b = decoder.source(type);
  if (!isFloat(type)) {
    withIntegerType(type, [&]<typename T>(T) {
      emitComparison<T>(decoder, relation, results[0], a, b, std::identity());
    });
  } else if (type == Type::F64) {
    emitComparison<double>(decoder, relation, results[0], a, b,
                           std::identity());
  } else if (type == Type::F32) {
    emitComparison<float>(decoder, relation, results[0], a, b,
                          [least = flushes ? FLT_MIN : 0](float value) {
                            return flushBelow(value, least);
                          });
  } else if (type == Type::F16 || type == Type::F16x2) {
    emitHalfComparison<Half>(decoder, relation, results, a, b, flushes);
  } else {
    decoder.requireSm(90);
    emitHalfComparison<BFloat>(decoder, relation, results, a, b, flushes);
  }
}

/// Compares, then applies any `.and`, `.or` or `.xor`. The second result is
/// for a packed type's upper element, and otherwise for the opposite relation.
static void emitCombinedComparison(Decoder &decoder, Type type,
                                   std::array<Predicate, 2> results) {
  std::array raw = {decoder.scope.registers.scratchPredicate(),
                    decoder.scope.registers.scratchPredicate()};
  emitComparison(decoder, type, std::span(raw).first(info(type).elements));
  if (info(type).elements == 1)
    raw[1] = {raw[0].index, allLanes};
  std::string_view logic = decoder.acceptAny("and or xor");
  Predicate other = logic.empty() ? Predicate{} : decoder.predicateSource();
  decoder.emit([=, isOr = logic == "or", isXor = logic == "xor"](Warp &warp,
                                                                 Mask lanes) {
    Mask with = warp.read(other);
    for (size_t index = 0; index < results.size(); ++index) {
      Mask holds = warp.read(raw[index]);
      Mask either = isOr ? holds | with : holds ^ with;
      warp.write(results[index], isOr || isXor ? either : holds & with, lanes);
    }
  });
}

static void decodeSetPredicate(Decoder &decoder) {
  Type type = decoder.type();
  auto [first, second] = decoder.takePair();
  std::array result = {decoder.predicateResult(first)};
  if (second.is(ptx::Expr::Kind::Sink) && decoder.operandsLeft() == 2 &&
      info(type).elements == 1)
    emitComparison(decoder, type, result);
  else
    emitCombinedComparison(decoder, type,
                           {result[0], decoder.predicateResult(second)});
}

static void decodeSet(Decoder &decoder) {
  Type resultType = decoder.type();
  Type type = decoder.type();
  Operand result = decoder.result(resultType);
  std::array holds = {decoder.scope.registers.scratchPredicate(),
                      decoder.scope.registers.scratchPredicate()};
  emitCombinedComparison(decoder, type, holds);
  uint32_t elements = info(type).elements;
  uint64_t truth = isFloat(resultType)
                       ? encode(1, info(resultType).format, Rounding::Nearest)
                       : lowBits(32 / elements);
  decoder.emit([=](Warp &warp, Mask lanes) {
    Lanes<uint64_t> values{};
    for (uint32_t element = 0; element < elements; ++element)
      for (uint32_t lane : LanesOf{warp.read(holds[element])})
        values[lane] |= truth << (16 * element);
    warp.writeBits(result, values, lanes);
  });
}

static void decodeSelect(Decoder &decoder) {
  Type type = decoder.type();
  Operand result = decoder.result(type);
  Operand a = decoder.source(type);
  Operand b = decoder.source(type);
  Predicate condition = decoder.predicateSource();
  withWidth(type, [&]<typename T>(T) {
    decoder.emitVectorized([=](Warp &warp, Mask lanes) {
      Mask holds = warp.read(condition);
      Lanes<T> values;
      for (uint32_t lane = 0; lane < warpSize; ++lane) {
        T chosen = T{0} - (holds >> lane & 1);
        values[lane] = (warp.readLane<T>(a, lane) & chosen) |
                       (warp.readLane<T>(b, lane) & ~chosen);
      }
      warp.write(result, values, lanes);
    });
  });
}

static void decodeSelectBySign(Decoder &decoder) {
  Type type = decoder.type();
  Type tested = decoder.type("s32 f32");
  float least = tested == Type::F32 && decoder.accept("ftz") ? FLT_MIN : 0;
  emitScalar(decoder, {type, type, type, tested}, 3, [=](const Scalars &x) {
    bool holds = tested == Type::F32 ? flushBelow(toFloat(x[2]), least) >= 0
                                     : x[2] >> 63 == 0;
    return holds ? x[0] : x[1];
  });
}

Family comparisonFamily() {
  constexpr std::string_view plain =
      "b16 b32 b64 u16 u32 u64 s16 s32 s64 f32 f64";
  constexpr std::string_view all =
      "b16 b32 b64 u16 u32 u64 s16 s32 s64 f16 f16x2 bf16 bf16x2 f32 f64";
  return {"Comparison and selection",
          {{"setp", decodeSetPredicate, all},
           {"set", decodeSet, all},
           {"selp", decodeSelect, plain},
           {"slct", decodeSelectBySign, plain}}};
}

} // namespace raddle::sim
