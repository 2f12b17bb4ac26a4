// Checks that an indexing map stays inside its tensor where that does not show
// at the corners of the loops, as with `(i + 5) mod 8`.

#ifndef RADDLE_LIB_STAGES_INPUT_INDEXINGMAPS_H
#define RADDLE_LIB_STAGES_INPUT_INDEXINGMAPS_H

#include "mlir/IR/Builders.h"

namespace mlir::raddle {

/// Whether `index` only rises, or only falls, along each loop.
bool isMonotonic(AffineExpr index);

/// Asserts that `0 <= index < size` at every point of the loops.
void assertAlwaysInside(ImplicitLocOpBuilder &b, AffineExpr index,
                        ArrayRef<OpFoldResult> extents, OpFoldResult size,
                        StringRef message);

} // namespace mlir::raddle

#endif // RADDLE_LIB_STAGES_INPUT_INDEXINGMAPS_H
