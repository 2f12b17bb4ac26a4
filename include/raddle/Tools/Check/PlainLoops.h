// From a source program to loops on the CPU, with no fusion or tiling.

#ifndef RADDLE_TOOLS_CHECK_PLAINLOOPS_H
#define RADDLE_TOOLS_CHECK_PLAINLOOPS_H

#include "mlir/IR/BuiltinOps.h"

namespace mlir::raddle {

/// Turns tensors into host memrefs, and tensor work into linalg ops on them.
LogicalResult bufferizeForCpu(ModuleOp module);

/// Then turns linalg ops, copies and vector accesses into loops.
LogicalResult lowerToPlainLoops(ModuleOp module);

} // namespace mlir::raddle

#endif // RADDLE_TOOLS_CHECK_PLAINLOOPS_H
