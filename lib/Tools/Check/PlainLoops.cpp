// Upstream's route from tensors to loops. It never canonicalizes, since several
// of upstream's patterns change a program's result.

#include "raddle/Tools/Check/PlainLoops.h"

#include "Rewrites.h"
#include "mlir/Conversion/AffineToStandard/AffineToStandard.h"
#include "mlir/Conversion/BufferizationToMemRef/BufferizationToMemRef.h"
#include "mlir/Dialect/Bufferization/Transforms/OneShotAnalysis.h"
#include "mlir/Dialect/Bufferization/Transforms/OneShotModuleBufferize.h"
#include "mlir/Dialect/Bufferization/Transforms/Passes.h"
#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/Linalg/Passes.h"
#include "mlir/Dialect/Linalg/Transforms/Transforms.h"
#include "mlir/Dialect/MemRef/Transforms/Passes.h"
#include "mlir/Pass/PassManager.h"
#include "mlir/Transforms/Passes.h"
#include "raddle/Core/Analysis/Buffers.h"
#include "raddle/Core/Builder/BufferTypes.h"
#include "raddle/Core/Builder/DroppedDims.h"
#include "raddle/Stages/Input/Passes.h"
#include "raddle/Stages/Sparse/Passes.h"

using namespace mlir;
using namespace mlir::raddle;

/// The CPU has one memory, and runs the threads of a block one after another.
static void forgetTheDevice(ModuleOp module) {
  AttrTypeReplacer replacer;
  replacer.addReplacement([](MemRefType type) -> Type {
    return MemRefType::Builder(type).setMemorySpace({});
  });
  replacer.addReplacement([](RankedTensorType type) -> Type {
    if (readSpace(type.getEncoding()))
      return type.dropEncoding();
    return type;
  });
  replacer.recursivelyReplaceElementsIn(module, /*replaceAttrs=*/true,
                                        /*replaceLocs=*/false,
                                        /*replaceTypes=*/true);
  module.walk(
      [](bufferization::AllocTensorOp op) { op.removeMemorySpaceAttr(); });
  module.walk([](memref::MemorySpaceCastOp op) {
    if (op.getType() == op.getSource().getType())
      IRRewriter(op).replaceOp(op, op.getSource());
  });
  module.walk([](gpu::BarrierOp op) {
    if (!op->getParentOfType<gpu::LaunchOp>() ||
        op->getParentOfType<scf::ForallOp>())
      op.erase();
  });
}

static LogicalResult convertElementwise(ModuleOp module) {
  ConversionTarget target(*module.getContext());
  // A scalar condition picks a whole tensor, and the two may differ in size.
  target.markUnknownOpDynamicallyLegal([](Operation *op) {
    return !OpTrait::hasElementwiseMappableTraits(op) ||
           llvm::none_of(op->getOperandTypes(), llvm::IsaPred<TensorType>) ||
           (isa<arith::SelectOp>(op) &&
            op->getOperand(0).getType().isInteger());
  });
  RewritePatternSet patterns(module.getContext());
  linalg::populateElementwiseToLinalgConversionPatterns(patterns);
  return applyPartialConversion(module, target, std::move(patterns));
}

static LogicalResult decomposeSoftmax(linalg::SoftmaxOp op) {
  OpBuilder builder(op);
  FailureOr<SmallVector<Value>> results;
  auto castTo = [&](Type type, Value tensor) {
    return builder.createOrFold<tensor::CastOp>(op.getLoc(), type, tensor);
  };
  if (op.hasPureTensorSemantics()) {
    // Upstream's ops are invalid unless the two types are the same.
    op.getOutputMutable().assign(
        castTo(op.getInput().getType(), op.getOutput()));
    results = op.decomposeOperation(builder);
  }
  if (failed(results))
    return op.emitOpError("has no lowering to plain loops in this form");
  op->getResult(0).replaceAllUsesWith(
      castTo(op->getResult(0).getType(), results->front()));
  op.erase();
  return success();
}

/// Upstream takes an external function to write its tensors, and cannot copy an
/// unranked one beforehand. Such functions print.
static void markUnrankedAsRead(func::FuncOp function) {
  StringRef access = bufferization::BufferizationDialect::kBufferAccessAttrName;
  for (auto [index, type] : llvm::enumerate(function.getArgumentTypes()))
    if (function.isExternal() && isa<UnrankedTensorType>(type) &&
        !function.getArgAttr(index, access))
      function.setArgAttr(index, access,
                          StringAttr::get(function.getContext(), "read"));
}

/// The analysis misses conflicts across the back edge of a branch, and
/// upstream's own way to copy before each write crashes on a call.
static void copyBeforeWritesAmongBranches(func::FuncOp function) {
  auto isBranch = [](BranchOpInterface) { return WalkResult::interrupt(); };
  if (!function.walk(isBranch).wasInterrupted())
    return;
  function.walk([](Operation *op) {
    auto writer = dyn_cast<DestinationStyleOpInterface>(op);
    for (OpOperand &operand : op->getOpOperands()) {
      auto type = dyn_cast<RankedTensorType>(operand.get().getType());
      if (!type ||
          !(writer ? writer.isDpsInit(&operand) : isa<func::CallOp>(op)))
        continue;
      OpBuilder builder(op);
      operand.set(bufferization::AllocTensorOp::create(
          builder, op->getLoc(), type, ValueRange(), operand.get()));
    }
  });
}

static LogicalResult bufferize(ModuleOp module) {
  module.walk(copyBeforeWritesAmongBranches);
  module.walk(markUnrankedAsRead);
  hidePartialWrites(module);
  hideEmptyDimensions(module);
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

LogicalResult raddle::convertToLinalg(ModuleOp module, bool keepsProducts) {
  MLIRContext *context = module.getContext();
  context
      ->loadDialect<bufferization::BufferizationDialect, tensor::TensorDialect,
                    cf::ControlFlowDialect, linalg::LinalgDialect,
                    memref::MemRefDialect, scf::SCFDialect>();
  forgetTheDevice(module);
  removeMaskRegions(module);
  expandPacks(module);
  expandGathers(module);
  expandSorts(module);
  // Which buffer a tensor has depends on the pipeline, so the source cannot
  // know what it frees here. All host memory goes when the program is unloaded.
  module.walk([](bufferization::DeallocTensorOp op) { op.erase(); });

  PassManager pm(context);
  pm.addPass(createSymbolDCEPass());
  // These only keep upstream's own lowerings to the documented values.
  pm.addPass(createConvertIndexOps());
  pm.addPass(createStructureControlFlow());
  pm.addPass(createExpandComplex());
  pm.addPass(createLowerTosa());
  pm.addPass(createLowerAffinePass()); // Its loops do not bufferize.
  auto decompose = [](linalg::SoftmaxOp op) {
    return WalkResult(decomposeSoftmax(op));
  };
  return failure(failed(pm.run(module)) ||
                 failed(convertTilesToTensors(module, keepsProducts)) ||
                 failed(convertElementwise(module)) ||
                 module.walk(decompose).wasInterrupted());
}

LogicalResult raddle::bufferizeLinalg(ModuleOp module) {
  PassManager toMemRefs(module.getContext());
  toMemRefs.addPass(memref::createExpandReallocPass());
  toMemRefs.addPass(createConvertBufferizationToMemRefPass());
  return success(succeeded(bufferize(module)) &&
                 succeeded(toMemRefs.run(module)));
}

LogicalResult raddle::bufferizeForCpu(ModuleOp module) {
  return success(succeeded(convertToLinalg(module, /*keepsProducts=*/true)) &&
                 succeeded(bufferizeLinalg(module)));
}

static void expandCopy(memref::CopyOp op) {
  if (!llvm::all_of(op->getOperandTypes(), llvm::IsaPred<MemRefType>))
    return;
  OpBuilder builder(op);
  linalg::makeMemRefCopyOp(builder, op.getLoc(), op.getSource(),
                           op.getTarget());
  op.erase();
}

LogicalResult raddle::lowerToPlainLoops(ModuleOp module) {
  widenContractions(module);
  scalarizeVectorAccesses(module);
  clarifyDroppedDims(module);
  spellOutExpansions(module);
  module.walk([](Operation *op) {
    if (auto load = dyn_cast<memref::LoadOp>(op))
      checkBounds(op, load.getMemRef(), load.getIndices());
    else if (auto store = dyn_cast<memref::StoreOp>(op))
      checkBounds(op, store.getMemRef(), store.getIndices());
    else if (auto copy = dyn_cast<memref::CopyOp>(op))
      expandCopy(copy);
  });
  PassManager pm(module.getContext());
  pm.addPass(createConvertLinalgToLoopsPass());
  return pm.run(module);
}
