// A trap would spoil the whole CUDA context. So an assertion that fails writes
// its number into the program's failure record, unless another did before, and
// its thread ends. Both are predicated instructions: no branch, and no call
// that would make ptxas serialise `wgmma`. A barrier does not wait for ended
// threads, and the others end behind it.

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "raddle/Core/Builder/InlinePTX.h"
#include "raddle/Core/Dialect/Ops.h"
#include "raddle/Core/Dialect/UserSchedule.h"
#include "raddle/Stages/Distributed/Passes.h"
#include "llvm/Support/FormatVariadic.h"

namespace mlir::raddle {
#define GEN_PASS_DEF_RECORDFAILURES
#include "raddle/Stages/Distributed/Passes.h.inc"
} // namespace mlir::raddle

using namespace mlir;
using namespace mlir::raddle;

static void record(cf::AssertOp assertion, FailureRecordOp failures,
                   int64_t number) {
  InlinePTX ptx(assertion);
  ImplicitLocOpBuilder &b = ptx.builder;
  Value fails = arith::XOrIOp::create(b, assertion.getArg(),
                                      arith::ConstantIntOp::create(b, 1, 1));
  Value own = arith::AddIOp::create(
      b, failures.getFirst(), arith::ConstantIntOp::create(b, number, 32));
  std::string old = ptx.addResult(b.getI32Type());
  std::string address = ptx.addAddress(failures.getRecord(), 0);
  std::string value = ptx.add(own);
  ptx.emit(llvm::formatv("{0}atom.global.cas.b32 {1}, {2}, 0, {3}",
                         ptx.addGuard(fails), old, address, value));
  if (assertion->hasAttr(kGoesOnAttr))
    return;
  InlinePTX end(assertion);
  end.emit(end.addGuard(fails) + "exit");
}

/// ptxas moves no load across an atomic, so one between an epilogue's loads
/// would make it spill. An assertion that the thread survives can wait for the
/// end of its block, or for the next one that cannot.
static void postpone(ArrayRef<cf::AssertOp> assertions) {
  DenseMap<Block *, Operation *> limits;
  for (cf::AssertOp op : llvm::reverse(assertions)) {
    if (op->hasAttr(kGoesOnAttr)) {
      Block *block = op->getBlock();
      op->moveBefore(limits.lookup_or(block, block->getTerminator()));
    }
    for (Operation *at = op; !isa<gpu::LaunchOp>(at); at = at->getParentOp())
      limits[at->getBlock()] = at;
  }
}

/// The other threads might read what an ended one never wrote, or wait for that
/// forever. So a barrier counts those that arrive.
static void endTogether(gpu::LaunchOp launch) {
  launch.walk([&](gpu::BarrierOp barrier) {
    InlinePTX end(barrier);
    ImplicitLocOpBuilder &b = end.builder;
    gpu::KernelDim3 block = launch.getBlockSizeOperandValues();
    Value threads = b.createOrFold<arith::MulIOp>(
        block.x, b.createOrFold<arith::MulIOp>(block.y, block.z));
    threads = b.createOrFold<arith::IndexCastOp>(b.getI32Type(), threads);
    Value first = arith::ConstantIntOp::create(b, 0, 32);
    Value vote = arith::ConstantIntOp::create(b, 1, 1);
    Value arrived =
        LLVM::CallIntrinsicOp::create(
            b, b.getI32Type(),
            b.getStringAttr("llvm.nvvm.barrier.cta.red.popc.aligned.all"),
            ValueRange{first, vote})
            .getResult(0);
    end.emit(end.addGuard(arith::CmpIOp::create(b, arith::CmpIPredicate::ne,
                                                arrived, threads)) +
             "exit");
    barrier.erase();
  });
}

static void recordFailures(gpu::LaunchOp launch) {
  SmallVector<cf::AssertOp> assertions;
  launch.walk([&](cf::AssertOp op) {
    if (matchPattern(op.getArg(), m_One()))
      op.erase();
    else
      assertions.push_back(op);
  });
  if (assertions.empty())
    return;

  postpone(assertions);
  if (llvm::any_of(assertions,
                   [](cf::AssertOp op) { return !op->hasAttr(kGoesOnAttr); }))
    endTogether(launch);

  // Unrolling repeats an assertion, and its copies share a number.
  DenseMap<std::pair<Attribute, Attribute>, int64_t> numbers;
  SmallVector<Attribute> messages, places;
  auto getSite = [](cf::AssertOp op) {
    return std::pair<Attribute, Attribute>(op.getMsgAttr(),
                                           LocationAttr(op.getLoc()));
  };
  for (cf::AssertOp op : assertions)
    if (numbers.try_emplace(getSite(op), numbers.size()).second) {
      messages.push_back(getSite(op).first);
      places.push_back(getSite(op).second);
    }
  OpBuilder host(launch);
  auto failures = FailureRecordOp::create(
      host, launch.getLoc(), host.getType<LLVM::LLVMPointerType>(1),
      host.getI32Type(), host.getArrayAttr(messages),
      host.getArrayAttr(places));
  for (cf::AssertOp op : assertions) {
    record(op, failures, numbers.at(getSite(op)));
    op.erase();
  }
}

namespace {
struct RecordFailures : raddle::impl::RecordFailuresBase<RecordFailures> {
  void runOnOperation() override {
    getOperation()->walk<WalkOrder::PreOrder>([](gpu::LaunchOp launch) {
      if (!launch->hasAttr(kTrapsAttr))
        recordFailures(launch);
      return WalkResult::skip();
    });
  }
};
} // namespace
