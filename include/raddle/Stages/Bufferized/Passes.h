// The passes of the `bufferized` stage.

#ifndef RADDLE_STAGES_BUFFERIZED_PASSES_H
#define RADDLE_STAGES_BUFFERIZED_PASSES_H

#include "mlir/IR/BuiltinOps.h"
#include "mlir/Pass/Pass.h"
#include "raddle/Core/Builder/BufferTypes.h"

namespace mlir::raddle {

#define GEN_PASS_DECL
#define GEN_PASS_REGISTRATION
#include "raddle/Stages/Bufferized/Passes.h.inc"

std::unique_ptr<Pass> createBufferize(MemorySpaceFn policy);

} // namespace mlir::raddle

#endif // RADDLE_STAGES_BUFFERIZED_PASSES_H
