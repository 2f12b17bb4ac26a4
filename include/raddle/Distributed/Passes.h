// The passes of the `distributed` stage.

#ifndef RADDLE_DISTRIBUTED_PASSES_H
#define RADDLE_DISTRIBUTED_PASSES_H

#include "mlir/Pass/Pass.h"
#include "raddle/Pipelines.h"

namespace mlir::raddle {

#define GEN_PASS_DECL
#define GEN_PASS_REGISTRATION
#include "raddle/Distributed/Passes.h.inc"

void buildDistributedStage(OpPassManager &pm, const CompileOptions &options);

} // namespace mlir::raddle

#endif // RADDLE_DISTRIBUTED_PASSES_H
