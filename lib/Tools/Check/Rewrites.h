// The rewrites of this folder that upstream lacks, or gets wrong.

#ifndef RADDLE_LIB_TOOLS_CHECK_REWRITES_H
#define RADDLE_LIB_TOOLS_CHECK_REWRITES_H

#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/IR/BuiltinOps.h"
#include "raddle/Output/Host/Array.h"

namespace mlir::raddle {

/// Removes vector.mask from around transfers, gathers and reductions.
void removeMaskRegions(ModuleOp module);

/// The indices that lie `offset` elements behind `start`, in `base`'s row-major
/// order.
SmallVector<Value> addOffset(ImplicitLocOpBuilder &b, Value base,
                             ValueRange start, Value offset);

TypedAttr getNeutral(vector::CombiningKind kind, Type element);

/// Rewrites the ops on vectors that are too large for the CPU's registers to
/// linalg ops and loops on tensors. Unless `keepsProducts`, so are contractions
/// with that many terms.
LogicalResult convertTilesToTensors(ModuleOp module, bool keepsProducts);

/// Leaves gpu.launch as the only form of a kernel, and no gpu op on the host.
LogicalResult prepareLaunches(ModuleOp module);

/// Rewrites each bufferized gpu.launch to loops over its blocks and threads.
LogicalResult serializeLaunches(ModuleOp module);

/// Gives a vector.contract's operands the type of its accumulator.
void widenContractions(ModuleOp module);

/// Turns vector accesses to memrefs into loops over their elements.
void scalarizeVectorAccesses(ModuleOp module);

/// Turns linalg.pack and linalg.unpack into tensor.generate.
void expandPacks(ModuleOp module);

/// Turns tensor.gather and tensor.scatter into loops over their elements.
void expandGathers(ModuleOp module);

/// Turns raddle.sort into loops over its elements.
void expandSorts(ModuleOp module);

/// The two halves of `bufferizeForCpu`.
LogicalResult convertToLinalg(ModuleOp module, bool keepsProducts);
LogicalResult bufferizeLinalg(ModuleOp module);

/// Makes a program of plain loops compute every float in f64. Fails, silently,
/// if the program depends on how many bytes a float takes.
LogicalResult widenFloats(ModuleOp module);
Array widenFloats(const Array &array);

} // namespace mlir::raddle

#endif // RADDLE_LIB_TOOLS_CHECK_REWRITES_H
