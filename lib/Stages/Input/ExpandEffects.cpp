// A linalg op whose body stores to memory has no form on tensors. Loops keep
// the order of its stores.

#include "Generics.h"
#include "raddle/Stages/Input/Passes.h"

#include "mlir/Dialect/Affine/IR/AffineOps.h"
#include "mlir/Dialect/Linalg/Transforms/Transforms.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"

namespace mlir::raddle {
#define GEN_PASS_DEF_EXPANDEFFECTS
#include "raddle/Stages/Input/Passes.h.inc"
} // namespace mlir::raddle

using namespace mlir;

namespace {
struct ExpandEffects : raddle::impl::ExpandEffectsBase<ExpandEffects> {
  void runOnOperation() override {
    IRRewriter rewriter(&getContext());
    getOperation().walk([&](linalg::GenericOp op) {
      if (!op.hasPureBufferSemantics() || raddle::isInParallelRegion(op))
        return;
      rewriter.setInsertionPoint(op);
      if (succeeded(linalg::linalgOpToLoops(rewriter, op)))
        rewriter.eraseOp(op);
    });
  }
};
} // namespace
