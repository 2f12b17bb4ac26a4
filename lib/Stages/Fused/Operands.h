// The operands that a contraction makes for itself, however often it reads
// them, and the contractions that share a kernel.

#ifndef RADDLE_LIB_STAGES_FUSED_OPERANDS_H
#define RADDLE_LIB_STAGES_FUSED_OPERANDS_H

#include "mlir/Dialect/Linalg/IR/Linalg.h"

namespace mlir::raddle {

/// The ops that cheaply make an input of the contraction from much fewer bytes
/// of quantised data. Only the left operand of `wgmma` can be widened in
/// registers, so they are of one input: the columns', if both have any.
SmallVector<Operation *> findDequantisation(linalg::GenericOp contraction);

/// The operand's dimension that the loop runs along.
std::optional<unsigned> findDim(linalg::GenericOp op, OpOperand &operand,
                                unsigned loop);

/// The tensor that `value` is, but for reshapes and widening casts.
Value lookThroughWidening(Value value);
bool onlyWidens(Operation *op);

/// Whether the op only picks whole matrices, as a mixture does its experts.
bool gathersMatrices(Operation *op);
/// The same for whole lines, as the keys that a table of pages names.
bool gathersLines(Operation *op);

/// Whether an elementwise op needs both, with only such ops in between.
bool haveCommonEpilogue(Operation *first, Operation *second);

/// Whether two contractions multiply one input by others of one type, and an
/// elementwise op then needs both.
bool areGatedPair(linalg::GenericOp first, linalg::GenericOp second);

} // namespace mlir::raddle

#endif // RADDLE_LIB_STAGES_FUSED_OPERANDS_H
