// The passes of the `scheduled` stage.

#ifndef RADDLE_SCHEDULED_PASSES_H
#define RADDLE_SCHEDULED_PASSES_H

#include "mlir/Pass/Pass.h"
#include "raddle/Pipelines.h"

namespace mlir::raddle {

#define GEN_PASS_DECL
#define GEN_PASS_REGISTRATION
#include "raddle/Scheduled/Passes.h.inc"

void buildScheduledStage(OpPassManager &pm, const CompileOptions &options);

} // namespace mlir::raddle

#endif // RADDLE_SCHEDULED_PASSES_H
