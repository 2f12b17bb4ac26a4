// `raddle compile`.

#include "Commands.h"
#include "OutputFiles.h"
#include "Process.h"
#include "Source.h"
#include "raddle/Driver/Compilation.h"
#include "raddle/Target/Serialize.h"

using namespace mlir;
using namespace mlir::raddle;

static FailureOr<std::string> emitAllKernels(ModuleOp module,
                                             const Chip &chip) {
  auto found = module.getOps<gpu::GPUModuleOp>();
  if (found.empty()) {
    auto builder = OpBuilder::atBlockEnd(module.getBody());
    module.getContext()->loadDialect<gpu::GPUDialect>();
    return emitPTX(gpu::GPUModuleOp::create(builder, module.getLoc(), "empty"),
                   chip);
  }
  if (!llvm::hasSingleElement(found))
    return emitError((*std::next(found.begin())).getLoc(),
                     "one file cannot hold the code of two gpu.modules");
  return emitPTX(*found.begin(), chip);
}

LogicalResult raddle::compileCommand(Request &request) {
  if (request.emit == "shared")
    return reportError("--emit shared is not available in this version; "
                       "choose --emit ptx, cubin or a stage's name");
  if (request.options.arch.empty())
    request.options.arch = CompileOptions().arch;
  std::unique_ptr<Source> source = Source::load(request.file);
  if (!source)
    return failure();
  ModuleOp module = source->getModule();
  OutputFiles files;
  raw_ostream *os = files.open(request.outputs.front());
  bool wantsCode = request.emit == "ptx" || request.emit == "cubin";
  StringRef last = wantsCode ? getStages().back().name : request.emit;
  if (!os || failed(runStages(module, last, request.options)))
    return failure();

  if (!wantsCode) {
    messages();
    module.print(*os, OpPrintingFlags().assumeVerified());
    return files.commit();
  }
  setActivity("generating the kernels' code");
  const Chip &chip = *findChip(request.options.arch);
  FailureOr<std::string> code = emitAllKernels(module, chip);
  if (succeeded(code) && request.emit == "cubin")
    code = assembleCubin(*code, chip, module.getLoc());
  if (failed(code))
    return failure();
  messages();
  *os << *code;
  return files.commit();
}
