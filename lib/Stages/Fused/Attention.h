// Finds the ops that an attention kernel computes on the way to its weights.

#ifndef RADDLE_LIB_STAGES_FUSED_ATTENTION_H
#define RADDLE_LIB_STAGES_FUSED_ATTENTION_H

#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "raddle/Core/Chips/Chip.h"

namespace mlir::raddle {

/// If `contraction` applies a softmax of another contraction's scores, and
/// nothing else needs any step of that, gives the steps in their order.
SmallVector<Operation *> findAttentionSteps(linalg::GenericOp contraction,
                                            const Chip &chip);

} // namespace mlir::raddle

#endif // RADDLE_LIB_STAGES_FUSED_ATTENTION_H
