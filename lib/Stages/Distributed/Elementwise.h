// Elementwise ops on a thread's registers. Positions and bounds stay symbolic.

#ifndef RADDLE_LIB_STAGES_DISTRIBUTED_ELEMENTWISE_H
#define RADDLE_LIB_STAGES_DISTRIBUTED_ELEMENTWISE_H

#include "Thread.h"

namespace mlir::raddle {

/// The registers of each of an op's operands. A scalar has one.
using Sources = ArrayRef<const Registers *>;

Element createConstant(Thread &thread, TypedAttr value);

/// The op on one element of each operand.
Value cloneScalar(Thread &thread, Operation *op, ValueRange operands);

/// Gives the `count` registers of the op's result.
Registers applyElementwise(Thread &thread, Operation *op, Sources sources,
                           int64_t count);

} // namespace mlir::raddle

#endif // RADDLE_LIB_STAGES_DISTRIBUTED_ELEMENTWISE_H
