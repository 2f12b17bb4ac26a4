#ifndef RADDLE_CORE_SUPPORT_MEMORYFILE_H
#define RADDLE_CORE_SUPPORT_MEMORYFILE_H

#include "llvm/Support/Error.h"

namespace mlir::raddle {

/// A file for tools that want a path. It is in no folder, so nothing is left
/// behind however the process ends. Child processes can open its path too.
class MemoryFile {
public:
  static llvm::Expected<MemoryFile> create(llvm::StringRef contents = {});
  MemoryFile(MemoryFile &&other) noexcept
      : descriptor(std::exchange(other.descriptor, -1)) {}
  ~MemoryFile();

  int getDescriptor() const { return descriptor; }
  std::string getPath() const;
  /// Empty if it cannot be read.
  std::string read() const;

private:
  explicit MemoryFile(int descriptor) : descriptor(descriptor) {}

  int descriptor;
};

} // namespace mlir::raddle

#endif // RADDLE_CORE_SUPPORT_MEMORYFILE_H
