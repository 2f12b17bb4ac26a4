// Runs ptxas.

#include "Toolkit.h"
#include "raddle/Target/Serialize.h"
#include "llvm/ADT/ScopeExit.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/MemoryBuffer.h"
#include "llvm/Support/Path.h"
#include "llvm/Support/Program.h"

using namespace mlir;
namespace sys = llvm::sys;

static std::string readOrEmpty(StringRef path) {
  auto buffer = llvm::MemoryBuffer::getFile(path);
  return buffer ? (*buffer)->getBuffer().str() : "";
}

FailureOr<std::string> raddle::assembleCubin(StringRef ptx, const Chip &chip,
                                             Location loc,
                                             std::string *report) {
  FailureOr<std::string> ptxas = findInToolkit("bin/ptxas", loc);
  if (failed(ptxas))
    return failure();

  SmallString<128> folder;
  if (std::error_code error = sys::fs::createUniqueDirectory("raddle", folder))
    return emitError(loc) << "cannot make a temporary folder for ptxas: "
                          << error.message();
  llvm::scope_exit removal(
      [&] { std::ignore = sys::fs::remove_directories(folder); });
  std::string input = (folder + "/kernels.ptx").str();
  std::string output = (folder + "/kernels.cubin").str();
  std::string log = (folder + "/log").str();

  if (std::error_code error = sys::writeFileWithEncoding(input, ptx))
    return emitError(loc) << "cannot write " << input << ": "
                          << error.message();

  SmallVector<StringRef> command = {*ptxas, "--gpu-name",    chip.name,
                                    input,  "--output-file", output};
  if (report)
    command.push_back("--verbose");
  std::string problem;
  int status = sys::ExecuteAndWait(
      *ptxas, command,
      /*Env=*/std::nullopt, /*Redirects=*/{"", log, log}, /*SecondsToWait=*/0,
      /*MemoryLimit=*/0, &problem);
  std::string cubin = readOrEmpty(output);
  if (status != 0 || cubin.empty())
    return emitError(loc) << *ptxas << " failed for " << chip.name << ": "
                          << StringRef(readOrEmpty(log) + problem).trim().str();
  if (report)
    *report += readOrEmpty(log);
  return cubin;
}
