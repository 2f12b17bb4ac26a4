// Spreads one value over several, in signatures, calls and control flow.

#ifndef RADDLE_CORE_SPARSE_EXPANDTYPES_H
#define RADDLE_CORE_SPARSE_EXPANDTYPES_H

#include "mlir/IR/BuiltinOps.h"

namespace mlir::raddle {

/// Whether `op` only hands its operands on, to a function or a region.
bool handsValuesOn(Operation *op);

/// Makes each such op hand on the parts of a value instead of the value. An
/// unrealized_conversion_cast splits or joins them. `getParts` gives none for a
/// type that stays.
void expandTypes(ModuleOp module,
                 function_ref<SmallVector<Type>(Type)> getParts);

/// Erases ops that may still use each other's results.
void eraseAll(ArrayRef<Operation *> ops);

} // namespace mlir::raddle

#endif // RADDLE_CORE_SPARSE_EXPANDTYPES_H
