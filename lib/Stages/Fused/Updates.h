// The insertions that write only their slice, into a buffer that is there.

#ifndef RADDLE_LIB_STAGES_FUSED_UPDATES_H
#define RADDLE_LIB_STAGES_FUSED_UPDATES_H

#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "raddle/Core/Chips/Chip.h"

namespace mlir::raddle {

/// Those whose destination lies in memory and is not needed afterwards, and
/// whose result must lie there too. By their destination.
DenseMap<Value, tensor::InsertSliceOp> findUpdates(Block &block,
                                                   const Chip &chip);

/// Whether `op` reads just the elements that `update` replaces.
bool readsUpdatedSlice(Operation *op, tensor::InsertSliceOp update);

} // namespace mlir::raddle

#endif // RADDLE_LIB_STAGES_FUSED_UPDATES_H
