// The results that go into a buffer that is there: insertions, which write only
// their slice, and maps that replace the contents that they read.

#ifndef RADDLE_LIB_STAGES_FUSED_UPDATES_H
#define RADDLE_LIB_STAGES_FUSED_UPDATES_H

#include "mlir/Dialect/Bufferization/IR/Bufferization.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "raddle/Core/Chips/Chip.h"

namespace mlir::raddle {

/// Those whose destination lies in memory and is not needed afterwards, and
/// whose result must lie there too. By their destination.
DenseMap<Value, tensor::InsertSliceOp> findUpdates(Block &block,
                                                   const Chip &chip);

/// Whether `op` reads just the elements that `update` replaces.
bool readsUpdatedSlice(Operation *op, tensor::InsertSliceOp update);

/// The read of the argument that `result` is written to, if nothing would mind
/// that being written earlier. Else null.
bufferization::ToTensorOp findOverwritten(Value result);

/// Makes the destination of a map's result stand for its input too, if each
/// element of that is read only by the point that replaces it. Gives the
/// inputs that it took.
BitVector shareDestinations(func::FuncOp kernel,
                            const DenseMap<unsigned, unsigned> &inputOfResult);

/// Copies and moves cheap ops, so that updates need no kernels or copies of
/// them.
void arrangeUpdates(Block &block);

} // namespace mlir::raddle

#endif // RADDLE_LIB_STAGES_FUSED_UPDATES_H
