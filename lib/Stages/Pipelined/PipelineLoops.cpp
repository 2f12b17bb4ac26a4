// Software pipelining: a loop of products fetches its tiles several iterations
// ahead.
//
//     for i < stages - 1:  fetch(i)
//     for i < steps:       wait for tile i; barrier
//                          fetch(i + stages - 1) into the slot that i - 1 left
//                          compute on slot i mod stages
//
// A tile that is a plain, wide enough load is fetched by cp.async. Any other is
// loaded into registers before the computation, and stored after it.

#include "MultiBuffer.h"

#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/LLVMIR/NVVMDialect.h"
#include "raddle/Core/Builder/Simplify.h"

using namespace mlir;
using namespace mlir::raddle;

namespace {
/// Recomputes the loop's tiles for another iteration.
class Fetch : OtherTrip {
public:
  Fetch(ImplicitLocOpBuilder &b, scf::ForOp loop, Value step, Value stages)
      : OtherTrip(b, loop, step),
        slot(arith::RemUIOp::create(b, step, stages)) {}

  void startCopies(ArrayRef<MultiBuffer> buffers) {
    for (MultiBuffer buffer : buffers) {
      if (!buffer.source)
        continue;
      Value positions = recompute(buffer.source.getIndices());
      buffer.copy(b, positions, limit(recompute(buffer.source.getMask())),
                  slot);
    }
    if (llvm::any_of(buffers,
                     [](const MultiBuffer &buffer) { return buffer.source; }))
      NVVM::CpAsyncCommitGroupOp::create(b);
  }

  void startLoads(ArrayRef<MultiBuffer> buffers) {
    DenseSet<Operation *> seen;
    for (MultiBuffer buffer : buffers)
      if (!buffer.source)
        recomputeLoads(buffer.write.getTile(), seen);
  }

  void finishLoads(ArrayRef<MultiBuffer> buffers) {
    for (MultiBuffer buffer : buffers)
      if (!buffer.source)
        buffer.store(b, recompute(buffer.write.getTile()), slot);
  }

private:
  void recomputeLoads(Value value, DenseSet<Operation *> &seen) {
    Operation *op = value.getDefiningOp();
    if (!op || loop.isDefinedOutsideOfLoop(value) || !seen.insert(op).second)
      return;
    if (isa<vector::GatherOp>(op))
      recompute(value);
    for (Value operand : op->getOperands())
      recomputeLoads(operand, seen);
  }

  Value slot;
};
} // namespace

/// Allocations go in front of the block's own op that holds `op`.
static ImplicitLocOpBuilder atTopLevel(scf::ForallOp forall, Operation *op) {
  return {op->getLoc(), forall.getBody()->findAncestorOpInBlock(*op)};
}

/// Gives the tile one slot, which is written where the tile was. A pipelined
/// loop's own barrier keeps the next write from its readers.
static void keepInPlace(scf::ForallOp forall, WriteSharedOp write,
                        bool needsBarrier) {
  ImplicitLocOpBuilder b = atTopLevel(forall, write);
  MultiBuffer buffer(b, write, 1, /*mayCopy=*/false);
  Value slot = arith::ConstantIndexOp::create(b, 0);
  b.setInsertionPoint(write);
  if (needsBarrier)
    gpu::BarrierOp::create(b);
  buffer.store(b, write.getTile(), slot);
  gpu::BarrierOp::create(b);
  buffer.replaceTile(b, slot);
}

static Operation *findFirstProduct(scf::ForOp loop) {
  for (Operation &op : *loop.getBody())
    if (isa<MmaOp, vector::ContractionOp>(op))
      return &op;
  return nullptr;
}

/// The writes that the loop can make ahead. They have equally many buffers.
static SmallVector<WriteSharedOp> findFetches(scf::ForOp loop) {
  Operation *firstProduct = findFirstProduct(loop);
  if (!firstProduct || !isZeroInteger(loop.getLowerBound()) ||
      !isOneInteger(loop.getStep()))
    return {};
  SmallVector<WriteSharedOp> writes;
  for (auto write : loop.getOps<WriteSharedOp>())
    if (write.getBuffers() > 1 && write->isBeforeInBlock(firstProduct) &&
        (writes.empty() || write.getBuffers() == writes[0].getBuffers()) &&
        canFetchAhead(write.getTile(), loop))
      writes.push_back(write);
  return writes;
}

static void pipelineLoop(scf::ForallOp forall, scf::ForOp loop,
                         MutableArrayRef<WriteSharedOp> writes) {
  auto stages = static_cast<int64_t>(writes.front().getBuffers());
  ImplicitLocOpBuilder b = atTopLevel(forall, loop);
  SmallVector<MultiBuffer> buffers;
  for (WriteSharedOp write : writes)
    buffers.emplace_back(b, write, stages,
                         /*mayCopy=*/stages > 2 && getChip(loop).hasAsyncCopy);
  for (auto write : llvm::to_vector(loop.getOps<WriteSharedOp>()))
    if (!llvm::is_contained(writes, write))
      keepInPlace(forall, write, /*needsBarrier=*/false);
  Operation *firstProduct = findFirstProduct(loop);
  b.setInsertionPoint(loop);
  // The last trip of an earlier run of this loop may still be reading.
  if (loop->getParentOp() != forall)
    gpu::BarrierOp::create(b);
  bool isAsync = llvm::any_of(
      buffers, [](const MultiBuffer &buffer) { return buffer.source; });

  Value count = arith::ConstantIndexOp::create(b, stages);
  Value ahead = arith::ConstantIndexOp::create(b, stages - 1);
  auto prologue =
      scf::ForOp::create(b, loop.getLowerBound(), ahead, loop.getStep());
  b.setInsertionPointToStart(prologue.getBody());
  Fetch first(b, loop, prologue.getInductionVar(), count);
  first.startCopies(buffers);
  first.startLoads(buffers);
  first.finishLoads(buffers);

  b.setInsertionPointToStart(loop.getBody());
  Fetch next(b, loop, arith::AddIOp::create(b, loop.getInductionVar(), ahead),
             count);
  Value slot = arith::RemUIOp::create(b, loop.getInductionVar(), count);
  next.startLoads(buffers);
  if (isAsync)
    NVVM::CpAsyncWaitGroupOp::create(b, stages - 2);
  gpu::BarrierOp::create(b);
  // The tensor cores get work first, and the copies are issued in its shadow.
  b.setInsertionPointAfter(firstProduct);
  next.startCopies(buffers);
  b.setInsertionPoint(loop.getBody()->getTerminator());
  next.finishLoads(buffers);
  b.setInsertionPointAfter(loop);
  if (isAsync)
    NVVM::CpAsyncWaitGroupOp::create(b, 0);

  b.setInsertionPointAfterValue(slot);
  for (MultiBuffer buffer : buffers)
    buffer.replaceTile(b, slot);
  eraseDeadOps(loop);
}

void raddle::pipelineLoops(scf::ForallOp forall) {
  SmallVector<WriteSharedOp> writes;
  forall.walk([&](WriteSharedOp write) { writes.push_back(write); });
  SetVector<scf::ForOp> pipelined;
  SmallVector<WriteSharedOp> others;
  for (WriteSharedOp write : writes) {
    auto loop = dyn_cast<scf::ForOp>(write->getParentOp());
    if (loop && (pipelined.contains(loop) || !findFetches(loop).empty()))
      pipelined.insert(loop);
    else
      others.push_back(write);
  }
  for (WriteSharedOp write : others)
    keepInPlace(forall, write, write->getParentOp() != forall);
  for (scf::ForOp loop : pipelined) {
    writes = findFetches(loop);
    pipelineLoop(forall, loop, writes);
  }
}
