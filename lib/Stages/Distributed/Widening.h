// Tensor cores take two 16-bit floats in a register. Where those are computed,
// as from quantised weights, both come from the same instructions, and small
// integers become floats without the slow conversion unit.

#ifndef RADDLE_LIB_STAGES_DISTRIBUTED_WIDENING_H
#define RADDLE_LIB_STAGES_DISTRIBUTED_WIDENING_H

#include "Thread.h"
#include "raddle/Core/Chips/Chip.h"

namespace mlir::raddle {

/// Replaces `f16` and `bf16` values with equal ones, two neighbours at a time.
void computeInPairs(Thread &thread, const Chip &chip,
                    MutableArrayRef<Value> values);

/// Rounds an even number of `f32` values to `f16` or `bf16`.
SmallVector<Value> roundInPairs(Thread &thread, ArrayRef<Value> values,
                                Type type);

} // namespace mlir::raddle

#endif // RADDLE_LIB_STAGES_DISTRIBUTED_WIDENING_H
