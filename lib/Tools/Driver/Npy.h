// NumPy's .npy format: versions 1.0 to 3.0, in either byte order and either
// element order. It knows nothing of MLIR.

#ifndef RADDLE_LIB_TOOLS_DRIVER_NPY_H
#define RADDLE_LIB_TOOLS_DRIVER_NPY_H

#include "llvm/ADT/ArrayRef.h"
#include "llvm/Support/Error.h"

#include <vector>

namespace mlir::raddle {

struct DType {
  /// NumPy's letter: b, i, u, f, c or V.
  char kind;
  int64_t bytes;

  bool operator==(const DType &) const = default;
  /// As in "float32".
  std::string getName() const;
};

struct NpyArray {
  DType dtype;
  llvm::SmallVector<int64_t> shape;
  /// Little-endian, in row-major order.
  std::vector<char> bytes;
};

llvm::Expected<NpyArray> parseNpy(llvm::StringRef file);

/// Writes all of a file but its elements.
void writeNpyHeader(llvm::raw_ostream &os, DType dtype,
                    llvm::ArrayRef<int64_t> shape);

} // namespace mlir::raddle

#endif // RADDLE_LIB_TOOLS_DRIVER_NPY_H
