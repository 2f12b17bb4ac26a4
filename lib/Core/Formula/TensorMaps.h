// Spells a batch of matrices as the dimensions of a tensor map.

#ifndef RADDLE_LIB_CORE_FORMULA_TENSORMAPS_H
#define RADDLE_LIB_CORE_FORMULA_TENSORMAPS_H

#include "raddle/Core/Formula/Accesses.h"

namespace mlir::raddle {

/// Moves the part of the box's offset that varies with the batch into further
/// dimensions. Fails if it is no sum of strided coordinates.
LogicalResult addBatchDims(Box &box, Formula &formula);

/// Orders the dimensions as `cuTensorMapEncodeTiled` demands: each stride is a
/// multiple of the one before, and covers that whole dimension. Fails if there
/// are too many, or no such order.
LogicalResult nestDims(Box &box, IndexSpace &space, bool mayOverlap);

} // namespace mlir::raddle

#endif // RADDLE_LIB_CORE_FORMULA_TENSORMAPS_H
