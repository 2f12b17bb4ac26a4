// Gives the numbers that a user wrote an element type, if they fit it.

#ifndef RADDLE_LIB_TOOLS_DRIVER_NUMBERS_H
#define RADDLE_LIB_TOOLS_DRIVER_NUMBERS_H

#include "SparseFiles.h"
#include "raddle/Output/Host/Array.h"

namespace mlir::raddle {

/// Whether rounding to the type leaves a finite number finite and unclamped,
/// and the type has any other value.
bool fitsFloat(double value, FloatType type);

/// Sets each element that has entries to their sum. `slotOfEntry` counts the
/// array's elements.
llvm::Error sumEntries(const ListedEntries &entries,
                       ArrayRef<int64_t> slotOfEntry, Array &array);

} // namespace mlir::raddle

#endif // RADDLE_LIB_TOOLS_DRIVER_NUMBERS_H
