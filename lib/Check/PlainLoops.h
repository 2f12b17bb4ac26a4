// The steps from a source program to the CPU's version of it.

#ifndef RADDLE_LIB_CHECK_PLAINLOOPS_H
#define RADDLE_LIB_CHECK_PLAINLOOPS_H

#include "mlir/IR/BuiltinOps.h"
#include "raddle/Host/Array.h"

namespace mlir::raddle {

/// Leaves loops over host memrefs, with no fusion or tiling.
LogicalResult lowerToPlainLoops(ModuleOp module);

/// Removes vector.mask from around transfers, gathers and reductions.
void removeMaskRegions(ModuleOp module);

/// Turns vector accesses to memrefs into loops over their elements.
void scalarizeVectorAccesses(ModuleOp module);

/// Makes a program of plain loops compute every float in f64. Fails, silently,
/// if the program depends on how many bytes a float takes.
LogicalResult widenFloats(ModuleOp module);
Array widenFloats(const Array &array);

} // namespace mlir::raddle

#endif // RADDLE_LIB_CHECK_PLAINLOOPS_H
