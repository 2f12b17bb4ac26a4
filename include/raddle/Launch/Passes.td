#ifndef RADDLE_LAUNCH_PASSES
#define RADDLE_LAUNCH_PASSES

include "mlir/Pass/PassBase.td"

#endif // RADDLE_LAUNCH_PASSES
