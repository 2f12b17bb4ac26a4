// A program may give a function any name, also one that lowering needs for the
// runtime, libc, libm or an intrinsic. So its own get a prefix first.

#ifndef RADDLE_OUTPUT_HOST_OWNNAMES_H
#define RADDLE_OUTPUT_HOST_OWNNAMES_H

#include "mlir/IR/BuiltinOps.h"

namespace mlir::raddle {

inline std::string getPrefixedName(StringRef name) {
  return ("program." + name).str();
}

/// Renames each function that the module defines, and the references to it.
void prefixDefinedFunctions(ModuleOp module, bool keepPublic = false);

} // namespace mlir::raddle

#endif // RADDLE_OUTPUT_HOST_OWNNAMES_H
