// Writes a result in the format that its file's name asks for.

#ifndef RADDLE_LIB_TOOLS_DRIVER_RESULTFILES_H
#define RADDLE_LIB_TOOLS_DRIVER_RESULTFILES_H

#include "FileFormat.h"
#include "raddle/Output/Host/Array.h"
#include "llvm/Support/Error.h"

namespace mlir::raddle {

/// Why a value of this type has no such file. Empty if it has.
StringRef findObstacleToWriting(Type type, FileFormat format);

llvm::Error writeDense(raw_ostream &os, const Array &array, FileFormat format);

/// For a format that `holdsEntries`.
llvm::Error writeSparse(raw_ostream &os, ArrayRef<Array> flat, Type type,
                        FileFormat format);

} // namespace mlir::raddle

#endif // RADDLE_LIB_TOOLS_DRIVER_RESULTFILES_H
