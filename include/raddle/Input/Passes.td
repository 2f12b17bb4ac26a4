#ifndef RADDLE_INPUT_PASSES
#define RADDLE_INPUT_PASSES

include "mlir/Pass/PassBase.td"

#endif // RADDLE_INPUT_PASSES
