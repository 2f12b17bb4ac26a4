#include "Toolkit.h"

#include "mlir/IR/Diagnostics.h"
#include "raddle/Output/PTX/BuildToolkit.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/Path.h"
#include "llvm/Support/Process.h"
#include "llvm/Support/Program.h"

using namespace mlir;
namespace sys = llvm::sys;

/// The folder above the `bin` that holds `program`.
static std::string getPrefix(StringRef program) {
  SmallString<128> path;
  if (sys::fs::real_path(program, path))
    path = program;
  return sys::path::parent_path(sys::path::parent_path(path)).str();
}

static SmallVector<std::string> getToolkitFolders() {
  SmallVector<std::string> folders = {
      getPrefix(sys::fs::getMainExecutable("", nullptr))};
  std::string home = sys::Process::GetEnv("CUDA_HOME").value_or("");
  if (!home.empty()) {
    folders.push_back(home);
    return folders;
  }
  if (llvm::ErrorOr<std::string> ptxas = sys::findProgramByName("ptxas"))
    folders.push_back(getPrefix(*ptxas));
  folders.emplace_back(raddle::kBuildToolkit);
  return folders;
}

FailureOr<std::string> raddle::findInToolkit(StringRef file, Location loc) {
  SmallVector<std::string> folders = getToolkitFolders();
  for (const std::string &folder : folders) {
    std::string path = (folder + "/" + file).str();
    if (sys::fs::exists(path))
      return path;
  }
  return emitError(loc) << "cannot find the CUDA Toolkit's " << file << " in "
                        << llvm::join(folders, " or ")
                        << "; set CUDA_HOME to the toolkit's folder";
}
