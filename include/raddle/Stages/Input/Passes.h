// The passes of the `input` stage.

#ifndef RADDLE_STAGES_INPUT_PASSES_H
#define RADDLE_STAGES_INPUT_PASSES_H

#include "mlir/IR/BuiltinOps.h"
#include "mlir/Pass/Pass.h"
#include "raddle/Core/Builder/BufferTypes.h"

namespace mlir::raddle {

#define GEN_PASS_DECL
#define GEN_PASS_REGISTRATION
#include "raddle/Stages/Input/Passes.h.inc"

std::unique_ptr<Pass> createAskMemorySpaces(MemorySpaceFn policy);

void registerTransformDialect(DialectRegistry &registry);

/// What raddle-unwrap-program does, for tools that look for functions first.
void unwrapProgram(ModuleOp module);

/// Converts the sparse operands of `op` to dense ones, and its results back.
void makeOpDense(Operation *op);

} // namespace mlir::raddle

#endif // RADDLE_STAGES_INPUT_PASSES_H
