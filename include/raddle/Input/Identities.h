#ifndef RADDLE_INPUT_IDENTITIES_H
#define RADDLE_INPUT_IDENTITIES_H

#include "mlir/Dialect/Vector/IR/VectorOps.h"

namespace mlir::raddle {

/// The element that leaves every other as it is, -0 and NaN included.
TypedAttr getIdentityAttr(vector::CombiningKind kind, Type element);

} // namespace mlir::raddle

#endif // RADDLE_INPUT_IDENTITIES_H
