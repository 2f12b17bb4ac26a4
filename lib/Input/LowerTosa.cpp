// Runs upstream's TOSA lowerings, for programs that need them.

#include "raddle/Input/Passes.h"

#include "mlir/Conversion/TosaToArith/TosaToArith.h"
#include "mlir/Conversion/TosaToLinalg/TosaToLinalg.h"
#include "mlir/Conversion/TosaToMLProgram/TosaToMLProgram.h"
#include "mlir/Conversion/TosaToSCF/TosaToSCF.h"
#include "mlir/Conversion/TosaToTensor/TosaToTensor.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/Index/IR/IndexDialect.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/MLProgram/IR/MLProgram.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/Dialect/Tosa/IR/TosaOps.h"
#include "mlir/Dialect/Tosa/Transforms/Passes.h"
#include "mlir/IR/Iterators.h"
#include "mlir/Pass/PassManager.h"

namespace mlir::raddle {
#define GEN_PASS_DEF_LOWERTOSA
#include "raddle/Input/Passes.h.inc"
} // namespace mlir::raddle

using namespace mlir;

/// Erases dead TOSA ops, which exporters leave among linalg, and says whether
/// any TOSA is left.
static bool hasLiveTosa(ModuleOp module) {
  bool isLive = false;
  module.walk<WalkOrder::PostOrder, ReverseIterator>([&](Operation *op) {
    if (op->getName().getDialectNamespace() != "tosa")
      return;
    if (isOpTriviallyDead(op))
      op->erase();
    else
      isLive = true;
  });
  return isLive;
}

namespace {
struct LowerTosa : raddle::impl::LowerTosaBase<LowerTosa> {
  void runOnOperation() override {
    if (!hasLiveTosa(getOperation()))
      return;
    OpPassManager pm(ModuleOp::getOperationName());
    pm.addPass(createTosaToMLProgram());
    OpPassManager &functions = pm.nest<func::FuncOp>();
    functions.addPass(tosa::createTosaOptionalDecompositionsPass());
    functions.addPass(tosa::createTosaInferShapesPass());
    functions.addPass(tosa::createTosaMakeBroadcastablePass());
    functions.addPass(createTosaToSCFPass());
    functions.addPass(tosa::createTosaToLinalgNamed());
    functions.addPass(tosa::createTosaToLinalg());
    functions.addPass(createTosaToTensorPass());
    functions.addPass(createTosaToArithPass({/*includeApplyRescale=*/true}));
    if (failed(runPipeline(pm, getOperation())))
      signalPassFailure();
  }
};
} // namespace
