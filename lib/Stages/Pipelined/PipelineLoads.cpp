// Lets a contraction's loop fetch its tiles several iterations ahead.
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
#include "raddle/Core/Dialect/Raddle.h"
#include "raddle/Stages/Pipelined/Passes.h"

namespace mlir::raddle {
#define GEN_PASS_DEF_PIPELINELOADS
#include "raddle/Stages/Pipelined/Passes.h.inc"
} // namespace mlir::raddle

using namespace mlir;
using namespace mlir::raddle;

namespace {
/// Recomputes the loop's tiles for another iteration.
class Fetch {
public:
  Fetch(ImplicitLocOpBuilder &b, scf::ForOp loop, Value step, Value stages)
      : b(b), loop(loop), slot(arith::RemUIOp::create(b, step, stages)),
        exists(arith::CmpIOp::create(b, arith::CmpIPredicate::slt, step,
                                     loop.getUpperBound())) {
    mapping.map(loop.getInductionVar(), step);
  }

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
        recomputeLoads(buffer.write.getVector(), seen);
  }

  void finishLoads(ArrayRef<MultiBuffer> buffers) {
    for (MultiBuffer buffer : buffers)
      if (!buffer.source)
        buffer.store(b, recompute(buffer.write.getVector()), slot);
  }

private:
  /// The last iterations would fetch past the end.
  Value limit(Value mask) {
    return arith::AndIOp::create(
        b, mask, vector::BroadcastOp::create(b, mask.getType(), exists));
  }

  Value recompute(Value value) {
    if (loop.isDefinedOutsideOfLoop(value) || mapping.contains(value))
      return mapping.lookupOrDefault(value);
    Operation *op = value.getDefiningOp();
    for (Value operand : op->getOperands())
      recompute(operand);
    auto gather = dyn_cast<vector::GatherOp>(op);
    Value mask = gather ? limit(recompute(gather.getMask())) : Value();
    Operation *copy = b.clone(*op, mapping);
    if (gather)
      cast<vector::GatherOp>(copy).getMaskMutable().assign(mask);
    return mapping.lookup(value);
  }

  void recomputeLoads(Value value, DenseSet<Operation *> &seen) {
    Operation *op = value.getDefiningOp();
    if (!op || loop.isDefinedOutsideOfLoop(value) || !seen.insert(op).second)
      return;
    if (isa<vector::GatherOp>(op))
      recompute(value);
    for (Value operand : op->getOperands())
      recomputeLoads(operand, seen);
  }

  ImplicitLocOpBuilder &b;
  scf::ForOp loop;
  Value slot, exists;
  IRMapping mapping;
};
} // namespace

/// Gives the tile one slot, which is written where the tile was. The barrier
/// that starts each iteration keeps the next write from its readers.
static void keepInPlace(vector::TransferWriteOp write, Operation *outermost) {
  ImplicitLocOpBuilder b(write.getLoc(), outermost);
  MultiBuffer buffer(b, write, 1, /*mayCopy=*/false);
  Value slot = arith::ConstantIndexOp::create(b, 0);
  b.setInsertionPoint(write);
  buffer.store(b, write.getVector(), slot);
  gpu::BarrierOp::create(b);
  buffer.replaceTile(slot);
}

static void pipelineLoop(scf::ForOp loop, int64_t stages) {
  ImplicitLocOpBuilder b(loop.getLoc(), loop);
  Operation *firstProduct = *loop.getOps<vector::ContractionOp>().begin();
  SmallVector<MultiBuffer> buffers;
  for (auto write : llvm::to_vector(loop.getOps<vector::TransferWriteOp>())) {
    if (write->isBeforeInBlock(firstProduct))
      buffers.emplace_back(b, write, stages, /*mayCopy=*/stages > 2);
    else
      keepInPlace(write, loop);
  }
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

  for (MultiBuffer buffer : buffers)
    buffer.replaceTile(slot);
  eraseDeadOps(loop);
}

namespace {
struct PipelineLoadsPass : raddle::impl::PipelineLoadsBase<PipelineLoadsPass> {
  void runOnOperation() override {
    getOperation()->walk([](scf::ForallOp forall) {
      ScheduleAttr schedule = getSchedule(forall);
      if (!schedule || schedule.getTile().size() < 3)
        return;
      if (schedule.getRoute() == Route::WGMMA)
        return specializeWarps(forall);
      for (auto write :
           llvm::to_vector(forall.getOps<vector::TransferWriteOp>()))
        keepInPlace(write, write);
      for (scf::ForOp loop : llvm::to_vector(forall.getOps<scf::ForOp>()))
        if (!loop.getOps<vector::ContractionOp>().empty())
          pipelineLoop(loop, schedule.getStages());
    });
  }
};
} // namespace
