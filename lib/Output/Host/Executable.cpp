#include "raddle/Output/Host/Executable.h"

#include "Symbols.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/ExecutionEngine/ExecutionEngine.h"
#include "mlir/Target/LLVMIR/Dialect/Builtin/BuiltinToLLVMIRTranslation.h"
#include "mlir/Target/LLVMIR/Dialect/LLVMIR/LLVMToLLVMIRTranslation.h"
#include "mlir/Target/LLVMIR/Export.h"
#include "raddle/Output/Host/Codegen.h"
#include "llvm/Support/DynamicLibrary.h"
#include "llvm/Support/TargetSelect.h"

using namespace mlir;
using namespace mlir::raddle;

LogicalResult raddle::report(const raddle_runtime::Status &status,
                             Location loc) {
  if (status.failed())
    return emitError(loc, status.getCause());
  return success();
}

LogicalResult raddle::report(const raddle_runtime::CallFailure &fault,
                             ArrayRef<Site> sites) {
  const Site &site = sites[fault.site];
  if (!fault.cause.empty())
    return emitError(site.loc, fault.cause);
  return emitError(site.loc) << "run-time check failed: " << site.message;
}

static LogicalResult verifyCallsResolve(ModuleOp module,
                                        const llvm::StringMap<void *> &known) {
  llvm::sys::DynamicLibrary::LoadLibraryPermanently(nullptr);
  for (auto function : module.getOps<LLVM::LLVMFuncOp>()) {
    StringRef name = function.getName();
    if (function.isExternal() && !known.contains(name) &&
        !llvm::sys::DynamicLibrary::SearchForAddressOfSymbol(name.str()) &&
        !function.symbolKnownUseEmpty(module))
      return function.emitError()
             << "function '" << name
             << "' is called but not defined; raddle-runner can load it with "
                "--shared-libs";
  }
  return success();
}

static llvm::Expected<std::unique_ptr<ExecutionEngine>>
createEngine(ModuleOp module, bool optimize) {
  llvm::InitializeNativeTarget();
  llvm::InitializeNativeTargetAsmPrinter();
  registerBuiltinDialectTranslation(*module.getContext());
  registerLLVMDialectTranslation(*module.getContext());

  auto host = llvm::orc::JITTargetMachineBuilder::detectHost();
  if (!host)
    return host.takeError();
  // These extensions flush subnormal numbers when they round to bf16.
  if (host->getTargetTriple().isX86())
    host->addFeatures({"-avx512bf16", "-avxneconvert"});
  host->setCodeGenOptLevel(optimize ? llvm::CodeGenOptLevel::Default
                                    : llvm::CodeGenOptLevel::None);
  auto machine = host->createTargetMachine();
  if (!machine)
    return machine.takeError();

  auto transform = [optimize, target = machine->get()](llvm::Module *code) {
    return prepareForCodegen(*code, *target, optimize);
  };
  ExecutionEngineOptions options;
  options.transformer = transform;
  options.enableGDBNotificationListener = false;
  options.enablePerfNotificationListener = false;
  return ExecutionEngine::create(module, options, std::move(*machine));
}

Executable::Executable(Location loc, FunctionType type,
                       raddle_runtime::Device *device)
    : loc(loc), type(type), program(device) {}

Executable::~Executable() = default;

std::unique_ptr<Executable> Executable::create(ModuleOp module, StringRef entry,
                                               ExecutableOptions options) {
  auto function = module.lookupSymbol<func::FuncOp>(entry);
  Location loc = function.getLoc();
  std::unique_ptr<Executable> executable(
      new Executable(loc, function.getFunctionType(), options.device));

  HostTables tables;
  tables.program.modules = std::move(options.kernelCode);
  llvm::StringMap<void *> symbols = getHostSymbols();
  if (failed(lowerHostCode(module, entry, tables)) ||
      failed(verifyCallsResolve(module, symbols)) ||
      failed(report(executable->program.load(tables.program), loc)))
    return nullptr;
  executable->sites = std::move(tables.sites);

  auto reportJitError = [&](llvm::Error error) {
    emitError(loc) << "cannot compile the host code: "
                   << llvm::toString(std::move(error));
    return nullptr;
  };
  if (llvm::Error error =
          createEngine(module, options.optimize).moveInto(executable->engine))
    return reportJitError(std::move(error));
  executable->engine->registerSymbols([&](llvm::orc::MangleAndInterner mangle) {
    llvm::orc::SymbolMap map;
    for (const auto &[name, address] : symbols)
      map[mangle(name)] = {llvm::orc::ExecutorAddr::fromPtr(address),
                           llvm::JITSymbolFlags::Exported};
    return map;
  });
  llvm::Expected<void *> address = executable->engine->lookup(kEntrySymbol);
  if (!address)
    return reportJitError(address.takeError());
  executable->entry = reinterpret_cast<raddle_runtime::Entry>(*address);
  return executable;
}
