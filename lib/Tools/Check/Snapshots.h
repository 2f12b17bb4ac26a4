#ifndef RADDLE_LIB_TOOLS_CHECK_SNAPSHOTS_H
#define RADDLE_LIB_TOOLS_CHECK_SNAPSHOTS_H

#include "mlir/IR/BuiltinOps.h"

namespace mlir::raddle {

/// Leaves no tensor that shares its memory with a buffer.
LogicalResult takeSnapshots(ModuleOp module);

} // namespace mlir::raddle

#endif // RADDLE_LIB_TOOLS_CHECK_SNAPSHOTS_H
