// The float conversions that LLVM lacks, as integer arithmetic.

#ifndef RADDLE_LIB_NVVM_FLOATCONVERSIONS_H
#define RADDLE_LIB_NVVM_FLOATCONVERSIONS_H

#include "mlir/Dialect/Arith/IR/Arith.h"

namespace mlir::raddle {

/// Whether `type` is a float of at most 8 bits, which LLVM holds as an integer.
inline bool isTinyFloat(Type type) {
  return isa<FloatType>(type) && type.getIntOrFloatBitWidth() <= 8;
}

/// Converts a signed tiny float to f32.
Value extendTinyFloat(ImplicitLocOpBuilder &builder, Value value);

/// Rounds an f32 or f64 to the nearest signed tiny float, ties to even.
Value roundToTinyFloat(ImplicitLocOpBuilder &builder, Value value,
                       FloatType type);

/// Narrows `value` in any mode, by correcting an arith.truncf to nearest even.
Value roundInMode(ImplicitLocOpBuilder &builder, Value value, FloatType type,
                  arith::RoundingMode mode);

} // namespace mlir::raddle

#endif // RADDLE_LIB_NVVM_FLOATCONVERSIONS_H
