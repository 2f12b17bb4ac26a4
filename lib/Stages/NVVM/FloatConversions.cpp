// Each format's limits come from APFloat, so one routine serves both. The
// chips' own f8 conversions saturate, which arith.truncf does not.

#include "FloatConversions.h"

#include "mlir/Dialect/Math/IR/Math.h"

#include <cmath>

using namespace mlir;
using namespace mlir::raddle;
using arith::CmpFPredicate;
using arith::CmpIPredicate;

namespace {
struct Format {
  explicit Format(Type type)
      : semantics(cast<FloatType>(type).getFloatSemantics()),
        width(type.getIntOrFloatBitWidth()),
        fractionBits(APFloat::semanticsPrecision(semantics) - 1),
        minExponent(APFloat::semanticsMinExponent(semantics)),
        bitsType(IntegerType::get(type.getContext(), width)) {}

  int64_t getSignBit() const { return int64_t(uint64_t(1) << (width - 1)); }
  bool hasInfinity() const { return APFloat::semanticsHasInf(semantics); }
  int64_t getLargest() const { return getBits(APFloat::getLargest(semantics)); }
  int64_t getNaN() const { return getBits(APFloat::getQNaN(semantics)); }

  static int64_t getBits(const APFloat &value) {
    return static_cast<int64_t>(value.bitcastToAPInt().getZExtValue());
  }

  const llvm::fltSemantics &semantics;
  unsigned width, fractionBits;
  int minExponent;
  Type bitsType;
};

/// Builds integer and float ops whose second operand is a constant.
struct Calculator {
  Value integer(Type type, int64_t value) {
    return arith::ConstantIntOp::create(builder, type, value);
  }
  Value real(Type type, double value) {
    return arith::ConstantOp::create(builder,
                                     builder.getFloatAttr(type, value));
  }
  template <typename Op>
  Value apply(Value x, int64_t y) {
    return Op::create(builder, x, integer(x.getType(), y));
  }
  Value compare(CmpIPredicate predicate, Value x, int64_t y) {
    return arith::CmpIOp::create(builder, predicate, x,
                                 integer(x.getType(), y));
  }
  Value compare(CmpFPredicate predicate, Value x, Value y) {
    return arith::CmpFOp::create(builder, predicate, x, y);
  }
  Value select(Value condition, Value x, Value y) {
    return arith::SelectOp::create(builder, condition, x, y);
  }
  Value bitcast(Type type, Value x) {
    return arith::BitcastOp::create(builder, type, x);
  }

  ImplicitLocOpBuilder &builder;
};
} // namespace

Value raddle::extendF8(ImplicitLocOpBuilder &builder, Value value) {
  Calculator c{builder};
  Type f32 = builder.getF32Type();
  Format from(value.getType()), to(f32);
  Value bits = arith::ExtUIOp::create(builder, to.bitsType,
                                      c.bitcast(from.bitsType, value));
  Value magnitude = c.apply<arith::AndIOp>(bits, from.getSignBit() - 1);

  // With the fractions lined up only the bias is wrong, for subnormals too.
  Value aligned =
      c.bitcast(f32, c.apply<arith::ShLIOp>(magnitude, to.fractionBits -
                                                           from.fractionBits));
  Value result = arith::MulFOp::create(
      builder, aligned,
      c.real(f32, std::ldexp(1.0, from.minExponent - to.minExponent)));

  Value isSpecial = c.compare(CmpIPredicate::ugt, magnitude, from.getLargest());
  result = c.select(isSpecial, c.real(f32, NAN), result);
  if (from.hasInfinity()) {
    Value isInfinite =
        c.compare(CmpIPredicate::eq, magnitude, from.getLargest() + 1);
    result = c.select(isInfinite, c.real(f32, INFINITY), result);
  }
  Value sign = c.apply<arith::ShLIOp>(bits, to.width - from.width);
  return math::CopySignOp::create(builder, result, c.bitcast(f32, sign));
}

Value raddle::roundToF8(ImplicitLocOpBuilder &builder, Value value,
                        FloatType type) {
  Calculator c{builder};
  Type wide = value.getType();
  Format from(wide), to(type);
  int dropped = from.fractionBits - to.fractionBits;
  Value absolute = math::AbsFOp::create(builder, value);
  Value bits = c.bitcast(from.bitsType, absolute);

  // Add just under half a unit, or half to an odd number, and cut.
  Value odd = c.apply<arith::AndIOp>(c.apply<arith::ShRUIOp>(bits, dropped), 1);
  Value nudged =
      c.apply<arith::AddIOp>(arith::AddIOp::create(builder, bits, odd),
                             (int64_t(1) << (dropped - 1)) - 1);
  Value normal = c.apply<arith::SubIOp>(
      c.apply<arith::ShRUIOp>(nudged, dropped),
      int64_t(to.minExponent - from.minExponent) << to.fractionBits);

  // Adding a number whose last bit is worth one subnormal rounds to subnormals.
  Value anchor = c.real(wide, std::ldexp(1.0, to.minExponent + dropped));
  Value sum = arith::AddFOp::create(builder, absolute, anchor);
  Value subnormal = c.apply<arith::AndIOp>(c.bitcast(from.bitsType, sum),
                                           to.getSignBit() - 1);

  Value smallest = c.real(wide, std::ldexp(1.0, to.minExponent));
  Value result = c.select(c.compare(CmpFPredicate::OLT, absolute, smallest),
                          subnormal, normal);
  // The pattern after the largest number is infinity, or else NaN.
  result = c.apply<arith::MinUIOp>(result, to.getLargest() + 1);
  if (to.hasInfinity()) {
    Value isNaN = c.compare(CmpFPredicate::UNO, value, value);
    result = c.select(isNaN, c.integer(from.bitsType, to.getNaN()), result);
  }

  Value negative =
      c.compare(CmpIPredicate::slt, c.bitcast(from.bitsType, value), 0);
  result = c.select(negative, c.apply<arith::OrIOp>(result, to.getSignBit()),
                    result);
  return c.bitcast(type, arith::TruncIOp::create(builder, to.bitsType, result));
}

Value raddle::roundInMode(ImplicitLocOpBuilder &builder, Value value,
                          FloatType type, arith::RoundingMode mode) {
  using arith::RoundingMode;
  Value nearest = arith::TruncFOp::create(builder, type, value);
  if (mode == RoundingMode::to_nearest_even)
    return nearest;

  Calculator c{builder};
  Type wide = value.getType();
  auto getMagnitude = [&](Value narrow) -> Value {
    return math::AbsFOp::create(builder,
                                arith::ExtFOp::create(builder, wide, narrow));
  };
  // Neighbours in magnitude have neighbouring bit patterns.
  Value bits = c.bitcast(Format(type).bitsType, nearest);
  Value larger = c.bitcast(type, c.apply<arith::AddIOp>(bits, 1));
  Value smaller = c.bitcast(type, c.apply<arith::SubIOp>(bits, 1));
  Value exact = math::AbsFOp::create(builder, value);
  Value rounded = getMagnitude(nearest);
  Value outward =
      c.select(c.compare(CmpFPredicate::OLT, rounded, exact), larger, nearest);

  if (mode == RoundingMode::to_nearest_away) {
    Value below = arith::SubFOp::create(builder, exact, rounded);
    Value above = arith::SubFOp::create(builder, getMagnitude(outward), exact);
    return c.select(c.compare(CmpFPredicate::OEQ, below, above), outward,
                    nearest);
  }
  Value inward =
      c.select(c.compare(CmpFPredicate::OGT, rounded, exact), smaller, nearest);
  if (mode == RoundingMode::toward_zero)
    return inward;
  CmpFPredicate growsWhen =
      mode == RoundingMode::upward ? CmpFPredicate::OGT : CmpFPredicate::OLT;
  return c.select(c.compare(growsWhen, value, c.real(wide, 0)), outward,
                  inward);
}
