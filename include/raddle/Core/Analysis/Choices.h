// A choice is an op at which the last bit of a float can change the result by
// much: a floor, a comparison, a cast to an integer, a remainder.

#ifndef RADDLE_CORE_ANALYSIS_CHOICES_H
#define RADDLE_CORE_ANALYSIS_CHOICES_H

#include "mlir/IR/Operation.h"
#include "llvm/ADT/DenseSet.h"

namespace mlir::raddle {

/// A unit attribute on a quotient or a product that must be correctly rounded.
/// So such a product does not fuse with an addition.
constexpr StringLiteral kExactAttr = "raddle.exact";

/// A unit attribute on a function whose result is only scaled and then rounded
/// to 16 bits, so that a short formula does for it.
constexpr StringLiteral kCoarseAttr = "raddle.coarse";

/// The ops under `root` whose floats may reach a choice, at any distance: also
/// through tensors, loops, calls and memory. It errs toward too many.
DenseSet<Operation *> findOpsBeforeChoices(Operation *root);

} // namespace mlir::raddle

#endif // RADDLE_CORE_ANALYSIS_CHOICES_H
