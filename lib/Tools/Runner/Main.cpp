// raddle-runner is mlir-runner with one more step: a module that is not yet in
// the LLVM dialect is lowered first.

#include "raddle/Tools/Runner/Main.h"

#include "Runner.h"
#include "mlir/Conversion/LLVMCommon/TypeConverter.h"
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
#include "raddle/Output/PTX/LineInfo.h"
#include "raddle/Output/PTX/Serialize.h"
#include "raddle/Registration.h"
#include "raddle/Stages/Input/CheckAttributes.h"
#include "raddle/Tools/Check/PlainLoops.h"
#include "raddle/Tools/Driver/Compilation.h"
#include "llvm/Support/InitLLVM.h"
#include "llvm/Support/TargetSelect.h"

using namespace mlir;
using namespace mlir::raddle;
using raddle_runtime::Device;

constexpr StringLiteral kCallSymbol = "raddleRunnerCall";

namespace {
/// A tensor, linalg or vector test, loaded.
struct HostTest {
  std::unique_ptr<Device> device;
  std::optional<raddle_runtime::Program> program;
  std::vector<Site> sites;
};
} // namespace

static HostTest *currentTest = nullptr;

/// What the test's entry point calls. The JIT finds it among this program's
/// exported symbols.
extern "C" void raddleRunnerCall(raddle_runtime::Entry entry, void *result) {
  std::optional<raddle_runtime::CallFailure> fault =
      callEntry(*currentTest->program, entry, &result);
  if (!fault)
    return;
  std::fflush(stdout);
  (void)report(*fault, currentTest->sites);
  std::_Exit(1);
}

/// Gives mlir-runner the entry point that it expects, in place of the test's.
static void addEntryPoint(ModuleOp module, StringRef name, FunctionType written,
                          Location loc) {
  LLVMTypeConverter converter(module.getContext());
  auto builder = ImplicitLocOpBuilder::atBlockEnd(loc, module.getBody());
  Type pointer = builder.getType<LLVM::LLVMPointerType>();
  Type none = builder.getType<LLVM::LLVMVoidType>();
  auto call = LLVM::LLVMFuncOp::create(
      builder, kCallSymbol,
      LLVM::LLVMFunctionType::get(none, {pointer, pointer}));

  Type resultType = written.getNumResults() == 0
                        ? none
                        : converter.convertType(written.getResult(0));
  auto main = LLVM::LLVMFuncOp::create(
      builder, name, LLVM::LLVMFunctionType::get(resultType, {}));
  builder.setInsertionPointToStart(main.addEntryBlock(builder));
  Value one = LLVM::ConstantOp::create(builder, builder.getI64Type(), 1);
  Value slot = LLVM::AllocaOp::create(
      builder, pointer, resultType == none ? pointer : resultType, one);
  Value entry = LLVM::AddressOfOp::create(builder, pointer, kEntrySymbol);
  LLVM::CallOp::create(builder, call, ValueRange{entry, slot});
  SmallVector<Value> results;
  if (resultType != none)
    results.push_back(LLVM::LoadOp::create(builder, resultType, slot));
  LLVM::ReturnOp::create(builder, results);
}

static LogicalResult lowerHostTest(ModuleOp module, StringRef entry,
                                   HostTest &test) {
  auto function = module.lookupSymbol<func::FuncOp>(entry);
  if (!function || function.isExternal())
    return module.emitError() << "entry point not found: @" << entry;
  Location loc = function.getLoc();
  FunctionType type = function.getFunctionType();
  if (function.getNumArguments() != 0 || function.getNumResults() > 1 ||
      !llvm::all_of(function.getResultTypes(), isArrayElement))
    return emitError(loc, "an entry point takes no arguments, and returns "
                          "nothing or one number");
  hideAllButEntry(module, entry);
  if (failed(lowerSparseTensors(module)) || failed(bufferizeForCpu(module)))
    return failure();

  HostTables tables;
  if (hasOpsToOffload(module)) {
    CompileOptions options{/*arch=*/""};
    test.device = openDevice(raddle_runtime::DeviceChoice::Auto, options.arch);
    if (!test.device)
      return failure();
    announceDevice(*test.device, options.arch);
    if (failed(offloadHeavyOps(module, options)) ||
        failed(serializeKernels(module, *findChip(options.arch),
                                !test.device->getDriver().isSimulator(),
                                tables.program.modules)))
      return failure();
  }
  test.program.emplace(test.device.get());
  if (failed(lowerToPlainLoops(module)) ||
      failed(lowerHostCode(module, entry, tables)) ||
      failed(report(test.program->load(tables.program), loc)))
    return failure();
  test.sites = std::move(tables.sites);
  addEntryPoint(module, entry, type, loc);
  return success();
}

static void eraseTransformSchedules(ModuleOp module) {
  module.getBodyRegion().walk<WalkOrder::PreOrder>([](Operation *op) {
    if (op->getName().getDialectNamespace() != "transform")
      return isa<ModuleOp>(op) ? WalkResult::advance() : WalkResult::skip();
    op->erase();
    return WalkResult::skip();
  });
  module.getBodyRegion().walk([](ModuleOp nested) {
    if (nested.getBody()->empty())
      nested.erase();
  });
  // Beside a schedule, a test is often wrapped in a module of its own.
  Block *body = module.getBody();
  if (llvm::hasSingleElement(*body) && isa<ModuleOp>(body->front())) {
    auto inner = cast<ModuleOp>(body->front());
    body->getOperations().splice(body->end(), inner.getBody()->getOperations());
    module->setDiscardableAttrs(inner->getDiscardableAttrDictionary());
    inner.erase();
  }
}

static LogicalResult lowerIfNeeded(Operation *root, StringRef entry,
                                   HostTest &test) {
  auto module = dyn_cast<ModuleOp>(root);
  if (!module)
    return success();
  eraseTransformSchedules(module);
  bool isLowered = true;
  bool usesGpu = false;
  bool usesAsync = false;
  module.getBodyRegion().walk([&](Operation *op) {
    StringRef dialect = op->getName().getDialectNamespace();
    usesGpu |= dialect == "gpu";
    usesAsync |= dialect == "async";
    isLowered &= isa<gpu::BinaryOp, gpu::LaunchFuncOp>(op) ||
                 llvm::is_contained({"llvm", "omp", "x86vector"}, dialect);
  });
  if (isLowered)
    return success();
  if (failed(checkAttributes(module)))
    return failure();
  requestLineInfo(module);
  if (!usesGpu && !usesAsync)
    return lowerHostTest(module, entry, test);

  std::string arch;
  if (usesGpu) {
    test.device = openDevice(raddle_runtime::DeviceChoice::Auto, arch);
    if (!test.device)
      return failure();
  }
  return lowerGpuProgram(module, findChip(arch));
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

  HostTest test;
  currentTest = &test;
  auto transform = [&](Operation *root, JitRunnerOptions &options) {
    root->getContext()->printOpOnDiagnostic(false);
    // Without a handler, only errors are shown.
    ScopedDiagnosticHandler warn(root->getContext(), [](Diagnostic &warning) {
      if (warning.getSeverity() != DiagnosticSeverity::Warning)
        return failure();
      llvm::errs() << warning.getLocation() << ": warning: " << warning << '\n';
      return success();
    });
    return lowerIfNeeded(root, options.mainFuncName, test);
  };
  JitRunnerConfig config;
  config.mlirTransformer = transform;
  config.llvmModuleBuilder = translate;

  int status = JitRunnerMain(argc, argv, registry, config);
  currentTest = nullptr;
  return status;
}
