//===- Float.cpp - Single- and double-precision arithmetic ----------------===//
//
// The `.approx` instructions take the host's result, which is well within the
// error that PTX allows but not the hardware's bit for bit.
//
//===----------------------------------------------------------------------===//

#include "isa/Lanewise.h"

#include <cfloat>

namespace raddle::sim {

/// Emits `operation` with `.ftz` and `.sat` applied around it.
template <typename T, typename... Args, typename Operation>
static void emitFloat(Decoder &decoder, Type type, bool maySaturate,
                      Operation operation) {
  bool flushes = decoder.accept("ftz");
  bool saturates = maySaturate && type == Type::F32 && decoder.accept("sat");
  T least = flushes ? std::numeric_limits<T>::min() : 0;
  if (!flushes && !saturates)
    return emitLanewise(decoder, {type}, [=](Args... operands) {
      return canonical(operation(operands...));
    });
  emitLanewise(decoder, {type}, [=](Args... operands) {
    T value = flushBelow(operation(flushBelow(operands, least)...), least);
    return saturates ? saturate(value) : canonical(value);
  });
}

template <typename Body>
static void withFloatType(Type type, Body body) {
  if (type == Type::F32)
    body(float{});
  else
    body(double{});
}

static void emitPackedPair(Decoder &decoder) {
  decoder.requireSm(100);
  std::string_view name = decoder.name();
  float least = decoder.accept("ftz") ? FLT_MIN : 0;
  emitScalar(decoder, {Type::F32x2}, name == "fma" ? 3 : 2,
             perElement(Type::F32x2, [=, letter = name[0]](const Scalars &x) {
               float a = flushBelow(toFloat(x[0]), least);
               float b = flushBelow(toFloat(x[1]), least);
               float value = letter == 'a' ? a + b : a - b;
               if (letter == 'm')
                 value = a * b;
               else if (letter == 'f')
                 value = std::fma(a, b, flushBelow(toFloat(x[2]), least));
               return toBits(canonical(flushBelow(value, least)));
             }));
}

/// The `.f32.f16` and `.f32.bf16` forms, where only the last operand is f32.
static void emitMixedPrecision(Decoder &decoder) {
  decoder.requireSm(100);
  Type narrow = decoder.type("f16 bf16");
  bool multiplies = decoder.name() == "fma";
  bool subtracts = decoder.name() == "sub";
  bool saturates = decoder.accept("sat");
  decoder.require(multiplies || subtracts || decoder.name() == "add",
                  "it takes one type");
  auto widen = narrow == Type::F16 ? Half::widen : BFloat::widen;
  emitScalar(decoder,
             {Type::F32, narrow, multiplies ? narrow : Type::F32, Type::F32},
             multiplies ? 3 : 2, [=](const Scalars &x) {
               float last = toFloat(x[multiplies ? 2 : 1]);
               float value = std::fma(widen(x[0]), multiplies ? widen(x[1]) : 1,
                                      subtracts ? -last : last);
               return toBits(saturates ? saturate(value) : canonical(value));
             });
}

template <typename Operation>
static void decodeBinary(Decoder &decoder) {
  Type type = decoder.type();
  if (type == Type::F32x2)
    emitPackedPair(decoder);
  else if (type == Type::F32 && decoder.hasType())
    emitMixedPrecision(decoder);
  else
    withFloatType(type, [&]<typename T>(T) {
      emitFloat<T, T, T>(decoder, type, true, Operation());
    });
  decoder.roundLastStep(decoder.rounding().value_or(Rounding::Nearest));
}

static Rounding expectRounding(Decoder &decoder) {
  std::optional<Rounding> rounding = decoder.rounding();
  decoder.require(rounding.has_value(), "expected a rounding modifier");
  return *rounding;
}

static void decodeMultiplyAdd(Decoder &decoder) {
  Type type = decoder.type();
  if (type == Type::F32x2)
    emitPackedPair(decoder);
  else if (type == Type::F32 && decoder.hasType())
    emitMixedPrecision(decoder);
  else
    withFloatType(type, [&]<typename T>(T) {
      emitFloat<T, T, T, T>(decoder, type, true,
                            [](T a, T b, T c) { return std::fma(a, b, c); });
    });
  decoder.roundLastStep(expectRounding(decoder));
}

static void decodeDivide(Decoder &decoder) {
  Type type = decoder.type();
  // This form multiplies by a reciprocal, which is zero for a huge divisor.
  if (type == Type::F32 && decoder.accept("approx"))
    return emitFloat<float, float, float>(
        decoder, type, false, [](float a, float b) {
          return std::fabs(b) > 0x1p126F ? a * std::copysign(0.0F, b) : a / b;
        });
  withFloatType(type, [&]<typename T>(T) {
    emitFloat<T, T, T>(decoder, type, false, std::divides<>());
  });
  if (type != Type::F32 || !decoder.accept("full"))
    decoder.roundLastStep(expectRounding(decoder));
}

/// The `.approx.ftz.f64` forms read and write only the upper 32 bits.
static void emitCoarseDouble(Decoder &decoder, bool takesRoot) {
  emitScalar(decoder, {Type::F64}, 1, [=](const Scalars &x) {
    constexpr uint64_t upper = ~lowBits(32);
    double value = flushBelow(std::bit_cast<double>(x[0] & upper), DBL_MIN);
    value = flushBelow(1 / (takesRoot ? std::sqrt(value) : value), DBL_MIN);
    return (std::isnan(value) ? f64Format.nan()
                              : std::bit_cast<uint64_t>(value)) &
           upper;
  });
}

static void decodeReciprocalOrRoot(Decoder &decoder) {
  Type type = decoder.type();
  bool isApproximate = decoder.accept("approx");
  bool takesRoot = decoder.name() != "rcp";
  bool inverts = decoder.name() != "sqrt";
  if (type == Type::F64 && isApproximate && inverts && decoder.accept("ftz"))
    return emitCoarseDouble(decoder, takesRoot);
  withFloatType(type, [&]<typename T>(T) {
    emitFloat<T, T>(decoder, type, false, [=](T a) {
      T root = takesRoot ? std::sqrt(a) : a;
      return inverts ? 1 / root : root;
    });
  });
  if (!isApproximate)
    decoder.roundLastStep(expectRounding(decoder));
}

static void emitApproximation(Decoder &decoder, float (*function)(float)) {
  decoder.expectAny("approx");
  emitFloat<float, float>(decoder, decoder.type(), false, function);
}

template <float (*Function)(float)>
static void decodeApproximation(Decoder &decoder) {
  emitApproximation(decoder, Function);
}

static void decodeNegateOrAbsolute(Decoder &decoder) {
  Type type = decoder.type();
  bool negates = decoder.name() == "neg";
  withFloatType(type, [&]<typename T>(T) {
    T least = decoder.accept("ftz") ? std::numeric_limits<T>::min() : 0;
    emitLanewise(decoder, {type}, [=](T a) {
      return flushBelow(negates ? -a : std::fabs(a), least);
    });
  });
}

static void decodeCopySign(Decoder &decoder) {
  Type type = decoder.type();
  withFloatType(type, [&]<typename T>(T) {
    emitLanewise(decoder, {type}, [](T sign, T magnitude) {
      return std::copysign(magnitude, sign);
    });
  });
}

static void decodeMinimumOrMaximum(Decoder &decoder) {
  Type type = decoder.type();
  bool isMaximum = decoder.name() == "max";
  bool keepsNaN = type == Type::F32 && decoder.accept("NaN");
  bool xorsSigns = type == Type::F32 && decoder.accept("xorsign");
  bool dropsSigns = type == Type::F32 && decoder.accept("abs");
  bool hasThree = type == Type::F32 && decoder.operandsLeft() == 4;
  decoder.requireSm(
      std::max({keepsNaN ? 80 : 0, dropsSigns ? 86 : 0, hasThree ? 100 : 0}));
  auto choose = [=]<typename T>(T a, T b) {
    T chosen = isMaximum ? maximumNumber(a, b) : minimumNumber(a, b);
    return keepsNaN && std::isunordered(a, b)
               ? std::numeric_limits<T>::quiet_NaN()
               : chosen;
  };
  if (hasThree)
    return emitFloat<float, float, float, float>(
        decoder, type, false, [=](float a, float b, float c) {
          auto prepare = [&](float value) {
            return dropsSigns ? std::fabs(value) : value;
          };
          return choose(choose(prepare(a), prepare(b)), prepare(c));
        });
  if (xorsSigns || dropsSigns)
    return emitFloat<float, float, float>(
        decoder, type, false, [=](float a, float b) {
          return std::copysign(choose(std::fabs(a), std::fabs(b)),
                               toFloat(toBits(a) ^ toBits(b)));
        });
  withFloatType(type, [&]<typename T>(T) {
    emitFloat<T, T, T>(decoder, type, false, choose);
  });
}

static void decodeTestProperty(Decoder &decoder) {
  Type type = decoder.type();
  std::string_view property =
      decoder.expectAny("finite infinite number notanumber normal subnormal");
  Predicate result = decoder.predicateResult();
  Operand source = decoder.source(type);
  // Each property is a range of magnitudes; zero also counts as normal.
  FloatFormat format = info(type).format;
  uint64_t leastNormal = uint64_t{1} << format.fractionBits;
  uint64_t infinity = format.largest() + 1;
  auto [least, most] =
      std::map<std::string_view, std::pair<uint64_t, uint64_t>>{
          {"finite", {0, format.largest()}},
          {"infinite", {infinity, infinity}},
          {"number", {0, infinity}},
          {"notanumber", {infinity + 1, format.nan()}},
          {"normal", {leastNormal, format.largest()}},
          {"subnormal", {1, leastNormal - 1}}}[property];
  decoder.emit([=, least = least, most = most](Warp &warp, Mask lanes) {
    Mask holds = 0;
    for (uint32_t lane : LanesOf{lanes}) {
      uint64_t magnitude = warp.readLane(source, lane) & format.nan();
      if ((magnitude >= least && magnitude <= most) ||
          (magnitude == 0 && least == leastNormal))
        holds |= laneBit(lane);
    }
    warp.write(result, holds, lanes);
  });
}

Family floatFamily() {
  constexpr std::string_view scalar = "f32 f64";
  constexpr std::string_view packed = "f32 f64 f32x2";
  return {"Single and double precision",
          {{"add", decodeBinary<std::plus<>>, packed},
           {"sub", decodeBinary<std::minus<>>, packed},
           {"mul", decodeBinary<std::multiplies<>>, packed},
           {"fma", decodeMultiplyAdd, packed},
           {"mad", decodeMultiplyAdd, scalar},
           {"div", decodeDivide, scalar},
           {"rcp", decodeReciprocalOrRoot, scalar},
           {"sqrt", decodeReciprocalOrRoot, scalar},
           {"rsqrt", decodeReciprocalOrRoot, scalar},
           {"sin", decodeApproximation<sinf>, "f32"},
           {"cos", decodeApproximation<cosf>, "f32"},
           {"lg2", decodeApproximation<log2f>, "f32"},
           {"ex2", decodeApproximation<exp2f>, "f32"},
           {"tanh", decodeApproximation<tanhf>, "f32", 75},
           {"abs", decodeNegateOrAbsolute, scalar},
           {"neg", decodeNegateOrAbsolute, scalar},
           {"copysign", decodeCopySign, scalar},
           {"min", decodeMinimumOrMaximum, scalar},
           {"max", decodeMinimumOrMaximum, scalar},
           {"testp", decodeTestProperty, scalar}}};
}

} // namespace raddle::sim
