// The passes of the `input` stage.

#ifndef RADDLE_INPUT_PASSES_H
#define RADDLE_INPUT_PASSES_H

#include "mlir/IR/BuiltinOps.h"
#include "mlir/Pass/Pass.h"
#include "raddle/Pipelines.h"

namespace mlir::raddle {

#define GEN_PASS_DECL
#define GEN_PASS_REGISTRATION
#include "raddle/Input/Passes.h.inc"

void buildInputStage(OpPassManager &pm, const CompileOptions &options);

} // namespace mlir::raddle

#endif // RADDLE_INPUT_PASSES_H
