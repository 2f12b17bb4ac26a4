// `raddle compile`.

#include "Commands.h"
#include "FileFormat.h"
#include "FileRoles.h"
#include "OutputFiles.h"
#include "Source.h"
#include "mlir/Bytecode/BytecodeWriter.h"
#include "raddle/Core/Support/Process.h"
#include "raddle/Output/Library/Library.h"
#include "raddle/Output/PTX/Serialize.h"
#include "raddle/Tools/Driver/Compilation.h"
#include "llvm/Support/Path.h"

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

std::unique_ptr<Source> raddle::loadToCompile(const Request &request,
                                              ArrayRef<std::string> arches) {
  std::unique_ptr<Source> source = Source::load(request.file);
  if (!source)
    return nullptr;
  if (!request.entry.empty()) {
    FailureOr<func::FuncOp> entry = source->findEntry(request.entry);
    if (failed(entry))
      return nullptr;
    hideAllButEntry(source->getModule(), entry->getName());
  }
  if (failed(attachRequest(source->getModule(), request, arches)))
    return nullptr;
  return source;
}

/// The header's name is implied, so it may be that of a file of the user's.
static bool isSafeToReplace(StringRef header) {
  if (!llvm::sys::fs::exists(header))
    return true;
  auto old = llvm::MemoryBuffer::getFile(header);
  return old && ((*old)->getBuffer().empty() ||
                 (*old)->getBuffer().contains(kHeaderMark));
}

static LogicalResult writeLibrary(Request &request) {
  StringRef path = request.outputs.front();
  if (path == "-" ||
      (llvm::sys::fs::exists(path) && !llvm::sys::fs::is_regular_file(path)))
    return reportError("a shared library and its header need a file's name, as "
                       "in -o libmodel.so; --emit ptx prints code");
  StringRef name = llvm::sys::path::filename(path);
  std::string header = getHeaderPath(path);
  if (!isSafeToReplace(header))
    return reportError("the library's header would replace '" + header +
                       "', which raddle did not write");
  std::vector<std::string> arches = request.library.arches;
  if (arches.empty())
    llvm::append_range(arches, kUsualChips);
  std::unique_ptr<Source> source = loadToCompile(request, arches);
  if (!source)
    return failure();
  OutputFiles files;
  raw_ostream *code = files.open(path);
  raw_ostream *declarations = code ? files.open(header) : nullptr;
  if (!declarations ||
      failed(emitLibrary(source->getModule(), name, request.options,
                         request.library, *code, *declarations)))
    return failure();
  return files.commit();
}

LogicalResult raddle::compileCommand(Request &request) {
  if (request.emit == "shared")
    return writeLibrary(request);
  if (request.options.arch.empty())
    request.options.arch = CompileOptions().arch;
  std::unique_ptr<Source> source = loadToCompile(request, request.options.arch);
  if (!source)
    return failure();
  ModuleOp module = source->getModule();
  OutputFiles files;
  raw_ostream *os = files.open(request.outputs.front());
  bool wantsCode = request.emit == "ptx" || request.emit == "cubin";
  StringRef last =
      wantsCode ? StringRef(kLastKernelStage) : StringRef(request.emit);
  if (!os || failed(runStages(module, last, request.options)))
    return failure();

  if (request.emit == getStages().back().name) {
    PassManager passes(module.getContext());
    getStages().back().build(passes, request.options);
    if (failed(passes.run(module)))
      return failure();
  }
  if (!wantsCode) {
    messages();
    if (getFormatOfName(request.outputs.front()) != FileFormat::Bytecode)
      module.print(*os, OpPrintingFlags().assumeVerified());
    else if (failed(writeBytecodeToFile(module, *os)))
      return failure();
    return files.commit();
  }
  setActivity("generating the kernels' code");
  const Chip &chip = *findChip(request.options.arch);
  FailureOr<std::string> code = emitAllKernels(module, chip);
  if (succeeded(code) && request.emit == "cubin")
    code = assembleCubin(*code, chip, module);
  if (failed(code))
    return failure();
  messages();
  *os << *code;
  return files.commit();
}
