// How raddle-runner gets each kind of test to the LLVM dialect.

#ifndef RADDLE_LIB_TOOLS_RUNNER_RUNNER_H
#define RADDLE_LIB_TOOLS_RUNNER_RUNNER_H

#include "mlir/IR/BuiltinOps.h"
#include "raddle/Core/Chips/Chip.h"
#include "raddle/Pipelines.h"

namespace mlir::raddle {

/// Leaves dense linalg ops and host code in place of a test's sparse tensors.
LogicalResult lowerSparseTensors(ModuleOp module);

/// For a module with kernels of the user's, or with async regions: upstream's
/// lowerings, to calls of libraddle_runtime.so. `chip` may be null where there
/// are no kernels.
LogicalResult lowerGpuProgram(ModuleOp module, const Chip *chip);

/// Whether offloadHeavyOps has anything to do.
bool hasOpsToOffload(ModuleOp module);

/// In a bufferized host program, replaces each linalg op that computes, and
/// each vector contraction, with a call of the same op as Raddle compiles it.
/// The operands are copied to the device and back, so the rest of the program
/// may do anything with them.
LogicalResult offloadHeavyOps(ModuleOp module, const CompileOptions &options);

} // namespace mlir::raddle

#endif // RADDLE_LIB_TOOLS_RUNNER_RUNNER_H
