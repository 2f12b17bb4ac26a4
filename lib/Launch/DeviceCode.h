// The steps that make a kernel of loops and vector ops that the user wrote.
// OutlineDeviceCode.cpp chooses the code, and takes it through them.

#ifndef RADDLE_LIB_LAUNCH_DEVICECODE_H
#define RADDLE_LIB_LAUNCH_DEVICECODE_H

#include "mlir/Dialect/SCF/IR/SCF.h"
#include "raddle/Bufferized/Buffers.h"

namespace mlir::raddle {

/// The elements that the memref.alloc or alloca `op` has at most, if known.
std::optional<int64_t> boundAllocation(Operation *op);

/// Moves `ops`, which are neighbours, into a scheduled scf.forall of blocks
/// whose body is the code of one thread.
FailureOr<scf::ForallOp> mapToThreads(ArrayRef<Operation *> ops,
                                      const BufferAliases &aliases);

/// Passes the vectors and memrefs that control flow carries through cells of
/// private memory, which LLVM puts back into registers.
void carryThroughCells(scf::ForallOp kernel);

/// Whether scalarizeVectors takes this op of the vector dialect.
bool canScalarize(Operation *op);

/// Rewrites one thread's vector ops to loops over their lanes.
void scalarizeVectors(scf::ForallOp kernel, const BufferAliases &aliases);

} // namespace mlir::raddle

#endif // RADDLE_LIB_LAUNCH_DEVICECODE_H
