// Rewrites one launch of tiles, op by op, into the code of one thread.

#ifndef RADDLE_LIB_STAGES_DISTRIBUTED_DISTRIBUTOR_H
#define RADDLE_LIB_STAGES_DISTRIBUTED_DISTRIBUTOR_H

#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "raddle/Core/Chips/Chip.h"

namespace mlir::raddle {

LogicalResult distributeTiles(gpu::LaunchOp launch, const Chip &chip);

/// Turns the memref loads and stores of scalar code into pointer accesses.
LogicalResult lowerScalarAccesses(gpu::LaunchOp launch, const Chip &chip);

} // namespace mlir::raddle

#endif // RADDLE_LIB_STAGES_DISTRIBUTED_DISTRIBUTOR_H
