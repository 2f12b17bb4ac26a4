#ifndef RADDLE_CORE_BUILDER_LOOPS_H
#define RADDLE_CORE_BUILDER_LOOPS_H

#include "mlir/Dialect/SCF/IR/SCF.h"

namespace mlir::raddle {

/// The new loop carries the counter first.
scf::WhileOp convertToWhile(scf::ForOp loop);

/// Drops the results of an scf.for or scf.if that only hand a memref on.
void dropForwardedBuffers(RewriterBase &rewriter, Operation *op);

} // namespace mlir::raddle

#endif // RADDLE_CORE_BUILDER_LOOPS_H
