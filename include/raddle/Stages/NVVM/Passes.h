// The passes of the `nvvm` stage.

#ifndef RADDLE_STAGES_NVVM_PASSES_H
#define RADDLE_STAGES_NVVM_PASSES_H

#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Pass/Pass.h"

namespace mlir::raddle {

#define GEN_PASS_DECL
#define GEN_PASS_REGISTRATION
#include "raddle/Stages/NVVM/Passes.h.inc"

} // namespace mlir::raddle

#endif // RADDLE_STAGES_NVVM_PASSES_H
