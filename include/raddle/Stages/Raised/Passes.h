// The step of the `input` stage that takes in tiled programs.

#ifndef RADDLE_STAGES_RAISED_PASSES_H
#define RADDLE_STAGES_RAISED_PASSES_H

#include "mlir/Dialect/UB/IR/UBOps.h"
#include "mlir/IR/BuiltinOps.h"
#include "mlir/Pass/Pass.h"

namespace mlir::raddle {

#define GEN_PASS_DECL
#define GEN_PASS_REGISTRATION
#include "raddle/Stages/Raised/Passes.h.inc"

} // namespace mlir::raddle

#endif // RADDLE_STAGES_RAISED_PASSES_H
