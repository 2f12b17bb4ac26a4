// How raddle-runner gets each kind of test to the LLVM dialect.

#ifndef RADDLE_LIB_TOOLS_RUNNER_RUNNER_H
#define RADDLE_LIB_TOOLS_RUNNER_RUNNER_H

#include "mlir/IR/BuiltinOps.h"
#include "raddle/Pipelines.h"

namespace mlir::raddle {

/// Leaves dense linalg ops and host code in place of a test's sparse tensors.
LogicalResult lowerSparseTensors(ModuleOp module);

/// Gives each asynchronous gpu op a stream, and makes the host wait for each
/// other one. Tokens become pointers.
void orderOnStreams(ModuleOp module);

/// Moves each gpu.launch, each forall that is mapped to the GPU, and each copy
/// or fill that the driver cannot do into a function of `device`. The host
/// calls a declaration of the same name, with its own buffers.
void outlineUserKernels(ModuleOp module, ModuleOp device);

/// Lets kernels reach what host code keeps on its stack.
void moveOffStack(ModuleOp module);

/// Whether offloadHeavyOps has anything to do.
bool hasOpsToOffload(ModuleOp module);

/// In a bufferized host program, replaces each linalg op that computes, and
/// each vector contraction, with a call of the same op as Raddle compiles it.
/// The operands are copied to the device and back, so the rest of the program
/// may do anything with them. Then compiles all of `device`, and moves it into
/// the program.
LogicalResult offloadHeavyOps(ModuleOp module, ModuleOp device,
                              const CompileOptions &options);

} // namespace mlir::raddle

#endif // RADDLE_LIB_TOOLS_RUNNER_RUNNER_H
