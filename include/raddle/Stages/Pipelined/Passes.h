// The step of the `bufferized` stage that overlaps loads with products:
// multi-buffering and warp specialisation.

#ifndef RADDLE_STAGES_PIPELINED_PASSES_H
#define RADDLE_STAGES_PIPELINED_PASSES_H

#include "mlir/IR/BuiltinOps.h"
#include "mlir/Pass/Pass.h"

namespace mlir::raddle {

#define GEN_PASS_DECL
#define GEN_PASS_REGISTRATION
#include "raddle/Stages/Pipelined/Passes.h.inc"

} // namespace mlir::raddle

#endif // RADDLE_STAGES_PIPELINED_PASSES_H
