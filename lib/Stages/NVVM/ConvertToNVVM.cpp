// The last step in MLIR: our own accesses, then upstream's conversions.

#include "MemoryAccess.h"
#include "mlir/Conversion/ArithToLLVM/ArithToLLVM.h"
#include "mlir/Conversion/ComplexToLLVM/ComplexToLLVM.h"
#include "mlir/Conversion/ControlFlowToLLVM/ControlFlowToLLVM.h"
#include "mlir/Conversion/FuncToLLVM/ConvertFuncToLLVM.h"
#include "mlir/Conversion/GPUToNVVM/GPUToNVVMPass.h"
#include "mlir/Conversion/IndexToLLVM/IndexToLLVM.h"
#include "mlir/Conversion/LLVMCommon/TypeConverter.h"
#include "mlir/Conversion/MathToLLVM/MathToLLVM.h"
#include "mlir/Conversion/MemRefToLLVM/MemRefToLLVM.h"
#include "mlir/Conversion/NVGPUToNVVM/NVGPUToNVVM.h"
#include "mlir/Conversion/NVVMToLLVM/NVVMToLLVM.h"
#include "mlir/Conversion/SCFToControlFlow/SCFToControlFlow.h"
#include "mlir/Conversion/UBToLLVM/UBToLLVM.h"
#include "mlir/Conversion/VectorToLLVM/ConvertVectorToLLVM.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlow.h"
#include "mlir/Dialect/LLVMIR/NVVMDialect.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/IR/Iterators.h"
#include "mlir/Transforms/DialectConversion.h"
#include "raddle/Core/Dialect/Ops.h"
#include "raddle/Stages/NVVM/Passes.h"

namespace mlir::raddle {
#define GEN_PASS_DEF_CONVERTTONVVM
#include "raddle/Stages/NVVM/Passes.h.inc"
} // namespace mlir::raddle

using namespace mlir;
using namespace mlir::raddle;

static void prepare(gpu::GPUModuleOp module) {
  module.walk<WalkOrder::PostOrder, ReverseIterator>([](Operation *op) {
    // LLVM cannot remove a dead load once it is inline PTX.
    if (op->getNumResults() && isOpTriviallyDead(op))
      op->erase();
  });
}

static ConversionConfig getConfig() {
  ConversionConfig config;
  config.allowPatternRollback = false;
  config.foldingMode = DialectConversionFoldingMode::Never;
  return config;
}

/// Apart from the rest: upstream crashes on a new branch that hands a block its
/// own argument, if the block's types change in the same conversion.
static LogicalResult lowerToBranches(gpu::GPUModuleOp module) {
  RewritePatternSet patterns(module.getContext());
  populateSCFToControlFlowConversionPatterns(patterns);
  ConversionTarget target(*module.getContext());
  target.addIllegalDialect<scf::SCFDialect>();
  target.markUnknownOpDynamicallyLegal([](Operation *) { return true; });
  return applyPartialConversion(module, target, std::move(patterns),
                                getConfig());
}

/// TMA reads a tensor map where the driver put it, among the parameters.
static void passMapsInPlace(LLVM::LLVMFuncOp kernel) {
  OpBuilder builder(kernel);
  Type map = getTensorMapType(kernel.getContext());
  for (BlockArgument argument : kernel.getArguments()) {
    if (argument.getType() != map)
      continue;
    argument.setType(builder.getType<LLVM::LLVMPointerType>());
    kernel.setArgAttrs(
        argument.getArgNumber(),
        {{LLVM::LLVMDialect::getByValAttrName(), TypeAttr::get(map)},
         {LLVM::LLVMDialect::getAlignAttrName(), builder.getI64IntegerAttr(64)},
         {NVVM::NVVMDialect::getGridConstantAttrName(),
          builder.getUnitAttr()}});
    for (Operation *address : llvm::to_vector(argument.getUsers())) {
      address->getResult(0).replaceAllUsesWith(argument);
      address->erase();
    }
    kernel.setFunctionType(LLVM::LLVMFunctionType::get(
        kernel.getFunctionType().getReturnType(),
        llvm::to_vector(kernel.front().getArgumentTypes())));
  }
}

namespace {
struct ConvertToNVVM : raddle::impl::ConvertToNVVMBase<ConvertToNVVM> {
  void runOnOperation() override {
    gpu::GPUModuleOp module = getOperation();
    MLIRContext *context = &getContext();
    prepare(module);
    lowerMemoryAccesses(module);
    // The user's own instructions are upstream's to lower.
    if (context->getLoadedDialect("nvgpu")) {
      OpPassManager own(gpu::GPUModuleOp::getOperationName());
      own.addPass(createConvertNVGPUToNVVMPass());
      if (failed(runPipeline(own, module)))
        return signalPassFailure();
    }
    if (failed(lowerToBranches(module)))
      return signalPassFailure();

    LLVMTypeConverter types(context);
    configureGpuToNVVMTypeConverter(types);
    RewritePatternSet patterns(context);
    arith::populateArithToLLVMConversionPatterns(types, patterns);
    cf::populateControlFlowToLLVMConversionPatterns(types, patterns);
    index::populateIndexToLLVMConversionPatterns(types, patterns);
    populateComplexToLLVMConversionPatterns(types, patterns);
    populateFinalizeMemRefToLLVMConversionPatterns(types, patterns);
    populateFuncToLLVMConversionPatterns(types, patterns);
    populateGpuWMMAToNVVMConversionPatterns(types, patterns);
    populateMathToLLVMConversionPatterns(types, patterns);
    populateVectorToLLVMConversionPatterns(types, patterns);
    populateNVVMToLLVMConversionPatterns(patterns);
    ub::populateUBToLLVMConversionPatterns(types, patterns);
    // Last in line, since these call libdevice even for `absf` and `floor`.
    populateGpuToNVVMConversionPatterns(types, patterns, /*benefit=*/0);

    ConversionTarget target(*context);
    target.addLegalDialect<LLVM::LLVMDialect>();
    // The others have a predicate, and become inline PTX.
    target.addDynamicallyLegalDialect<NVVM::NVVMDialect>([](Operation *op) {
      auto builder = dyn_cast<NVVM::BasicPtxBuilderInterface>(op);
      return !builder || builder.hasIntrinsic();
    });
    target.addLegalOp<gpu::GPUModuleOp, MapAddressOp,
                      UnrealizedConversionCastOp>();
    if (failed(applyFullConversion(module, target, std::move(patterns),
                                   getConfig())))
      return signalPassFailure();

    SmallVector<UnrealizedConversionCastOp> casts;
    module.walk([&](UnrealizedConversionCastOp op) { casts.push_back(op); });
    reconcileUnrealizedCasts(casts);
    llvm::for_each(module.getOps<LLVM::LLVMFuncOp>(), passMapsInPlace);
  }
};
} // namespace
