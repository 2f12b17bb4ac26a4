// The passes of the `launch` stage.

#ifndef RADDLE_LAUNCH_PASSES_H
#define RADDLE_LAUNCH_PASSES_H

#include "mlir/IR/BuiltinOps.h"
#include "mlir/Pass/Pass.h"
#include "raddle/Pipelines.h"

namespace mlir::raddle {

#define GEN_PASS_DECL
#define GEN_PASS_REGISTRATION
#include "raddle/Launch/Passes.h.inc"

void buildLaunchStage(OpPassManager &pm, const CompileOptions &options);

} // namespace mlir::raddle

#endif // RADDLE_LAUNCH_PASSES_H
