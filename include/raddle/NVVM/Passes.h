// The passes of the `nvvm` stage.

#ifndef RADDLE_NVVM_PASSES_H
#define RADDLE_NVVM_PASSES_H

#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Pass/Pass.h"
#include "raddle/Pipelines.h"

namespace mlir::raddle {

#define GEN_PASS_DECL
#define GEN_PASS_REGISTRATION
#include "raddle/NVVM/Passes.h.inc"

void buildNVVMStage(OpPassManager &pm, const CompileOptions &options);

} // namespace mlir::raddle

#endif // RADDLE_NVVM_PASSES_H
