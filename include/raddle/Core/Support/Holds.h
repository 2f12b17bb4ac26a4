// A predicate on the ops that are nested in some IR.

#ifndef RADDLE_CORE_SUPPORT_HOLDS_H
#define RADDLE_CORE_SUPPORT_HOLDS_H

#include "mlir/IR/Operation.h"

namespace mlir::raddle {

/// Takes a region, a block or an op, which itself counts.
template <typename... OpTys>
constexpr auto holdsAny = [](auto &root) {
  return root
      .walk(
          [](Operation *op) { return WalkResult(failure(isa<OpTys...>(op))); })
      .wasInterrupted();
};

} // namespace mlir::raddle

#endif // RADDLE_CORE_SUPPORT_HOLDS_H
