// The passes of the `tiled` stage.

#ifndef RADDLE_TILED_PASSES_H
#define RADDLE_TILED_PASSES_H

#include "mlir/Pass/Pass.h"
#include "raddle/Pipelines.h"

namespace mlir::raddle {

#define GEN_PASS_DECL
#define GEN_PASS_REGISTRATION
#include "raddle/Tiled/Passes.h.inc"

void buildTiledStage(OpPassManager &pm, const CompileOptions &options);

} // namespace mlir::raddle

#endif // RADDLE_TILED_PASSES_H
