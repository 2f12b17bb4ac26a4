// Short ways to build linalg.generic ops on tensors.

#ifndef RADDLE_LIB_STAGES_INPUT_GENERICS_H
#define RADDLE_LIB_STAGES_INPUT_GENERICS_H

#include "mlir/Dialect/Linalg/IR/Linalg.h"

namespace mlir::raddle {

/// Gives the element to yield, from one element of each input and the output.
using ElementFn = function_ref<Value(ValueRange)>;

/// A generic with one result. `maps` ends with the map of `init`, and the loops
/// that it leaves out are reductions. `element` builds with `b`.
Value buildGeneric(ImplicitLocOpBuilder &b, ValueRange inputs, Value init,
                   ArrayRef<AffineMap> maps, ElementFn element);

/// A generic whose operands all have the shape of `init`.
Value buildMap(ImplicitLocOpBuilder &b, ValueRange inputs, Value init,
               ElementFn element);

/// `init` with every element set to `scalar`.
Value buildFill(ImplicitLocOpBuilder &b, Value scalar, Value init);

/// A tensor.empty with the sizes of `tensor`.
Value buildEmptyLike(ImplicitLocOpBuilder &b, Value tensor, Type elementType);

/// The type of a tensor that holds the contents of `buffer`.
RankedTensorType getTensorType(Value buffer);

/// The contents of `buffer`. A subview becomes a slice, which fuses.
Value readBuffer(ImplicitLocOpBuilder &b, Value buffer);

void writeBuffer(ImplicitLocOpBuilder &b, Value tensor, Value buffer);

/// `tensor` as `type`, through a tensor.cast where they differ.
Value castTensor(ImplicitLocOpBuilder &b, Value tensor, Type type);

/// Whether each element of the output `init` belongs to exactly one point of
/// the loops that its map names.
bool coversOutput(linalg::LinalgOp op, OpOperand &init);

/// Whether `op` writes every element of `init`, whatever the dynamic sizes.
bool overwrites(linalg::LinalgOp op, OpOperand &init);

/// Whether the loop writes tensors, and only by single elements.
bool isScalarCode(Operation *loop);

/// Whether `op` is in a region that the user made parallel. Such code runs on
/// the device as written, so it must get no new tensors.
bool isInParallelRegion(Operation *op);

} // namespace mlir::raddle

#endif // RADDLE_LIB_STAGES_INPUT_GENERICS_H
