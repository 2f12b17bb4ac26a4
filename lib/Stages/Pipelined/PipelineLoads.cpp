#include "MultiBuffer.h"

#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/LLVMIR/NVVMDialect.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "raddle/Stages/Pipelined/Passes.h"

namespace mlir::raddle {
#define GEN_PASS_DEF_PIPELINELOADS
#include "raddle/Stages/Pipelined/Passes.h.inc"
} // namespace mlir::raddle

using namespace mlir;
using namespace mlir::raddle;

/// Each staged tile is a buffer of its own, written once and then only read.
static LogicalResult checkStagedTile(WriteSharedOp write) {
  auto isReader = [&](Operation *user) {
    Operation *beside = write->getBlock()->findAncestorOpInBlock(*user);
    return user == write || (isa<MmaOp, vector::TransferReadOp>(user) &&
                             beside && write->isBeforeInBlock(beside));
  };
  if (!write.getDest().getDefiningOp<memref::AllocOp>() ||
      !llvm::all_of(write.getDest().getUsers(), isReader))
    return write.emitOpError("needs a new buffer, which only later ops read");
  return success();
}

static LogicalResult pipeline(scf::ForallOp forall) {
  SmallVector<WriteSharedOp> writes;
  bool isAsync = false;
  bool isDone = false;
  forall.walk([&](Operation *op) {
    if (auto write = dyn_cast<WriteSharedOp>(op))
      writes.push_back(write);
    isAsync |= isAsyncProduct(op);
    isDone |= isa<SlotOp, SpecializeOp>(op);
  });
  if (writes.empty() || isDone)
    return success();
  for (WriteSharedOp write : writes) {
    if (failed(checkStagedTile(write)))
      return failure();
    if (Operation *buffer = write.getDest().getDefiningOp();
        buffer->hasOneUse()) {
      write.erase();
      buffer->erase();
    }
  }
  if (getSchedule(forall).getPrefetch())
    forall.walk(carryLoads);
  if (isAsync)
    return specializeWarps(forall);
  pipelineLoops(forall);
  return success();
}

namespace {
struct PipelineLoadsPass : raddle::impl::PipelineLoadsBase<PipelineLoadsPass> {
  void runOnOperation() override {
    getOperation()->walk([&](scf::ForallOp forall) {
      if (getSchedule(forall) && failed(pipeline(forall)))
        signalPassFailure();
    });
  }
};
} // namespace
