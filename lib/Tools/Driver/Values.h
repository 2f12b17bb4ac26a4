// Between what users type or store, and arrays of a function's types.

#ifndef RADDLE_LIB_TOOLS_DRIVER_VALUES_H
#define RADDLE_LIB_TOOLS_DRIVER_VALUES_H

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "raddle/Output/Host/Array.h"

namespace mlir::raddle {

/// Checks that each argument and result has a type that a file can hold.
LogicalResult verifySignature(func::FuncOp function);

/// Reads one `--input` value for each argument. A sparse one gives its flat
/// arrays.
FailureOr<std::vector<Array>> readInputs(func::FuncOp function,
                                         ArrayRef<std::string> values);

void writeNpy(raw_ostream &os, const Array &array);

} // namespace mlir::raddle

#endif // RADDLE_LIB_TOOLS_DRIVER_VALUES_H
