// Between files, and the flat arrays that stand for a sparse argument or
// result.

#ifndef RADDLE_LIB_TOOLS_DRIVER_SPARSEVALUES_H
#define RADDLE_LIB_TOOLS_DRIVER_SPARSEVALUES_H

#include "SparseFiles.h"
#include "raddle/Core/Sparse/Format.h"
#include "raddle/Output/Host/Array.h"

namespace mlir::raddle {

/// A matrix of one row or column is also a vector, and one of both a scalar.
void dropUnitDims(ListedEntries &entries, size_t rank);
ListedEntries listNonzeros(const Array &dense);
/// Rows of very different lengths, with about eight entries for each index of
/// the longest dimension.
llvm::Expected<ListedEntries> makeRandomEntries(ArrayRef<int64_t> shape,
                                                Type element, uint64_t seed);

/// For a dense argument.
llvm::Expected<Array> spreadEntries(const ListedEntries &entries, Type element);
/// Gives one array for each of the format's flat types.
llvm::Expected<std::vector<Array>> packEntries(const ListedEntries &entries,
                                               const Format &format);

/// How many flat arrays stand for values of these types.
size_t countFlatArrays(TypeRange types);
llvm::Expected<Array> makeDenseArray(ArrayRef<Array> flat,
                                     const Format &format);
std::pair<HostPattern, Array> splitFlatArrays(ArrayRef<Array> flat,
                                              const Format &format);

} // namespace mlir::raddle

#endif // RADDLE_LIB_TOOLS_DRIVER_SPARSEVALUES_H
