// Upstream's route from tensors to loops. It never canonicalizes, since several
// of upstream's patterns change a program's result.

#include "PlainLoops.h"

#include "mlir/Conversion/AffineToStandard/AffineToStandard.h"
#include "mlir/Conversion/TosaToArith/TosaToArith.h"
#include "mlir/Conversion/TosaToLinalg/TosaToLinalg.h"
#include "mlir/Conversion/TosaToSCF/TosaToSCF.h"
#include "mlir/Conversion/TosaToTensor/TosaToTensor.h"
#include "mlir/Dialect/Bufferization/Transforms/OneShotAnalysis.h"
#include "mlir/Dialect/Bufferization/Transforms/OneShotModuleBufferize.h"
#include "mlir/Dialect/Bufferization/Transforms/Passes.h"
#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/Linalg/Passes.h"
#include "mlir/Dialect/Linalg/Transforms/Transforms.h"
#include "mlir/Pass/PassManager.h"
#include "mlir/Transforms/Passes.h"

using namespace mlir;
using namespace mlir::raddle;

/// The CPU has one memory, and runs the threads of a block one after another.
static void forgetTheDevice(ModuleOp module) {
  AttrTypeReplacer replacer;
  replacer.addReplacement([](MemRefType type) -> Type {
    return MemRefType::Builder(type).setMemorySpace({});
  });
  replacer.addReplacement([](RankedTensorType type) -> Type {
    if (isa_and_present<gpu::AddressSpaceAttr, IntegerAttr>(type.getEncoding()))
      return type.dropEncoding();
    return type;
  });
  replacer.recursivelyReplaceElementsIn(module, /*replaceAttrs=*/true,
                                        /*replaceLocs=*/false,
                                        /*replaceTypes=*/true);
  module.walk(
      [](bufferization::AllocTensorOp op) { op.removeMemorySpaceAttr(); });
  module.walk([](gpu::BarrierOp op) { op.erase(); });
}

static void addTosaLowering(ModuleOp module, PassManager &pm) {
  auto findTosa = [](Operation *op) {
    return op->getName().getDialectNamespace() == "tosa"
               ? WalkResult::interrupt()
               : WalkResult::advance();
  };
  if (!module.walk(findTosa).wasInterrupted())
    return;
  pm.addNestedPass<func::FuncOp>(createTosaToSCFPass());
  tosa::addTosaToLinalgPasses(pm, {}, {}, /*validationOptions=*/std::nullopt);
  pm.addPass(createTosaToArithPass({/*includeApplyRescale=*/true}));
  pm.addPass(createTosaToTensorPass());
}

/// Spells out the linalg ops that have no loops of their own.
static LogicalResult decompose(Operation *op, RewriterBase &rewriter) {
  rewriter.setInsertionPoint(op);
  if (auto pack = dyn_cast<linalg::PackOp>(op))
    return linalg::lowerPack(rewriter, pack, false);
  if (auto unpack = dyn_cast<linalg::UnPackOp>(op))
    return linalg::lowerUnPack(rewriter, unpack, false);
  auto softmax = dyn_cast<linalg::SoftmaxOp>(op);
  if (!softmax)
    return success();
  FailureOr<SmallVector<Value>> results = softmax.decomposeOperation(rewriter);
  if (succeeded(results))
    rewriter.replaceOp(op, *results);
  return results;
}

static LogicalResult bufferize(ModuleOp module) {
  bufferization::OneShotBufferizationOptions options;
  options.bufferizeFunctionBoundaries = true;
  options.allowReturnAllocsFromLoops = true;
  // The identity layout would drop the strides of a returned slice.
  options.setFunctionBoundaryTypeConversion(
      bufferization::LayoutMapOption::FullyDynamicLayoutMap);
  options.inferFunctionResultLayout = false;
  bufferization::BufferizationState state;
  return bufferization::runOneShotModuleBufferize(module, options, state);
}

/// A program that reads out of bounds must not take the process with it.
static void checkBounds(Operation *op, Value buffer, ValueRange indices) {
  ImplicitLocOpBuilder builder(op->getLoc(), op);
  for (auto [dim, index] : llvm::enumerate(indices)) {
    Value inside =
        arith::CmpIOp::create(builder, arith::CmpIPredicate::ult, index,
                              builder.createOrFold<memref::DimOp>(buffer, dim));
    cf::AssertOp::create(builder, inside, "an index is out of bounds");
  }
}

LogicalResult raddle::lowerToPlainLoops(ModuleOp module) {
  MLIRContext *context = module.getContext();
  context->loadDialect<bufferization::BufferizationDialect,
                       cf::ControlFlowDialect, linalg::LinalgDialect,
                       memref::MemRefDialect, scf::SCFDialect>();
  forgetTheDevice(module);
  removeMaskRegions(module);

  PassManager toLinalg(context);
  toLinalg.addPass(createSymbolDCEPass());
  addTosaLowering(module, toLinalg);
  toLinalg.addPass(createConvertElementwiseToLinalgPass());
  if (failed(toLinalg.run(module)))
    return failure();
  IRRewriter rewriter(context);
  WalkResult decomposed = module.walk([&](Operation *op) -> WalkResult {
    if (failed(decompose(op, rewriter)))
      return op->emitOpError("has no lowering to plain loops in this form");
    return success();
  });
  if (decomposed.wasInterrupted() || failed(bufferize(module)))
    return failure();

  scalarizeVectorAccesses(module);
  module.walk([&](Operation *op) {
    if (auto load = dyn_cast<memref::LoadOp>(op))
      checkBounds(op, load.getMemRef(), load.getIndices());
    else if (auto store = dyn_cast<memref::StoreOp>(op))
      checkBounds(op, store.getMemRef(), store.getIndices());
    else if (auto copy = dyn_cast<memref::CopyOp>(op)) {
      rewriter.setInsertionPoint(op);
      linalg::makeMemRefCopyOp(rewriter, op->getLoc(), copy.getSource(),
                               copy.getTarget());
      op->erase();
    }
  });
  PassManager toLoops(context);
  toLoops.addPass(createConvertLinalgToLoopsPass());
  return toLoops.run(module);
}
