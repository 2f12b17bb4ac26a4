// The passes of the `distributed` stage.

#ifndef RADDLE_STAGES_DISTRIBUTED_PASSES_H
#define RADDLE_STAGES_DISTRIBUTED_PASSES_H

#include "mlir/Pass/Pass.h"

namespace mlir::raddle {

#define GEN_PASS_DECL
#define GEN_PASS_REGISTRATION
#include "raddle/Stages/Distributed/Passes.h.inc"

} // namespace mlir::raddle

#endif // RADDLE_STAGES_DISTRIBUTED_PASSES_H
