#ifndef RADDLE_TILED_PASSES
#define RADDLE_TILED_PASSES

include "mlir/Pass/PassBase.td"

#endif // RADDLE_TILED_PASSES
