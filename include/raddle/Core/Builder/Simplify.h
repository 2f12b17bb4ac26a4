// Cleans up without the canonicalizer.
//
// Scalars fold in program order, equal ops merge, and then what is dead goes in
// reverse order, so that one sweep of each is enough. No fold here reads or
// makes a whole tensor constant, and none touches a vector.

#ifndef RADDLE_CORE_BUILDER_SIMPLIFY_H
#define RADDLE_CORE_BUILDER_SIMPLIFY_H

#include "mlir/IR/BuiltinOps.h"

namespace mlir::raddle {

void simplify(ModuleOp module);

/// Only erases unused ops that have no regions and no effects.
void eraseDeadOps(Operation *root);

} // namespace mlir::raddle

#endif // RADDLE_CORE_BUILDER_SIMPLIFY_H
