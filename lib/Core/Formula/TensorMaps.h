// Spells a batch of matrices as the dimensions of a tensor map.

#ifndef RADDLE_LIB_CORE_FORMULA_TENSORMAPS_H
#define RADDLE_LIB_CORE_FORMULA_TENSORMAPS_H

#include "raddle/Core/Formula/Accesses.h"

namespace mlir::raddle {

/// Whether it has no position and no data in it.
bool isOnHost(const Formula &formula, const Poly &poly);

/// Moves the part of the box's offset that varies with the batch, or with data
/// such as an expert's number, into further dimensions. Fails if it is no sum
/// of strided coordinates.
LogicalResult addBatchDims(Box &box, Formula &formula);

/// Orders the dimensions as `cuTensorMapEncodeTiled` demands: each stride is a
/// multiple of the one before, and covers that whole dimension. Fails if there
/// are too many, or no such order.
LogicalResult nestDims(Box &box, IndexSpace &space, bool mayOverlap);

/// The operand as the windows of an image whose channels are innermost, if
/// TMA's im2col mode takes them. In Im2col.cpp.
std::optional<Box> findWindows(Formula &formula, const ProductOperand &operand);

} // namespace mlir::raddle

#endif // RADDLE_LIB_CORE_FORMULA_TENSORMAPS_H
