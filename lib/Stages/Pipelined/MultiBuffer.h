// A multi-buffer is a staged tile with several slots, so that it can be filled
// ahead.

#ifndef RADDLE_LIB_STAGES_PIPELINED_MULTIBUFFER_H
#define RADDLE_LIB_STAGES_PIPELINED_MULTIBUFFER_H

#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/IR/IRMapping.h"

namespace mlir::raddle {

struct MultiBuffer {
  /// Fills the single tile that the multi-buffer replaces.
  vector::TransferWriteOp write;
  Value slots;
  /// Set if cp.async can do the write's whole job.
  vector::GatherOp source;

  MultiBuffer(ImplicitLocOpBuilder &b, vector::TransferWriteOp write,
              int64_t count, bool mayCopy);

  /// Both take the tile, or its positions and mask, for another iteration.
  void store(ImplicitLocOpBuilder &b, Value tile, Value slot) const;
  void copy(ImplicitLocOpBuilder &b, Value positions, Value mask, Value slot);

  /// Has the tile's readers read `slot`, and erases the tile.
  void replaceTile(Value slot);
};

/// Moves the fetching of a `wgmma` block's tiles to warps of its own.
void specializeWarps(scf::ForallOp forall);

void eraseDeadOps(Operation *root);

} // namespace mlir::raddle

#endif // RADDLE_LIB_STAGES_PIPELINED_MULTIBUFFER_H
