#ifndef RADDLE_SCHEDULED_PASSES
#define RADDLE_SCHEDULED_PASSES

include "mlir/Pass/PassBase.td"

#endif // RADDLE_SCHEDULED_PASSES
