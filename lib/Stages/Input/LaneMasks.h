// What the input stage knows of a vector op's mask.

#ifndef RADDLE_LIB_STAGES_INPUT_LANEMASKS_H
#define RADDLE_LIB_STAGES_INPUT_LANEMASKS_H

#include "mlir/Dialect/Vector/IR/VectorOps.h"

namespace mlir::raddle {

class Ranges;

/// Holds a mask's true lanes: the first `counts` along each dimension, and none
/// unless all of `gates` are positive too.
struct MaskBox {
  SmallVector<Value> counts;
  SmallVector<Value> gates = {};
  /// Whether all its lanes are true.
  bool isExact = true;
};

/// A null mask is all true. The numbers are built at the builder's place.
MaskBox findBox(ImplicitLocOpBuilder &b, Value mask, ArrayRef<int64_t> shape,
                Ranges &ranges);

/// A transfer's mask follows the dimensions of memory. This gives it those of
/// the vector.
Value getLaneMask(ImplicitLocOpBuilder &b, VectorTransferOpInterface op,
                  Value mask);

} // namespace mlir::raddle

#endif // RADDLE_LIB_STAGES_INPUT_LANEMASKS_H
