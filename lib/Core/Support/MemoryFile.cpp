#include "raddle/Core/Support/MemoryFile.h"

#include "llvm/Support/MemoryBuffer.h"
#include "llvm/Support/raw_ostream.h"

#include <sys/mman.h>
#include <unistd.h>

using namespace mlir::raddle;

llvm::Expected<MemoryFile> MemoryFile::create(llvm::StringRef contents) {
  MemoryFile file(memfd_create("raddle", 0));
  if (file.descriptor < 0)
    return llvm::errorCodeToError(llvm::errnoAsErrorCode());
  llvm::raw_fd_ostream os(file.descriptor, /*shouldClose=*/false,
                          /*unbuffered=*/true);
  os << contents;
  std::error_code error = os.error();
  os.clear_error();
  if (error)
    return llvm::errorCodeToError(error);
  return file;
}

MemoryFile::~MemoryFile() {
  if (descriptor >= 0)
    ::close(descriptor);
}

std::string MemoryFile::getPath() const {
  return "/proc/self/fd/" + std::to_string(descriptor);
}

std::string MemoryFile::read() const {
  auto buffer = llvm::MemoryBuffer::getFile(getPath());
  return buffer ? (*buffer)->getBuffer().str() : "";
}
