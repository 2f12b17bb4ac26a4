#ifndef RADDLE_NVVM_PASSES
#define RADDLE_NVVM_PASSES

include "mlir/Pass/PassBase.td"

#endif // RADDLE_NVVM_PASSES
