// The host's gpu ops say what Raddle decides anyway: where, and on which
// stream.

#include "GpuOps.h"

#include "mlir/Dialect/Bufferization/IR/Bufferization.h"
#include "mlir/IR/Iterators.h"
#include "raddle/Core/Analysis/Buffers.h"
#include "raddle/Stages/Input/Passes.h"
#include "llvm/ADT/TypeSwitch.h"

namespace mlir::raddle {
#define GEN_PASS_DEF_CONVERTGPUOPS
#include "raddle/Stages/Input/Passes.h.inc"
} // namespace mlir::raddle

using namespace mlir;
using namespace mlir::raddle;

/// The launch, without its tokens.
static Operation *makeSynchronous(gpu::LaunchOp launch) {
  launch.getAsyncDependenciesMutable().clear();
  OperationState state(launch.getLoc(), launch->getName(),
                       launch->getOperands(), {}, launch->getAttrs());
  state.addRegion()->takeBody(launch.getBody());
  return OpBuilder(launch).create(state);
}

/// Says whether `op` is done with, but for its token.
static bool convertHostOp(Operation *op) {
  ImplicitLocOpBuilder b(op->getLoc(), op);
  return TypeSwitch<Operation *, bool>(op)
      .Case([&](gpu::AllocOp own) {
        own.getMemref().replaceAllUsesWith(memref::AllocOp::create(
            b, own.getType(), own.getDynamicSizes(), own.getSymbolOperands()));
        return true;
      })
      .Case([&](gpu::MemcpyOp own) {
        return memref::CopyOp::create(b, own.getSrc(), own.getDst());
      })
      .Case([&](gpu::MemsetOp own) {
        return linalg::FillOp::create(b, own.getValue(), own.getDst());
      })
      .Case([&](gpu::LaunchOp own) {
        return (own.getAsyncToken() || !own.getAsyncDependencies().empty()) &&
               makeSynchronous(own);
      })
      // Buffers are freed by their live ranges, and every result is its own.
      .Case([&](bufferization::DeallocOp own) {
        for (Value isOwned : own.getResults())
          isOwned.replaceAllUsesWith(arith::ConstantIntOp::create(b, 1, 1));
        return true;
      })
      .Case<gpu::DeallocOp, gpu::HostRegisterOp, gpu::HostUnregisterOp,
            gpu::WaitOp, memref::DeallocOp>([](auto) { return true; })
      .Default(false);
}

/// Leaves a flag in place of each token, which control flow may carry.
static void convertHostOps(ModuleOp module) {
  bool hasTokens = false;
  bool hasChanged = false;
  module.walk([&](Operation *op) {
    if (!convertHostOp(op))
      return;
    ImplicitLocOpBuilder b(op->getLoc(), op);
    for (Value token : op->getResults())
      if (!token.use_empty()) {
        token.replaceAllUsesWith(arith::ConstantIntOp::create(b, 1, 1));
        hasTokens = true;
      }
    op->erase();
    hasChanged = true;
  });
  if (hasTokens) {
    AttrTypeReplacer replacer;
    replacer.addReplacement([](gpu::AsyncTokenType type) -> Type {
      return IntegerType::get(type.getContext(), 1);
    });
    replacer.recursivelyReplaceElementsIn(module, /*replaceAttrs=*/true,
                                          /*replaceLocs=*/false,
                                          /*replaceTypes=*/true);
  }
  // What only named a buffer for them would seem to let it escape.
  if (hasChanged)
    module.walk<WalkOrder::PostOrder, ReverseIterator>([](Operation *op) {
      if (isa<memref::MemRefDialect>(op->getDialect()) && isPure(op) &&
          isOpTriviallyDead(op))
        op->erase();
    });
}

/// A kernel's buffers last no longer than the block that they stand in.
static void inlineScope(memref::AllocaScopeOp scope) {
  if (!isInDeviceCode(scope))
    return;
  IRRewriter rewriter(scope);
  Operation *end = scope.getBodyRegion().front().getTerminator();
  rewriter.inlineBlockBefore(end->getBlock(), scope);
  rewriter.replaceOp(scope, end->getOperands());
  end->erase();
}

/// A kernel takes no unranked memref, but may take what that was made of.
static void skipUnranked(memref::CastOp op) {
  auto first = op.getSource().getDefiningOp<memref::CastOp>();
  if (first && !first.getType().hasRank() && isInDeviceCode(op) &&
      memref::CastOp::areCastCompatible(first.getSource().getType(),
                                        op.getType()))
    op.getSourceMutable().assign(first.getSource());
}

namespace {
struct ConvertGpuOps : raddle::impl::ConvertGpuOpsBase<ConvertGpuOps> {
  void runOnOperation() override {
    ModuleOp module = getOperation();
    convertHostOps(module);
    module.walk([](gpu::LaunchOp launch) {
      expandIds(launch);
      convertToForall(launch);
    });
    module.walk(inlineScope);
    module.walk(skipUnranked);
    flattenVectorBuffers(module);
    sinkKernelBuffers(module);
    placeConstantMemory(module);
    auto convert = [](vector::PrintOp op) -> WalkResult {
      if (isInDeviceCode(op) || op->getParentOfType<linalg::LinalgOp>())
        return convertPrint(op);
      return success();
    };
    if (module.walk(convert).wasInterrupted())
      signalPassFailure();
  }
};
} // namespace
