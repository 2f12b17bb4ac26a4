// A multi-buffer is a staged tile with several slots, so that it can be filled
// ahead.

#ifndef RADDLE_LIB_STAGES_PIPELINED_MULTIBUFFER_H
#define RADDLE_LIB_STAGES_PIPELINED_MULTIBUFFER_H

#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/IR/IRMapping.h"
#include "raddle/Core/Dialect/Ops.h"

namespace mlir::raddle {

struct MultiBuffer {
  /// Fills the single tile that the multi-buffer replaces.
  WriteSharedOp write;
  Value slots;
  /// Set if cp.async can do the write's whole job.
  vector::GatherOp source;

  MultiBuffer(ImplicitLocOpBuilder &b, WriteSharedOp write, int64_t count,
              bool mayCopy);

  /// Both take the tile, or its positions and mask, for another iteration.
  void store(ImplicitLocOpBuilder &b, Value tile, Value slot) const;
  void copy(ImplicitLocOpBuilder &b, Value positions, Value mask, Value slot);

  /// Has the tile's readers read `slot`, and erases the tile.
  void replaceTile(ImplicitLocOpBuilder &b, Value slot);
};

/// Whether `value` can be computed early or by other warps: inside `scope`, it
/// needs nothing that a loop carries, no product, and no memory that is
/// written.
bool canFetchAhead(Value value, Operation *scope);

/// Multi-buffering in a block whose warps all run the same code.
void pipelineLoops(scf::ForallOp forall);

/// Moves the fetching of a block's tiles to warps of its own.
LogicalResult specializeWarps(scf::ForallOp forall);

/// Releases `slot` once the products up to `lastReader` have finished.
void placeRelease(QueueOp queue, Value slot, Operation *lastReader);

inline bool isAsyncProduct(Operation *op) {
  auto product = dyn_cast<MmaOp>(op);
  return product && product.getInstruction().isAsync;
}

} // namespace mlir::raddle

#endif // RADDLE_LIB_STAGES_PIPELINED_MULTIBUFFER_H
