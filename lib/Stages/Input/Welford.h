// Welford's running mean and variance. Each step needs the one before, but the
// results are those of two plain sums.

#ifndef RADDLE_LIB_STAGES_INPUT_WELFORD_H
#define RADDLE_LIB_STAGES_INPUT_WELFORD_H

#include "mlir/Dialect/Linalg/IR/Linalg.h"

namespace mlir::raddle {

/// The results of `op` from those sums, if its body is that recurrence and its
/// count and mean start at zero. `carried` depend on an accumulator.
FailureOr<SmallVector<Value>> splitWelford(linalg::GenericOp op,
                                           const DenseSet<Value> &carried);

} // namespace mlir::raddle

#endif // RADDLE_LIB_STAGES_INPUT_WELFORD_H
