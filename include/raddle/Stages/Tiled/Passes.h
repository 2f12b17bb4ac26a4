// The passes of the `tiled` stage.

#ifndef RADDLE_STAGES_TILED_PASSES_H
#define RADDLE_STAGES_TILED_PASSES_H

#include "mlir/Pass/Pass.h"

namespace mlir::raddle {

#define GEN_PASS_DECL
#define GEN_PASS_REGISTRATION
#include "raddle/Stages/Tiled/Passes.h.inc"

} // namespace mlir::raddle

#endif // RADDLE_STAGES_TILED_PASSES_H
