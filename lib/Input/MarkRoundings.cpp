// The fast division can be an ulp low even where the quotient is a whole
// number. This is decided before kernels are formed, since the quotient and the
// choice that it feeds may end up in different ones.

#include "raddle/Input/Passes.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/IR/TypeUtilities.h"
#include "raddle/Analysis/Choices.h"

namespace mlir::raddle {
#define GEN_PASS_DEF_MARKROUNDINGS
#include "raddle/Input/Passes.h.inc"
} // namespace mlir::raddle

using namespace mlir;
using namespace mlir::raddle;

namespace {
struct MarkRoundings
    : raddle::impl::MarkRoundingsBase<MarkRoundings> {
  void runOnOperation() override {
    for (Operation *op : findOpsBeforeChoices(getOperation()))
      if (isa<arith::DivFOp>(op) &&
          !getElementTypeOrSelf(op->getResult(0)).isF64())
        op->setAttr(kExactAttr, UnitAttr::get(&getContext()));
  }
};
} // namespace
