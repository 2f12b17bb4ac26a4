#include "NormalizeNest.h"

#include "mlir/Conversion/AffineToStandard/AffineToStandard.h"
#include "mlir/Dialect/Affine/IR/AffineOps.h"
#include "mlir/Dialect/Linalg/Transforms/Transforms.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/IR/IRMapping.h"
#include "mlir/Transforms/DialectConversion.h"
#include "raddle/Core/Builder/Checks.h"
#include "raddle/Core/Formula/LoopNest.h"
#include "raddle/Core/Sparse/Code.h"

using namespace mlir;
using namespace mlir::raddle;

LogicalResult raddle::lowerAffineOps(Operation *root) {
  auto isLegal = [](Operation *op) {
    return !isa<affine::AffineDialect>(op->getDialect());
  };
  if (!root->walk(
               [&](Operation *op) { return WalkResult(success(isLegal(op))); })
           .wasInterrupted())
    return success();
  RewritePatternSet patterns(root->getContext());
  populateAffineToStdConversionPatterns(patterns);
  ConversionTarget target(*root->getContext());
  target.markUnknownOpDynamicallyLegal(isLegal);
  ScopedDiagnosticHandler silence(root->getContext(), [](Diagnostic &) {});
  return applyPartialConversion(root, target, std::move(patterns));
}

/// Whether `condition` holds in the first trip, if it is otherwise in the rest.
static std::optional<bool> testsFirstTrip(Value condition, scf::ForOp loop) {
  using enum arith::CmpIPredicate;
  auto test = condition.getDefiningOp<arith::CmpIOp>();
  if (!test || test.getLhs() != loop.getInductionVar() ||
      !isZeroInteger(test.getRhs()) || !isZeroInteger(loop.getLowerBound()) ||
      !isOneInteger(loop.getStep()) || loop.getUnsignedCmp() ||
      !llvm::is_contained({eq, ne, sgt, ugt}, test.getPredicate()))
    return std::nullopt;
  return test.getPredicate() == eq;
}

static void takeBranches(Value condition, bool holds) {
  IRRewriter rewriter(condition.getContext());
  for (Operation *user : llvm::to_vector(condition.getUsers())) {
    auto branch = dyn_cast<scf::IfOp>(user);
    if (!branch)
      continue;
    Values results;
    if (Block *taken = holds ? branch.thenBlock() : branch.elseBlock()) {
      results = taken->getTerminator()->getOperands();
      rewriter.eraseOp(taken->getTerminator());
      rewriter.inlineBlockBefore(taken, branch);
    }
    rewriter.replaceOp(branch, results);
  }
}

LogicalResult raddle::peelFirstTrip(Operation *source) {
  auto peel = [](scf::ForOp loop) {
    for (Operation *user : loop.getInductionVar().getUsers()) {
      Value condition =
          user->getNumResults() == 1 ? user->getResult(0) : nullptr;
      std::optional<bool> holds =
          condition ? testsFirstTrip(condition, loop) : std::nullopt;
      if (!holds || !condition.hasOneUse())
        continue;
      Code b(loop);
      Value end = least(b.of(loop.getUpperBound()), loop.getStep());
      IRMapping copies;
      auto first = cast<scf::ForOp>(b.clone(*loop, copies));
      first.setUpperBound(end);
      loop.setLowerBound(loop.getStep());
      loop.getInitArgsMutable().assign(first.getResults());
      takeBranches(copies.lookup(condition), *holds);
      takeBranches(condition, !*holds);
      return WalkResult::interrupt();
    }
    return WalkResult::advance();
  };
  return success(source->walk(peel).wasInterrupted());
}

void raddle::hoistInvariants(Operation *source) {
  source->walk([&](Operation *op) {
    bool isIndexWork = isa<arith::ArithDialect>(op->getDialect()) &&
                       llvm::all_of(op->getOperandTypes(), [](Type type) {
                         return type.isIntOrIndex();
                       });
    if ((isIndexWork || isa<tensor::DimOp, memref::DimOp>(op)) &&
        canSpeculate(op) &&
        llvm::none_of(op->getOperands(), [&](Value operand) {
          return source->isAncestor(operand.getParentRegion()->getParentOp());
        }))
      op->moveBefore(source);
  });
}

/// `sides` are what a choice gives. If one is `kept ⊕ x` and the other `kept`,
/// makes them `x` and the identity, and combines behind the choice.
static void sinkCombiner(Value result, std::array<OpOperand *, 2> sides) {
  for (unsigned side : {0, 1}) {
    Value kept = sides[1 - side]->get();
    Operation *op = sides[side]->get().getDefiningOp();
    std::optional<vector::CombiningKind> kind =
        op ? linalg::getCombinerOpKind(op) : std::nullopt;
    if (!kind || !op->hasOneUse() || !isa<BlockArgument>(kept) ||
        !isTileElement(kept.getType()) ||
        llvm::count(op->getOperands(), kept) != 1)
      continue;
    OpOperand &element = op->getOpOperand(op->getOperand(0) == kept);
    ImplicitLocOpBuilder b(op->getLoc(), result.getDefiningOp());
    sides[side]->set(element.get());
    sides[1 - side]->set(
        arith::ConstantOp::create(b, getIdentity(*kind, kept.getType())));
    op->moveAfter(result.getDefiningOp());
    result.replaceAllUsesWith(op->getResult(0));
    element.set(result);
    return;
  }
}

static void flatten(scf::IfOp branch) {
  if (branch.getNumResults() == 0)
    return;
  for (OpResult result : branch.getResults())
    sinkCombiner(result,
                 {&branch.thenYield()->getOpOperand(result.getResultNumber()),
                  &branch.elseYield()->getOpOperand(result.getResultNumber())});
  SmallVector<Operation *> ops;
  for (Region &side : branch->getRegions())
    llvm::append_range(
        ops, llvm::make_pointer_range(side.front().without_terminator()));
  if (!llvm::all_of(branch.getResultTypes(), isTileElement) ||
      !llvm::all_of(ops, [](Operation *op) {
        return isa<arith::ArithDialect>(op->getDialect()) && canSpeculate(op);
      }))
    return;
  for (Operation *op : ops)
    op->moveBefore(branch);
  ImplicitLocOpBuilder b(branch.getLoc(), branch);
  for (auto [result, ifTrue, ifFalse] :
       llvm::zip_equal(branch.getResults(), branch.thenYield().getResults(),
                       branch.elseYield().getResults()))
    result.replaceAllUsesWith(
        arith::SelectOp::create(b, branch.getCondition(), ifTrue, ifFalse));
  branch.erase();
}

void raddle::flattenConditions(Operation *source) {
  SmallVector<Operation *> choices;
  source->walk([&](Operation *op) {
    if (isa<scf::IfOp, arith::SelectOp>(op))
      choices.push_back(op);
  });
  for (Operation *op : choices)
    if (auto branch = dyn_cast<scf::IfOp>(op))
      flatten(branch);
    else
      sinkCombiner(op->getResult(0),
                   {&op->getOpOperand(1), &op->getOpOperand(2)});
}
