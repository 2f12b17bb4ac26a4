// Source lines in PTX, for the simulator's fault reports and for profilers.

#ifndef RADDLE_OUTPUT_PTX_LINEINFO_H
#define RADDLE_OUTPUT_PTX_LINEINFO_H

#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/IR/BuiltinOps.h"

namespace mlir::raddle {

/// Marks a program, so that its PTX will name the line of each instruction.
void requestLineInfo(ModuleOp module);

/// If the kernels' program asks for lines, returns a module that holds a copy
/// of them with debug scopes. Else returns null.
OwningOpRef<ModuleOp> copyWithLineInfo(gpu::GPUModuleOp kernels);

/// LLVM escapes the quotes and backslashes of a `.file`, but PTX has no
/// escapes. They become apostrophes and slashes.
std::string respellFileNames(StringRef ptx);

} // namespace mlir::raddle

#endif // RADDLE_OUTPUT_PTX_LINEINFO_H
