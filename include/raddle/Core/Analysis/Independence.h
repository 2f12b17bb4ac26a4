// What the proofs that a loop's trips are independent start from.

#ifndef RADDLE_CORE_ANALYSIS_INDEPENDENCE_H
#define RADDLE_CORE_ANALYSIS_INDEPENDENCE_H

#include "mlir/IR/Value.h"

namespace mlir::raddle {

/// A unit attribute on an scf.for whose trips the program has promised to write
/// different elements.
constexpr StringLiteral kIndependentAttr = "raddle.independent";

/// Whether two indices of `buffer` may name one element, or it may reach
/// outside the view that it was made from.
bool hasFreeStrides(Value buffer);

} // namespace mlir::raddle

#endif // RADDLE_CORE_ANALYSIS_INDEPENDENCE_H
