// What the distributor takes for granted of a launch whose tiles have layouts.

#ifndef RADDLE_LIB_STAGES_DISTRIBUTED_CHECKTILES_H
#define RADDLE_LIB_STAGES_DISTRIBUTED_CHECKTILES_H

#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "raddle/Core/Dialect/Ops.h"

namespace mlir::raddle {

/// Each has two of the block's 16 barriers: its own, and one for its turn.
constexpr size_t kMaxRoles = 7;

/// Null for a scalar, and for a tile that has been given none.
const Layout *getLayout(Value value);

/// Refuses what no single op's verifier can see: an instruction that the chip
/// lacks, or tiles and buffers that do not suit the threads that use them.
LogicalResult checkTiles(gpu::LaunchOp launch, const Chip &chip);

/// Refuses an instruction that the chip lacks.
LogicalResult checkInstruction(MmaOp op, const Chip &chip);

} // namespace mlir::raddle

#endif // RADDLE_LIB_STAGES_DISTRIBUTED_CHECKTILES_H
