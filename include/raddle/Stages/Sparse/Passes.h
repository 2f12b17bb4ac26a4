// The passes of the `sparse` stage, and sparse tensors in host programs.

#ifndef RADDLE_STAGES_SPARSE_PASSES_H
#define RADDLE_STAGES_SPARSE_PASSES_H

#include "mlir/IR/BuiltinOps.h"
#include "mlir/Pass/Pass.h"

namespace mlir::linalg {
class GenericOp;
} // namespace mlir::linalg

namespace mlir::raddle {

#define GEN_PASS_DECL
#define GEN_PASS_REGISTRATION
#include "raddle/Stages/Sparse/Passes.h.inc"

/// For a program that keeps upstream's storage on the host: restates an op on
/// sparse tensors as dense ones on lists of their entries, or else warns.
void restateOnEntries(linalg::GenericOp op);

/// Makes every sparse tensor a dense one. Fails for a program that can tell.
LogicalResult forgetSparsity(ModuleOp module);

} // namespace mlir::raddle

#endif // RADDLE_STAGES_SPARSE_PASSES_H
