// The parts of a kernel that each have their own workgroup or private buffers.

#ifndef RADDLE_CORE_BUILDER_KERNELSCOPES_H
#define RADDLE_CORE_BUILDER_KERNELSCOPES_H

#include "mlir/Dialect/SCF/IR/SCF.h"

namespace mlir::raddle {

bool isPrivate(MemRefType type);
bool isOverBlocks(scf::ForallOp loop);

/// The loop that has a buffer of `type` for each iteration, or the launch that
/// has one for each block or thread, seen from `op`.
Operation *findScope(Operation *op, MemRefType type);

/// Repeats `op`, which names a buffer or a view of it, inside each scope that
/// uses it from the outside.
void sinkIntoScopes(Operation *op, MemRefType type);

} // namespace mlir::raddle

#endif // RADDLE_CORE_BUILDER_KERNELSCOPES_H
