#include "Noise.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/IR/TypeUtilities.h"

using namespace mlir;
using namespace mlir::raddle;

static const llvm::fltSemantics &getSemantics(Type type) {
  return cast<FloatType>(getElementTypeOrSelf(type)).getFloatSemantics();
}

static unsigned getWidth(Value value) {
  return getElementTypeOrSelf(value).getIntOrFloatBitWidth();
}

/// `element`, in the shape of `model` if that is a vector.
static Type shapeLike(Value model, Type element) {
  auto vector = dyn_cast<VectorType>(model.getType());
  return vector ? vector.clone(element) : element;
}

static Value spreadLike(ImplicitLocOpBuilder &b, Value model, Value scalar) {
  if (!isa<VectorType>(model.getType()))
    return scalar;
  return vector::BroadcastOp::create(b, shapeLike(model, scalar.getType()),
                                     scalar);
}

double raddle::getEpsilon(Type type) {
  return std::ldexp(2.0, -int(APFloat::semanticsPrecision(getSemantics(type))));
}

Real raddle::getRoundingError(Real value, Type type) {
  double leastNormal =
      std::ldexp(1.0, APFloat::semanticsMinExponent(getSemantics(type)));
  // Zero stays zero, and what may underflow to it moves by its own size.
  Real size = value.abs();
  return (size.max(size.constant(leastNormal)) *
          (kRoundingUlps * getEpsilon(type)))
      .min(size);
}

//===----------------------------------------------------------------------===//
// Real
//===----------------------------------------------------------------------===//

Real Real::widen(ImplicitLocOpBuilder &builder, Value value) {
  if (getWidth(value) < 32)
    value = arith::ExtFOp::create(
        builder, shapeLike(value, builder.getF32Type()), value);
  return {builder, value};
}

Real Real::constant(double number) const {
  Value scalar = arith::ConstantOp::create(
      *builder, builder->getFloatAttr(getElementTypeOrSelf(value), number));
  return {*builder, spreadLike(*builder, value, scalar)};
}

Real Real::convert(Value integer) const {
  if (integer.getType().isIndex())
    integer =
        arith::IndexCastOp::create(*builder, builder->getI64Type(), integer);
  Value scalar =
      arith::SIToFPOp::create(*builder, getElementTypeOrSelf(value), integer);
  return {*builder, spreadLike(*builder, value, scalar)};
}

Real Real::operator+(Real other) const {
  return {*builder, arith::AddFOp::create(*builder, value, other)};
}
Real Real::operator*(Real other) const {
  return {*builder, arith::MulFOp::create(*builder, value, other)};
}
Real Real::operator/(Real other) const {
  return {*builder, arith::DivFOp::create(*builder, value, other)};
}
Real Real::abs() const {
  return {*builder, math::AbsFOp::create(*builder, value)};
}
Real Real::sqrt() const {
  return {*builder, math::SqrtOp::create(*builder, value)};
}
Real Real::min(Real other) const {
  return {*builder, arith::MinNumFOp::create(*builder, value, other)};
}
Real Real::max(Real other) const {
  return {*builder, arith::MaxNumFOp::create(*builder, value, other)};
}
Real Real::withSignOf(Real other) const {
  return {*builder, math::CopySignOp::create(*builder, value, other)};
}

//===----------------------------------------------------------------------===//
// Noise
//===----------------------------------------------------------------------===//

static Value constantLike(ImplicitLocOpBuilder &b, Value model,
                          uint32_t number) {
  return createScalarOrSplatConstant(b, b.getLoc(), model.getType(),
                                     APInt(getWidth(model), number));
}

/// Folds the upper half of each integer into the lower.
static Value foldHalves(ImplicitLocOpBuilder &b, Value bits) {
  Value upper = arith::ShRUIOp::create(
      b, bits, constantLike(b, bits, getWidth(bits) / 2));
  return arith::XOrIOp::create(b, bits, upper);
}

Real Noise::drawSign(ImplicitLocOpBuilder &b, Value bits, Real size) const {
  Value hash =
      arith::AddIOp::create(b, bits, constantLike(b, bits, place * 0x9e3779b1));
  for (uint32_t factor : {0x85ebca6b, 0xc2b2ae35})
    hash = arith::MulIOp::create(b, foldHalves(b, hash),
                                 constantLike(b, hash, factor));
  Value isNegative = arith::CmpIOp::create(b, arith::CmpIPredicate::slt, hash,
                                           constantLike(b, hash, 0));
  return {b, arith::SelectOp::create(b, isNegative,
                                     arith::NegFOp::create(b, size), size)};
}

Real Noise::scatter(ImplicitLocOpBuilder &b, Real value, Real size) const {
  Value bits = arith::BitcastOp::create(
      b, shapeLike(value, b.getIntegerType(getWidth(value))), value);
  if (getWidth(bits) > 32)
    bits = arith::TruncIOp::create(b, shapeLike(bits, b.getI32Type()),
                                   foldHalves(b, bits));
  return drawSign(b, arith::XOrIOp::create(b, bits, spreadLike(b, bits, seed)),
                  size);
}

Real Noise::drift(ImplicitLocOpBuilder &b, Real size) const {
  return drawSign(b, seed, size);
}

Value Noise::move(ImplicitLocOpBuilder &b, Value value, Real error) const {
  Value moved = Real::widen(b, value) + error;
  if (moved.getType() != value.getType())
    moved = arith::TruncFOp::create(b, value.getType(), moved);
  // Infinities, NaNs and the signs of zeros stay as they are.
  Real size = error.abs();
  Value counts = arith::AndIOp::create(
      b,
      arith::CmpFOp::create(b, arith::CmpFPredicate::OGT, size,
                            size.constant(0)),
      arith::CmpFOp::create(b, arith::CmpFPredicate::OLT, size,
                            size.constant(INFINITY)));
  Value isOn = arith::CmpIOp::create(b, arith::CmpIPredicate::ne, seed,
                                     constantLike(b, seed, 0));
  counts = arith::AndIOp::create(b, counts, spreadLike(b, value, isOn));
  return arith::SelectOp::create(b, counts, moved, value);
}
