// A slot is free at the first wait that leaves none of its readers pending.
// Where a loop keeps a product in flight, that wait is in the next trip:
//
//     held = for (...) iter_args(before = none):
//         slot = await(queue); mma(slot); wait pending 1
//         release(queue, before); yield slot
//     wait pending 0; release(queue, held)

#include "MultiBuffer.h"

using namespace mlir;
using namespace mlir::raddle;

/// The first wait from `op` on that finishes a group, of which `newer` counts
/// the successors. Null if the block has none.
static Operation *findWait(Operation *op, uint64_t &newer) {
  for (; op; op = op->getNextNode()) {
    newer += isAsyncProduct(op);
    if (auto wait = dyn_cast<WaitOp>(op); wait && wait.getPending() <= newer)
      return op;
  }
  return nullptr;
}

static void releaseAfter(Operation *op, QueueOp queue, Value slot) {
  ImplicitLocOpBuilder b(op->getLoc(), op->getContext());
  b.setInsertionPointAfter(op);
  ReleaseOp::create(b, queue, slot);
}

/// Adds a wait at the end of the block, if it has none that serves.
static void releaseInBlock(Operation *after, uint64_t newer, QueueOp queue,
                           Value slot) {
  Operation *wait = findWait(after->getNextNode(), newer);
  if (!wait) {
    Block *block = after->getBlock();
    OpBuilder b = block->back().hasTrait<OpTrait::IsTerminator>()
                      ? OpBuilder::atBlockTerminator(block)
                      : OpBuilder::atBlockEnd(block);
    wait = WaitOp::create(b, after->getLoc(), TypeRange(), ValueRange(), 0);
  }
  releaseAfter(wait, queue, slot);
}

void raddle::placeRelease(QueueOp queue, Value slot, Operation *lastReader) {
  // Threads have read what they asked for when they go on.
  if (llvm::none_of(slot.getUsers(), [](Operation *tile) {
        return llvm::any_of(tile->getUsers(), isAsyncProduct);
      }))
    return releaseAfter(lastReader, queue, slot);

  auto loop = dyn_cast<scf::ForOp>(lastReader->getParentOp());
  uint64_t newer = 0;
  if (findWait(lastReader->getNextNode(), newer) || !loop ||
      queue.getType().getDimSize(0) == 1)
    return releaseInBlock(lastReader, 0, queue, slot);
  uint64_t newerAtEnd = newer;
  Operation *wait = findWait(&loop.getBody()->front(), newer);
  if (!wait)
    return releaseInBlock(lastReader, 0, queue, slot);

  IRRewriter rewriter(loop);
  Value none = arith::ConstantIndexOp::create(rewriter, loop.getLoc(), -1);
  loop = cast<scf::ForOp>(*loop.replaceWithAdditionalYields(
      rewriter, none, /*replaceInitOperandUsesInLoop=*/false,
      [&](OpBuilder &, Location, ArrayRef<BlockArgument>) {
        return SmallVector<Value>{slot};
      }));
  releaseAfter(wait, queue, loop.getRegionIterArgs().back());
  releaseInBlock(loop, newerAtEnd, queue, loop.getResults().back());
}
