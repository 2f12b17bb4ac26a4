// Makes machine code of host code, and links it with the runtime by lld, so
// that writing a library needs no C toolchain.

#ifndef RADDLE_LIB_OUTPUT_LIBRARY_LINKER_H
#define RADDLE_LIB_OUTPUT_LIBRARY_LINKER_H

#include "gpu-runtime/library/Image.h"
#include "mlir/IR/BuiltinOps.h"

namespace mlir::raddle {

struct LibraryContents {
  /// The host code of each form, in the LLVM dialect.
  SmallVector<ModuleOp> forms;
  size_t numFunctions;
  const raddle_runtime::ImageWriter &image;
  StringRef signatures;
  uint64_t signaturesHash;
  StringRef fileName;
  StringRef symbol;
  /// Whether the program declares functions that it does not define.
  bool callsUser;
};

LogicalResult linkLibrary(const LibraryContents &contents, raw_ostream &os);

} // namespace mlir::raddle

#endif // RADDLE_LIB_OUTPUT_LIBRARY_LINKER_H
