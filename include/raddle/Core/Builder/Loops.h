#ifndef RADDLE_CORE_BUILDER_LOOPS_H
#define RADDLE_CORE_BUILDER_LOOPS_H

#include "mlir/Dialect/SCF/IR/SCF.h"

namespace mlir::raddle {

/// The new loop carries the counter first.
scf::WhileOp convertToWhile(scf::ForOp loop);

} // namespace mlir::raddle

#endif // RADDLE_CORE_BUILDER_LOOPS_H
