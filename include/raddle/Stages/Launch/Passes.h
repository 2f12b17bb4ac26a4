// The passes of the `launch` stage.

#ifndef RADDLE_STAGES_LAUNCH_PASSES_H
#define RADDLE_STAGES_LAUNCH_PASSES_H

#include "mlir/IR/BuiltinOps.h"
#include "mlir/Pass/Pass.h"

namespace mlir::raddle {

#define GEN_PASS_DECL
#define GEN_PASS_REGISTRATION
#include "raddle/Stages/Launch/Passes.h.inc"

} // namespace mlir::raddle

#endif // RADDLE_STAGES_LAUNCH_PASSES_H
