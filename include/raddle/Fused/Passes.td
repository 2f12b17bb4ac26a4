#ifndef RADDLE_FUSED_PASSES
#define RADDLE_FUSED_PASSES

include "mlir/Pass/PassBase.td"

#endif // RADDLE_FUSED_PASSES
