// Emits the arithmetic that moves a value by an error of a given size.

#ifndef RADDLE_LIB_TOOLS_CHECK_NOISE_H
#define RADDLE_LIB_TOOLS_CHECK_NOISE_H

#include "mlir/IR/ImplicitLocOpBuilder.h"

namespace mlir::raddle {

/// A float or a vector of floats, whose operators emit ops.
class Real {
public:
  Real(ImplicitLocOpBuilder &builder, Value value)
      : builder(&builder), value(value) {}

  /// In f32, unless it is wider.
  static Real widen(ImplicitLocOpBuilder &builder, Value value);

  operator Value() const { return value; }
  Real constant(double number) const;
  /// A scalar integer or index, in every lane of this type.
  Real convert(Value integer) const;

  Real operator+(Real other) const;
  Real operator*(Real other) const;
  Real operator/(Real other) const;
  Real operator+(double other) const { return *this + constant(other); }
  Real operator*(double other) const { return *this * constant(other); }
  Real abs() const;
  Real sqrt() const;
  Real min(Real other) const;
  Real max(Real other) const;
  Real withSignOf(Real other) const;

private:
  ImplicitLocOpBuilder *builder;
  Value value;
};

/// The distance from 1 to the next number of this type, or of its elements.
double getEpsilon(Type type);

/// What stands for one rounding, as a multiple of epsilon. Two
/// runs that round apart differ by 0.4 ulp in the mean square; this is four
/// times that, so that a sum of many such errors is covered too.
constexpr double kRoundingUlps = 1.5;

/// The errors of one place in the program. With a seed of 0 there are none.
class Noise {
public:
  Noise(Value seed, uint32_t place) : seed(seed), place(place) {}

  /// `size`, with a sign that the bits of `value` draw. So equal values get
  /// equal errors, as they do from rounding.
  Real scatter(ImplicitLocOpBuilder &b, Real value, Real size) const;
  /// `size`, with one sign for the whole place: for errors that do not cancel.
  Real drift(ImplicitLocOpBuilder &b, Real size) const;
  /// `value` plus `error`, in the type of `value`.
  Value move(ImplicitLocOpBuilder &b, Value value, Real error) const;

private:
  Real drawSign(ImplicitLocOpBuilder &b, Value bits, Real size) const;

  Value seed;
  uint32_t place;
};

/// `kRoundingUlps` at `value` in the format of `type`, subnormals included.
Real getRoundingError(Real value, Type type);

} // namespace mlir::raddle

#endif // RADDLE_LIB_TOOLS_CHECK_NOISE_H
