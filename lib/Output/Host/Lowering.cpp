#include "HostLowering.h"

#include "mlir/Conversion/AffineToStandard/AffineToStandard.h"
#include "mlir/Conversion/ArithToLLVM/ArithToLLVM.h"
#include "mlir/Conversion/ComplexToLLVM/ComplexToLLVM.h"
#include "mlir/Conversion/ComplexToStandard/ComplexToStandard.h"
#include "mlir/Conversion/ControlFlowToLLVM/ControlFlowToLLVM.h"
#include "mlir/Conversion/FuncToLLVM/ConvertFuncToLLVM.h"
#include "mlir/Conversion/IndexToLLVM/IndexToLLVM.h"
#include "mlir/Conversion/LLVMCommon/ConversionTarget.h"
#include "mlir/Conversion/MathToFuncs/MathToFuncs.h"
#include "mlir/Conversion/MathToLLVM/MathToLLVM.h"
#include "mlir/Conversion/MathToLibm/MathToLibm.h"
#include "mlir/Conversion/MemRefToLLVM/MemRefToLLVM.h"
#include "mlir/Conversion/UBToLLVM/UBToLLVM.h"
#include "mlir/Conversion/VectorToLLVM/ConvertVectorToLLVMPass.h"
#include "mlir/Conversion/VectorToSCF/VectorToSCF.h"
#include "mlir/Dialect/Affine/Transforms/Passes.h"
#include "mlir/Dialect/Arith/Transforms/Passes.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlow.h"
#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/Math/Transforms/Passes.h"
#include "mlir/Dialect/MemRef/Transforms/Passes.h"
#include "mlir/Dialect/Vector/Transforms/LoweringPatterns.h"
#include "mlir/Dialect/Vector/Transforms/Passes.h"
#include "mlir/Pass/PassManager.h"
#include "mlir/Transforms/WalkPatternRewriteDriver.h"
#include "raddle/Output/Host/OwnNames.h"

using namespace mlir;
using namespace mlir::raddle;
using raddle_runtime::Space;

Space raddle::getSpace(BaseMemRefType type) {
  auto space =
      dyn_cast_if_present<gpu::AddressSpaceAttr>(type.getMemorySpace());
  return space && space.getValue() == gpu::AddressSpace::Global ? Space::Device
                                                                : Space::Host;
}

std::string raddle::formatSite(Location loc) {
  auto place = loc->findInstanceOf<FileLineColLoc>();
  if (!place)
    return {};
  return llvm::formatv("{0}:{1}:{2}: ", place.getFilename().strref(),
                       place.getLine(), place.getColumn());
}

static llvm::StringSet<> findUsedDialects(ModuleOp module) {
  llvm::StringSet<> dialects;
  module.walk([&](Operation *op) {
    dialects.insert(op->getName().getDialectNamespace());
  });
  return dialects;
}

/// Rewrites the ops that have no pattern straight to LLVM. Most host code is a
/// little arithmetic between launches, and skips most of this.
static LogicalResult expandCompoundOps(ModuleOp module) {
  llvm::StringSet<> used = findUsedDialects(module);
  PassManager pm(module.getContext());
  pm.enableVerifier(false);
  if (used.contains("vector")) {
    RewritePatternSet patterns(module.getContext());
    vector::populateVectorScanLoweringPatterns(patterns);
    walkAndApplyPatterns(module, std::move(patterns));
    pm.addNestedPass<func::FuncOp>(
        vector::createLowerVectorMultiReductionPass());
    pm.addPass(createConvertVectorToSCFPass());
  }
  if (used.contains("complex"))
    pm.addPass(createConvertComplexToStandardPass());
  if (used.contains("math")) {
    pm.addPass(math::createMathExpandOpsPass({/*ops=*/{"clampf"}}));
    pm.addPass(createConvertMathToFuncs());
  }
  // The next pass would compose the program's maps, and upstream's sum of two
  // can be wrong.
  if (used.contains("affine"))
    pm.addPass(createLowerAffinePass());
  pm.addPass(memref::createExpandStridedMetadataPass());
  pm.addPass(affine::createAffineExpandIndexOpsPass());
  pm.addPass(createLowerAffinePass());
  return pm.run(module);
}

/// LLVM has no intrinsic for some functions, and computes others, such as
/// expm1, by formulas that lose their accuracy.
static LogicalResult callMathLibrary(ModuleOp module) {
  ConversionTarget target(*module.getContext());
  target.markUnknownOpDynamicallyLegal([](Operation *op) {
    return !isa<math::AcoshOp, math::AsinhOp, math::AtanhOp, math::CbrtOp,
                math::ErfOp, math::ErfcOp, math::ExpM1Op, math::Log1pOp>(op);
  });
  RewritePatternSet patterns(module.getContext());
  populateMathToLibmConversionPatterns(patterns);
  return applyPartialConversion(module, target, std::move(patterns));
}

static LogicalResult convertToLLVM(ModuleOp module,
                                   LLVMTypeConverter &converter,
                                   RuntimeCalls &runtime) {
  SymbolTableCollection symbols;
  RewritePatternSet patterns(module.getContext());
  populateRuntimeCallPatterns(converter, runtime, patterns);
  arith::populateCeilFloorDivExpandOpsPatterns(patterns);
  arith::populateArithToLLVMConversionPatterns(converter, patterns);
  cf::populateControlFlowToLLVMConversionPatterns(converter, patterns);
  index::populateIndexToLLVMConversionPatterns(converter, patterns);
  populateComplexToLLVMConversionPatterns(converter, patterns);
  populateFinalizeMemRefToLLVMConversionPatterns(converter, patterns);
  populateFuncToLLVMConversionPatterns(converter, patterns, &symbols);
  populateMathToLLVMConversionPatterns(converter, patterns);
  ub::populateUBToLLVMConversionPatterns(converter, patterns);
  LLVMConversionTarget target(*module.getContext());
  runtime.populatePatterns(converter, patterns, target);
  return applyPartialConversion(module, target, std::move(patterns));
}

/// Reports the first op that is left, other than the casts around it.
static LogicalResult verifyAllLowered(ModuleOp module) {
  SmallVector<UnrealizedConversionCastOp> casts;
  Operation *left = nullptr;
  module.getBodyRegion().walk([&](Operation *op) {
    if (auto cast = dyn_cast<UnrealizedConversionCastOp>(op))
      casts.push_back(cast);
    else if (!left && !isa<gpu::BinaryOp, gpu::LaunchFuncOp>(op) &&
             !isa_and_present<LLVM::LLVMDialect>(op->getDialect()))
      left = op;
  });
  if (left)
    return left->emitOpError("is not supported in host code");
  SmallVector<UnrealizedConversionCastOp> remaining;
  reconcileUnrealizedCasts(casts, &remaining);
  if (remaining.empty())
    return success();
  return emitError(remaining.front().getLoc())
         << "host code cannot convert " << remaining.front().getOperandTypes()
         << " to " << remaining.front().getResultTypes();
}

/// The translation to LLVM IR warns of each that it does not know.
static void dropForeignAttributes(func::FuncOp function) {
  for (unsigned number : llvm::seq(function.getNumArguments()))
    for (NamedAttribute own :
         function_interface_impl::getArgAttrs(function, number))
      if (!own.getName().strref().starts_with("llvm."))
        function.removeArgAttr(number, own.getName());
}

static LogicalResult lowerVectorOps(ModuleOp module) {
  if (!findUsedDialects(module).contains("vector"))
    return success();
  PassManager pm(module.getContext());
  pm.enableVerifier(false);
  ConvertVectorToLLVMPassOptions options;
  options.force32BitVectorIndices = false;
  pm.addPass(createConvertVectorToLLVMPass(options));
  return pm.run(module);
}

DenseSet<StringAttr> raddle::findCalledFunctions(ModuleOp module) {
  DenseSet<StringAttr> called;
  module.walk([&](Operation *op) {
    if (auto call = dyn_cast<func::CallOp>(op))
      called.insert(call.getCalleeAttr().getAttr());
    else if (auto address = dyn_cast<func::ConstantOp>(op))
      called.insert(address.getValueAttr().getAttr());
  });
  return called;
}

LogicalResult raddle::lowerHostCode(ModuleOp module,
                                    ArrayRef<StringRef> entries,
                                    HostTables &tables) {
  prefixDefinedFunctions(module);
  RuntimeCalls runtime(module, tables);
  runtime.takeModules();
  return lowerFunctions(module, entries, runtime);
}

LogicalResult raddle::lowerFunctions(ModuleOp module,
                                     ArrayRef<StringRef> entries,
                                     RuntimeCalls &runtime) {
  MLIRContext *context = module.getContext();
  context->loadDialect<LLVM::LLVMDialect, arith::ArithDialect,
                       cf::ControlFlowDialect, vector::VectorDialect>();
  // To host code, an address of any space is just a number.
  LLVMTypeConverter converter(context);
  converter.addTypeAttributeConversion([](BaseMemRefType type, Attribute) {
    return IntegerAttr::get(IntegerType::get(type.getContext(), 64), 0);
  });

  emulateNarrowFloats(module, runtime);
  if (failed(runtime.takeGlobals()) || failed(expandCompoundOps(module)))
    return failure();
  guardAgainstSignals(module, runtime);

  if (failed(callMathLibrary(module)) || failed(lowerToBranches(module)))
    return failure();
  SymbolTable symbols(module);
  DenseSet<StringAttr> called = findCalledFunctions(module);
  for (auto [index, entry] : llvm::enumerate(entries)) {
    auto function = symbols.lookup<func::FuncOp>(getPrefixedName(entry));
    if (failed(addEntryWrapper(function,
                               called.contains(function.getNameAttr()),
                               getEntrySymbol(index), converter)))
      return failure();
  }
  for (auto function : module.getOps<func::FuncOp>())
    keepLargeVectorsInMemory(function, converter);
  if (failed(lowerVectorOps(module)))
    return failure();
  module.walk(dropForeignAttributes);
  if (failed(convertToLLVM(module, converter, runtime)))
    return failure();
  return verifyAllLowered(module);
}
