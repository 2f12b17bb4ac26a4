#ifndef RADDLE_LIB_TOOLS_DRIVER_FILEFORMAT_H
#define RADDLE_LIB_TOOLS_DRIVER_FILEFORMAT_H

#include "llvm/ADT/StringRef.h"

namespace mlir::raddle {

/// What a file's name says that it holds.
enum class FileFormat {
  /// The name says nothing, so each option has its default.
  Unnamed,
  Npy,
  Npz,
  MatrixMarket,
  GzippedMatrixMarket,
  Mlir,
  Bytecode,
  Ptx,
  Cubin,
  SharedLibrary,
  Json,
  Svg,
  Text,
  /// A well-known format that Raddle does not write.
  Foreign
};

FileFormat getFormatOfName(llvm::StringRef path);

inline bool isMatrixMarket(FileFormat format) {
  return format == FileFormat::MatrixMarket ||
         format == FileFormat::GzippedMatrixMarket;
}

/// Whether it can hold a sparse tensor without its zeros.
inline bool holdsEntries(FileFormat format) {
  return format == FileFormat::Npz || isMatrixMarket(format);
}

} // namespace mlir::raddle

#endif // RADDLE_LIB_TOOLS_DRIVER_FILEFORMAT_H
