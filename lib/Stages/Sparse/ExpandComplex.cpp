// Upstream folds complex ops as if they were exact: z + 0 keeps a negative
// zero, log(exp(z)) is z, and (z - w) + w is z. Any greedy driver or conversion
// reaches those folds, so the ops are taken apart before one runs.

#include "raddle/Stages/Sparse/Passes.h"

#include "mlir/Conversion/ComplexToStandard/ComplexToStandard.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Complex/IR/Complex.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Transforms/DialectConversion.h"
#include "raddle/Core/Analysis/Choices.h"

namespace mlir::raddle {
#define GEN_PASS_DEF_EXPANDCOMPLEX
#include "raddle/Stages/Sparse/Passes.h.inc"
} // namespace mlir::raddle

using namespace mlir;
using namespace mlir::raddle;

static bool isArithmetic(Operation *op) {
  // A named op's body must stay what its name says.
  Operation *parent = op->getParentOp();
  if (isa_and_present<linalg::LinalgOp>(parent) &&
      !isa<linalg::GenericOp, linalg::MapOp, linalg::ReduceOp>(parent))
    return false;
  return isa_and_present<complex::ComplexDialect>(op->getDialect()) &&
         !isa<complex::ConstantOp, complex::CreateOp, complex::ReOp,
              complex::ImOp, complex::BitcastOp>(op);
}

namespace {
struct ExpandComplex : raddle::impl::ExpandComplexBase<ExpandComplex> {
  void runOnOperation() override {
    SmallVector<Operation *> ops;
    DenseSet<Operation *> written;
    getOperation()->walk([&](Operation *op) {
      if (isArithmetic(op))
        ops.push_back(op);
      else if (isa<arith::DivFOp>(op))
        written.insert(op);
    });
    if (ops.empty())
      return markAllAnalysesPreserved();

    RewritePatternSet patterns(&getContext());
    populateComplexToStandardConversionPatterns(patterns);
    ConversionTarget target(getContext());
    target.markUnknownOpDynamicallyLegal(
        [](Operation *op) { return !isArithmetic(op); });
    ConversionConfig config;
    config.foldingMode = DialectConversionFoldingMode::Never;
    if (failed(
            applyPartialConversion(ops, target, std::move(patterns), config)))
      return signalPassFailure();
    // No choice was traced back to the divisions inside a complex op.
    getOperation()->walk([&](arith::DivFOp op) {
      if (!written.contains(op))
        op->setAttr(kExactAttr, UnitAttr::get(op.getContext()));
    });
  }
};
} // namespace
