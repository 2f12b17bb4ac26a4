#ifndef RADDLE_LIB_TOOLS_DRIVER_OUTPUTFILES_H
#define RADDLE_LIB_TOOLS_DRIVER_OUTPUTFILES_H

#include "mlir/Support/LLVM.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/raw_ostream.h"

#include <list>

namespace mlir::raddle {

/// Absolute, with links followed, also to a file that does not exist yet.
std::string resolvePath(StringRef path);

/// The files of one command. Each is written under a temporary name, and none
/// takes its own before all are complete. `-` is standard output.
class OutputFiles {
public:
  OutputFiles() = default;
  OutputFiles(const OutputFiles &) = delete;
  OutputFiles &operator=(const OutputFiles &) = delete;
  ~OutputFiles();

  /// Returns null after reporting an error. Open files before the long work, so
  /// that a wrong path costs no time.
  raw_ostream *open(StringRef path);

  LogicalResult commit();

private:
  struct File {
    std::string path;
    std::string target;
    /// Absent for a device or a pipe, which is written in place.
    std::optional<llvm::sys::fs::TempFile> temporary;
    std::optional<llvm::raw_fd_ostream> stream;
  };

  std::error_code open(File &file);

  std::list<File> files;
};

} // namespace mlir::raddle

#endif // RADDLE_LIB_TOOLS_DRIVER_OUTPUTFILES_H
