// Rewrites that leave a nest of scalar loops fewer ways to spell one thing.

#ifndef RADDLE_LIB_STAGES_INPUT_NORMALIZENEST_H
#define RADDLE_LIB_STAGES_INPUT_NORMALIZENEST_H

#include "mlir/IR/Operation.h"

namespace mlir::raddle {

/// `root` itself is replaced if it is affine.
LogicalResult lowerAffineOps(Operation *root);

/// Gives a loop's first trip a loop of its own, if a branch tests for it. A
/// scan that reads its previous result often starts so. Fails if there is none.
LogicalResult peelFirstTrip(Operation *source);

/// `if (c) sum += x` becomes `sum += c ? x : 0`, and a branch that only
/// computes becomes selects.
void flattenConditions(Operation *source);

/// Moves the constants, sizes and integers that no trip changes out of
/// `source`.
void hoistInvariants(Operation *source);

} // namespace mlir::raddle

#endif // RADDLE_LIB_STAGES_INPUT_NORMALIZENEST_H
