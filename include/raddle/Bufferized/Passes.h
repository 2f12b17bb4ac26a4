// The passes of the `bufferized` stage.

#ifndef RADDLE_BUFFERIZED_PASSES_H
#define RADDLE_BUFFERIZED_PASSES_H

#include "mlir/IR/BuiltinOps.h"
#include "mlir/Pass/Pass.h"
#include "raddle/Pipelines.h"

namespace mlir::raddle {

#define GEN_PASS_DECL
#define GEN_PASS_REGISTRATION
#include "raddle/Bufferized/Passes.h.inc"

void buildBufferizedStage(OpPassManager &pm, const CompileOptions &options);

} // namespace mlir::raddle

#endif // RADDLE_BUFFERIZED_PASSES_H
