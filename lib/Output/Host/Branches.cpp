// Turns structured control flow into branches.
//
// Splitting a block moves every op after the split. Upstream's pass goes
// forward, which is quadratic in a block's branches, so this goes backward.

#include "HostLowering.h"

#include "mlir/Conversion/SCFToControlFlow/SCFToControlFlow.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/IR/Iterators.h"
#include "mlir/Pass/PassManager.h"
#include "mlir/Rewrite/FrozenRewritePatternSet.h"
#include "mlir/Rewrite/PatternApplicator.h"

using namespace mlir;

/// Outer ops come first, since a pattern wants regions of one block.
static void lowerSequentialOps(ModuleOp module) {
  SmallVector<Operation *> ops;
  module.walk<WalkOrder::PreOrder, ReverseIterator>([&](Operation *op) {
    if (isa<scf::IfOp, scf::ForOp, scf::WhileOp, scf::IndexSwitchOp>(op))
      ops.push_back(op);
    else if (!isa<ModuleOp, func::FuncOp>(op))
      return WalkResult::skip();
    return WalkResult::advance();
  });
  RewritePatternSet patterns(module.getContext());
  populateSCFToControlFlowConversionPatterns(patterns);
  FrozenRewritePatternSet frozen(std::move(patterns));
  PatternApplicator applicator(frozen);
  applicator.applyDefaultCostModel();
  PatternRewriter rewriter(module.getContext());
  for (Operation *op : ops)
    (void)applicator.matchAndRewrite(op, rewriter);
}

/// Leaves the split that each assertion becomes nothing to move.
static void endBlocksAtAssertions(ModuleOp module) {
  SmallVector<cf::AssertOp> assertions;
  module.walk([&](cf::AssertOp op) {
    if (isa<func::FuncOp>(op->getParentOp()))
      assertions.push_back(op);
  });
  for (cf::AssertOp op : llvm::reverse(assertions)) {
    Block *rest = op->getBlock()->splitBlock(op->getNextNode());
    auto builder = OpBuilder::atBlockEnd(op->getBlock());
    cf::BranchOp::create(builder, op.getLoc(), rest);
  }
}

LogicalResult raddle::lowerToBranches(ModuleOp module) {
  lowerSequentialOps(module);
  PassManager pm(module.getContext());
  pm.enableVerifier(false);
  pm.addPass(createSCFToControlFlowPass());
  if (failed(pm.run(module)))
    return failure();
  endBlocksAtAssertions(module);
  return success();
}
