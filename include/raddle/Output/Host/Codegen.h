// The last step before lowered host code becomes machine code, in the JIT and
// in a library.

#ifndef RADDLE_OUTPUT_HOST_CODEGEN_H
#define RADDLE_OUTPUT_HOST_CODEGEN_H

#include "llvm/Support/Error.h"

namespace llvm {
class Module;
class TargetMachine;
} // namespace llvm

namespace mlir::raddle {

/// Hides the program's functions, so that none takes the place of one in the C
/// library, and runs LLVM's passes.
llvm::Error prepareForCodegen(llvm::Module &module,
                              llvm::TargetMachine &machine, bool optimize);

} // namespace mlir::raddle

#endif // RADDLE_OUTPUT_HOST_CODEGEN_H
