// raddle-runner is mlir-runner with one more step: a module that is not yet in
// the LLVM dialect is lowered first.

#include "raddle/Tools/Runner/Main.h"

#include "Runner.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/ExecutionEngine/ExecutionEngine.h"
#include "mlir/ExecutionEngine/JitRunner.h"
#include "mlir/ExecutionEngine/OptUtils.h"
#include "mlir/InitAllDialects.h"
#include "mlir/InitAllExtensions.h"
#include "mlir/InitAllPasses.h"
#include "mlir/Target/LLVMIR/Dialect/All.h"
#include "mlir/Target/LLVMIR/Export.h"
#include "raddle/Core/Analysis/Buffers.h"
#include "raddle/Output/Host/Standalone.h"
#include "raddle/Output/PTX/LineInfo.h"
#include "raddle/Registration.h"
#include "raddle/Stages/Input/CheckAttributes.h"
#include "raddle/Stages/Input/Passes.h"
#include "raddle/Tools/Check/PlainLoops.h"
#include "raddle/Tools/Driver/Compilation.h"
#include "llvm/ADT/StringSet.h"
#include "llvm/Support/InitLLVM.h"
#include "llvm/Support/TargetSelect.h"

using namespace mlir;
using namespace mlir::raddle;

static LogicalResult runPipeline(ModuleOp module, StringRef pipeline) {
  PassManager pm(module.getContext(), ModuleOp::getOperationName(),
                 PassManager::Nesting::Implicit);
  return success(succeeded(parsePassPipeline(pipeline, pm)) &&
                 succeeded(pm.run(module)));
}

static LogicalResult checkEntry(ModuleOp module, StringRef entry) {
  auto function = module.lookupSymbol<FunctionOpInterface>(entry);
  if (!function || function.isExternal())
    return module.emitError() << "entry point not found: @" << entry;
  if (function.getNumArguments() != 0 || function.getNumResults() > 1 ||
      !llvm::all_of(function.getResultTypes(), isArrayElement))
    return emitError(
        function.getLoc(),
        "an entry point takes no arguments, and returns nothing or one number");
  return success();
}

/// The test stays a host program, in which anything may touch any buffer. Its
/// kernels and its heavy ops leave it, and come back compiled.
static LogicalResult lower(ModuleOp module, StringRef entry,
                           const llvm::StringSet<> &dialects, bool usesGpu) {
  hideAllButEntry(module, entry);
  OwningOpRef<ModuleOp> kernels = ModuleOp::create(module.getLoc());
  if (usesGpu) {
    module.getContext()
        ->loadDialect<bufferization::BufferizationDialect, func::FuncDialect,
                      gpu::GPUDialect, LLVM::LLVMDialect, memref::MemRefDialect,
                      tensor::TensorDialect>();
    PassManager inliner(module.getContext());
    inliner.addPass(createInlineKernels());
    inliner.addPass(createInlineCalls());
    inliner.addPass(createSymbolDCEPass());
    if (failed(inliner.run(module)))
      return failure();
    orderOnStreams(module);
    outlineUserKernels(module, *kernels);
  }
  if ((dialects.contains("nvgpu") &&
       failed(runPipeline(module, "symbol-dce,convert-nvgpu-to-nvvm"))) ||
      failed(lowerSparseTensors(module)) || failed(bufferizeForCpu(module)))
    return failure();

  if (usesGpu || hasOpsToOffload(module)) {
    CompileOptions options{/*arch=*/""};
    if (!openDevice(raddle_runtime::DeviceChoice::Auto, options.arch) ||
        failed(offloadHeavyOps(module, *kernels, options)))
      return failure();
  }
  if (usesGpu)
    moveOffStack(module);
  if (failed(lowerToPlainLoops(module)) ||
      (dialects.contains("async") &&
       failed(runPipeline(
           module, "convert-vector-to-scf,lower-affine,convert-scf-to-cf,"
                   "async-to-async-runtime,async-runtime-ref-counting,"
                   "convert-async-to-llvm"))))
    return failure();
  return lowerToStandalone(module, /*sharesHostMemory=*/usesGpu);
}

static LogicalResult lowerIfNeeded(Operation *root, StringRef entry) {
  auto module = dyn_cast<ModuleOp>(root);
  if (!module)
    return success();
  unwrapProgram(module);
  bool isLowered = true;
  bool usesGpu = false;
  llvm::StringSet<> dialects;
  module.getBodyRegion().walk([&](Operation *op) {
    StringRef dialect = op->getName().getDialectNamespace();
    dialects.insert(dialect);
    usesGpu |= dialect == "gpu" || isInDeviceCode(op);
    isLowered &= isa<gpu::BinaryOp, gpu::LaunchFuncOp>(op) ||
                 llvm::is_contained({"llvm", "omp", "x86vector"}, dialect);
  });
  if (isLowered)
    return success();
  if (failed(checkAttributes(module)) || failed(checkEntry(module, entry)))
    return failure();
  requestLineInfo(module);
  return lower(module, entry, dialects, usesGpu);
}

/// Async regions become coroutines, which LLVM compiles only after its passes
/// have split them. Those run only if the command line names a level.
static std::unique_ptr<llvm::Module> translate(Operation *module,
                                               llvm::LLVMContext &context) {
  std::unique_ptr<llvm::Module> code = translateModuleToLLVMIR(module, context);
  if (!code || !code->getFunction("llvm.coro.id"))
    return code;
  auto machine = llvm::cantFail(
      llvm::cantFail(llvm::orc::JITTargetMachineBuilder::detectHost())
          .createTargetMachine());
  ExecutionEngine::setupTargetTripleAndDataLayout(code.get(), machine.get());
  llvm::cantFail(makeOptimizingTransformer(0, 0, machine.get())(code.get()));
  return code;
}

int raddle::runnerMain(int argc, char **argv) {
  llvm::InitLLVM initialized(argc, argv);
  llvm::InitializeNativeTarget();
  llvm::InitializeNativeTargetAsmPrinter();
  llvm::InitializeNativeTargetAsmParser();
  registerAllPasses();
  DialectRegistry registry;
  registerAllDialects(registry);
  registerAllExtensions(registry);
  registerAllToLLVMIRTranslations(registry);
  registerDialects(registry);

  auto transform = [&](Operation *root, JitRunnerOptions &options) {
    root->getContext()->printOpOnDiagnostic(false);
    // Without a handler, only errors are shown.
    ScopedDiagnosticHandler warn(root->getContext(), [](Diagnostic &warning) {
      if (warning.getSeverity() != DiagnosticSeverity::Warning)
        return failure();
      llvm::errs() << warning.getLocation() << ": warning: " << warning << '\n';
      return success();
    });
    return lowerIfNeeded(root, options.mainFuncName);
  };
  JitRunnerConfig config;
  config.mlirTransformer = transform;
  config.llvmModuleBuilder = translate;

  return JitRunnerMain(argc, argv, registry, config);
}
