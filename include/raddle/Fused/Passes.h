// The passes of the `fused` stage.

#ifndef RADDLE_FUSED_PASSES_H
#define RADDLE_FUSED_PASSES_H

#include "mlir/Pass/Pass.h"
#include "raddle/Pipelines.h"

namespace mlir::raddle {

#define GEN_PASS_DECL
#define GEN_PASS_REGISTRATION
#include "raddle/Fused/Passes.h.inc"

void buildFusedStage(OpPassManager &pm, const CompileOptions &options);

} // namespace mlir::raddle

#endif // RADDLE_FUSED_PASSES_H
