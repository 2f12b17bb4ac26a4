// The step of the `bufferized` stage that makes kernels of the user's own loops
// and vector ops.

#ifndef RADDLE_STAGES_DEVICECODE_PASSES_H
#define RADDLE_STAGES_DEVICECODE_PASSES_H

#include "mlir/IR/BuiltinOps.h"
#include "mlir/Pass/Pass.h"

namespace mlir::raddle {

#define GEN_PASS_DECL
#define GEN_PASS_REGISTRATION
#include "raddle/Stages/DeviceCode/Passes.h.inc"

} // namespace mlir::raddle

#endif // RADDLE_STAGES_DEVICECODE_PASSES_H
