// The step of the `bufferized` stage that plans device memory.

#ifndef RADDLE_STAGES_PLANNED_PASSES_H
#define RADDLE_STAGES_PLANNED_PASSES_H

#include "mlir/IR/BuiltinOps.h"
#include "mlir/Pass/Pass.h"

namespace mlir::raddle {

#define GEN_PASS_DECL
#define GEN_PASS_REGISTRATION
#include "raddle/Stages/Planned/Passes.h.inc"

} // namespace mlir::raddle

#endif // RADDLE_STAGES_PLANNED_PASSES_H
