// The float conversions that LLVM lacks, as integer arithmetic.

#ifndef RADDLE_LIB_STAGES_NVVM_FLOATCONVERSIONS_H
#define RADDLE_LIB_STAGES_NVVM_FLOATCONVERSIONS_H

#include "mlir/Dialect/Arith/IR/Arith.h"

namespace mlir::raddle {

/// Converts an f8 to f32.
Value extendF8(ImplicitLocOpBuilder &builder, Value value);

/// Rounds an f32 or f64 to the nearest f8, ties to even.
Value roundToF8(ImplicitLocOpBuilder &builder, Value value, FloatType type);

/// Narrows `value` in any mode, by correcting an arith.truncf to nearest even.
Value roundInMode(ImplicitLocOpBuilder &builder, Value value, FloatType type,
                  arith::RoundingMode mode);

} // namespace mlir::raddle

#endif // RADDLE_LIB_STAGES_NVVM_FLOATCONVERSIONS_H
