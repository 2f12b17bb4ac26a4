// What the verifiers of several ops share.

#ifndef RADDLE_LIB_CORE_DIALECT_VERIFIERS_H
#define RADDLE_LIB_CORE_DIALECT_VERIFIERS_H

#include "raddle/Core/Dialect/Ops.h"

namespace mlir::raddle {

inline ArrayRef<int64_t> getShape(Value value) {
  return cast<ShapedType>(value.getType()).getShape();
}

/// Whether a tensor or memref is in workgroup memory.
bool isInWorkgroupMemory(Value buffer);

/// That `buffer` is such, and holds exactly tiles of `shape` and `element`.
LogicalResult verifySharedTile(Operation *op, Value buffer,
                               ArrayRef<int64_t> shape, Type element);

/// That an op gives a tensor like its destination if that is one, else nothing.
LogicalResult verifyUpdate(Operation *op, Value dest, Value result);

/// For an op of the host.
LogicalResult verifyOutsideKernels(Operation *op);

} // namespace mlir::raddle

#endif // RADDLE_LIB_CORE_DIALECT_VERIFIERS_H
