// SciPy's .npz and Matrix Market files. They know nothing of MLIR.

#ifndef RADDLE_LIB_TOOLS_DRIVER_SPARSEFILES_H
#define RADDLE_LIB_TOOLS_DRIVER_SPARSEFILES_H

#include "Npy.h"

#include <variant>

namespace mlir::raddle {

/// Holds both int64 and uint64, and any sum of them.
using WideInteger = __int128;

/// Entries as a file lists them: inside the shape, but in any order, and maybe
/// several at one place.
struct ListedEntries {
  llvm::SmallVector<int64_t> shape;
  /// One row for each entry.
  std::vector<int64_t> coordinates;
  /// The values are in one of these. A complex one is two reals.
  std::vector<WideInteger> integers;
  std::vector<double> reals;
  bool isComplex = false;
  bool isBoolean = false;
};

/// From scipy.sparse.save_npz, or from numpy.savez of one array.
using NpzContents = std::variant<ListedEntries, NpyArray>;

llvm::Expected<NpzContents> readNpz(const std::string &path);
llvm::Expected<ListedEntries> parseMatrixMarket(llvm::StringRef text);

} // namespace mlir::raddle

#endif // RADDLE_LIB_TOOLS_DRIVER_SPARSEFILES_H
