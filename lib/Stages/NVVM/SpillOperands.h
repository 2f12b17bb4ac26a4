#ifndef RADDLE_LIB_STAGES_NVVM_SPILLOPERANDS_H
#define RADDLE_LIB_STAGES_NVVM_SPILLOPERANDS_H

#include "mlir/Dialect/GPU/IR/GPUDialect.h"

namespace mlir::raddle {

/// Has `launch` read from a buffer those of `operands` that do not fit a
/// kernel's parameters. Returns the operands that it then has. Fusion stops
/// early, so this is for single ops and for code that the user wrote.
SmallVector<Value> spillOperands(gpu::LaunchOp launch,
                                 ArrayRef<Value> operands);

} // namespace mlir::raddle

#endif // RADDLE_LIB_STAGES_NVVM_SPILLOPERANDS_H
