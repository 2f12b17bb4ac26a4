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

/// Recomputes values of a loop's body for another of its trips. Past the last
/// one, nothing is loaded.
class OtherTrip {
public:
  OtherTrip(ImplicitLocOpBuilder &b, scf::ForOp loop, Value step);
  Value recompute(Value value);
  Value limit(Value mask);

protected:
  ImplicitLocOpBuilder &b;
  scf::ForOp loop;

private:
  Value exists;
  IRMapping mapping;
};

/// Loads a trip ahead what the loop's operands need in registers.
void carryLoads(scf::ForOp loop);

/// Multi-buffering in a block whose warps all run the same code.
void pipelineLoops(scf::ForallOp forall);

/// Moves the fetching of a block's tiles to warps of its own.
LogicalResult specializeWarps(scf::ForallOp forall);

/// The loop over a persistent block's tiles, if the block does nothing else.
scf::ForOp findTileLoop(Block &block);
/// Makes the empty second role a twin of the first, and shares out such a loop.
void takeTurns(SpecializeOp roles);

/// In loops whose products feed later ones, as attention's do.
void overlapProducts(Block &consumer, ScheduleAttr schedule);

/// Releases `slot` once the products up to `lastReader` have finished.
void placeRelease(QueueOp queue, Value slot, Operation *lastReader);

inline bool isAsyncProduct(Operation *op) {
  auto product = dyn_cast<MmaOp>(op);
  return product && product.getInstruction().isAsync;
}

} // namespace mlir::raddle

#endif // RADDLE_LIB_STAGES_PIPELINED_MULTIBUFFER_H
