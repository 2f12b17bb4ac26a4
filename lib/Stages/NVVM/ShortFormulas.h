// Functions in f32 to within 2^-14 of their value, for results of 16 bits.

#ifndef RADDLE_LIB_STAGES_NVVM_SHORTFORMULAS_H
#define RADDLE_LIB_STAGES_NVVM_SHORTFORMULAS_H

#include "mlir/IR/ImplicitLocOpBuilder.h"

namespace mlir::raddle {

/// `op` is a `tanh`, an `erf` or a `log`.
Value expandCoarsely(ImplicitLocOpBuilder &b, Operation *op);

} // namespace mlir::raddle

#endif // RADDLE_LIB_STAGES_NVVM_SHORTFORMULAS_H
