// One description of all the ops that read or write elements.

#ifndef RADDLE_CORE_ANALYSIS_LANEACCESS_H
#define RADDLE_CORE_ANALYSIS_LANEACCESS_H

#include "mlir/IR/Operation.h"

namespace mlir::raddle {

/// The shape of a vector. A scalar has none.
ArrayRef<int64_t> getLaneShape(Value value);

/// Any read or write, in the terms of a transfer.
struct LaneAccess {
  Value buffer;
  SmallVector<Value> indices;
  /// The vector or scalar that is read or written.
  Value data;
  Value mask = nullptr, fill = nullptr;
  /// For each dimension of `data`, that of the buffer. A broadcast has none.
  SmallVector<std::optional<unsigned>> dims = {};
  SmallVector<bool> isInBounds = {};
  /// A gather or scatter has these, and no dimension of the buffer.
  Value offsets = nullptr;
};

std::optional<LaneAccess> describeAccess(Operation *op);

} // namespace mlir::raddle

#endif // RADDLE_CORE_ANALYSIS_LANEACCESS_H
