// Finds the ops that attention kernels compute on the way to their weights.

#ifndef RADDLE_LIB_STAGES_FUSED_ATTENTION_H
#define RADDLE_LIB_STAGES_FUSED_ATTENTION_H

#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "raddle/Core/Chips/Chip.h"

namespace mlir::raddle {

struct AttentionSteps {
  /// The products of scores, and all between them and the contraction that
  /// applies the weights. The gradients' contractions share some.
  SetVector<Operation *> ops;
  /// Those with an element for each row, which other ops may read too.
  SetVector<Operation *> statistics;
  /// Those that are marked as contractions of one row.
  SmallVector<Operation *> marked;
};

/// By that last contraction. No other op needs a step that is no statistic.
using Attentions = llvm::MapVector<Operation *, AttentionSteps>;

/// Marks contractions as their kernels need them, and moves the readers of
/// statistics behind the contraction. `epochs` counts the writes to buffers
/// before each op.
Attentions findAttentions(Block &block,
                          const DenseMap<Operation *, unsigned> &epochs,
                          const Chip &chip);

/// Whether one kernel can compute all of `roots` from the same scores.
bool fitOneKernel(const Attentions &attentions, ArrayRef<Operation *> roots,
                  const Chip &chip);

/// The ops that make the steps' masks from indices and lengths. A kernel that
/// computes these itself sees which tiles they hide.
DenseSet<Operation *> findMaskOps(const Attentions &attentions);

} // namespace mlir::raddle

#endif // RADDLE_LIB_STAGES_FUSED_ATTENTION_H
