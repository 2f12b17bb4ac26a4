// gzip files and zip archives, through zlib and minizip.

#ifndef RADDLE_LIB_TOOLS_DRIVER_COMPRESSION_H
#define RADDLE_LIB_TOOLS_DRIVER_COMPRESSION_H

#include "llvm/ADT/ArrayRef.h"
#include "llvm/Support/Error.h"

namespace mlir::raddle {

/// zlib passes a file that is not compressed through.
llvm::Expected<std::string> readGzip(const std::string &path);

llvm::Error writeGzip(llvm::raw_ostream &os, llvm::StringRef contents);

struct ZipMember {
  std::string name;
  std::string contents;
};

llvm::Error writeZip(llvm::raw_ostream &os, llvm::ArrayRef<ZipMember> members);

} // namespace mlir::raddle

#endif // RADDLE_LIB_TOOLS_DRIVER_COMPRESSION_H
