// Rewrites control flow to scf where buffers must follow it. Bufferization has
// no model of affine loops, and deallocation none of loops made of branches.

#include "Generics.h"
#include "raddle/Stages/Input/Passes.h"

#include "mlir/Conversion/AffineToStandard/AffineToStandard.h"
#include "mlir/Conversion/ControlFlowToSCF/ControlFlowToSCF.h"
#include "mlir/Dialect/Affine/IR/AffineOps.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/Dialect/UB/IR/UBOps.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/IR/Dominance.h"
#include "mlir/Transforms/DialectConversion.h"
#include "mlir/Transforms/RegionUtils.h"

namespace mlir::raddle {
#define GEN_PASS_DEF_STRUCTURECONTROLFLOW
#include "raddle/Stages/Input/Passes.h.inc"
} // namespace mlir::raddle

using namespace mlir;

namespace {
/// Lifting passes placeholders along the paths that never use a value. Those
/// for tensors and memrefs must be real, as they may be copied and freed.
struct LiftBranches : ControlFlowToSCFTransformation {
  Value getUndefValue(Location loc, OpBuilder &builder, Type type) override {
    if (type.isSignlessIntOrIndexOrFloat())
      return arith::ConstantOp::create(builder, loc, builder.getZeroAttr(type));
    if (!isa<RankedTensorType, MemRefType>(type))
      return ub::PoisonOp::create(builder, loc, type);
    Value zero = arith::ConstantIndexOp::create(builder, loc, 0);
    SmallVector<Value> sizes(cast<ShapedType>(type).getNumDynamicDims(), zero);
    auto memref = dyn_cast<MemRefType>(type);
    if (!memref)
      return tensor::EmptyOp::create(builder, loc, type, sizes);

    MemRefType plain = MemRefType::Builder(memref).setLayout({});
    Value buffer = memref::AllocOp::create(builder, loc, plain, sizes);
    if (plain == memref)
      return buffer;
    auto [strides, offset] = memref.getStridesAndOffset();
    auto orZero = [&](int64_t value) -> OpFoldResult {
      if (ShapedType::isDynamic(value))
        return zero;
      return builder.getIndexAttr(value);
    };
    return memref::ReinterpretCastOp::create(
        builder, loc, memref, buffer, orZero(offset),
        llvm::map_to_vector(memref.getShape(), orZero),
        llvm::map_to_vector(strides, orZero));
  }
};
} // namespace

static LogicalResult liftBranches(Region &region) {
  IRRewriter rewriter(region.getContext());
  if (region.hasOneBlock() || region.empty())
    return success();
  (void)eraseUnreachableBlocks(rewriter, region);
  LiftBranches lifter;
  DominanceInfo dominance;
  return transformCFGToSCF(region, lifter, dominance);
}

static void inlineRegion(scf::ExecuteRegionOp op) {
  if (!op.getRegion().hasOneBlock())
    return;
  IRRewriter rewriter(op.getContext());
  Operation *yield = op.getRegion().front().getTerminator();
  rewriter.inlineBlockBefore(yield->getBlock(), op);
  rewriter.replaceOp(op, yield->getOperands());
  rewriter.eraseOp(yield);
}

/// Bufferization is quadratic in the branches of a tree, and linear in a row.
constexpr size_t kMaxCasesInATree = 64;
using Cases = ArrayRef<std::pair<int64_t, Region *>>;

static void moveOps(ImplicitLocOpBuilder &b, Region &region) {
  b.getBlock()->getOperations().splice(b.getInsertionPoint(),
                                       region.front().getOperations());
}

/// Fills the current block with a search among `cases`, one of which applies.
static void emitSearch(ImplicitLocOpBuilder &b, scf::IndexSwitchOp op,
                       Cases cases) {
  if (cases.size() == 1)
    return moveOps(b, *cases.front().second);
  Cases upper = cases.drop_front(cases.size() / 2);
  Value isLower = arith::CmpIOp::create(
      b, arith::CmpIPredicate::slt, op.getArg(),
      arith::ConstantIndexOp::create(b, upper.front().first));
  auto branch = scf::IfOp::create(b, op.getResultTypes(), isLower,
                                  /*addThenBlock=*/true, /*addElseBlock=*/true);
  scf::YieldOp::create(b, branch.getResults());
  b.setInsertionPointToStart(branch.thenBlock());
  emitSearch(b, op, cases.drop_back(upper.size()));
  b.setInsertionPointToStart(branch.elseBlock());
  emitSearch(b, op, upper);
}

/// Fills the current block with one branch for each of `cases`, in a row.
static void emitRow(ImplicitLocOpBuilder &b, scf::IndexSwitchOp op,
                    Cases cases) {
  SmallVector<Value> results =
      llvm::map_to_vector(op.getResultTypes(), [&](Type type) {
        return LiftBranches().getUndefValue(b.getLoc(), b, type);
      });
  for (auto [value, region] : cases) {
    Value applies =
        arith::CmpIOp::create(b, arith::CmpIPredicate::eq, op.getArg(),
                              arith::ConstantIndexOp::create(b, value));
    auto branch =
        scf::IfOp::create(b, op.getResultTypes(), applies,
                          /*addThenBlock=*/true, /*addElseBlock=*/true);
    OpBuilder::InsertionGuard guard(b);
    b.setInsertionPointToStart(branch.thenBlock());
    moveOps(b, *region);
    b.setInsertionPointToStart(branch.elseBlock());
    scf::YieldOp::create(b, results);
    results = branch.getResults();
  }
  scf::YieldOp::create(b, results);
}

/// Upstream's bufferization does not see that a switch's result is what a case
/// yields, and so writes to it in place.
static void expandSwitch(scf::IndexSwitchOp op) {
  ImplicitLocOpBuilder b(op.getLoc(), op);
  SmallVector<std::pair<int64_t, Region *>> cases;
  Value isListed = arith::ConstantIntOp::create(b, 0, 1);
  for (auto [value, region] :
       llvm::zip_equal(op.getCases(), op.getCaseRegions())) {
    cases.emplace_back(value, &region);
    isListed = b.createOrFold<arith::OrIOp>(
        arith::CmpIOp::create(b, arith::CmpIPredicate::eq, op.getArg(),
                              arith::ConstantIndexOp::create(b, value)),
        isListed);
  }
  llvm::sort(cases);
  IRRewriter rewriter(b);
  if (cases.empty()) {
    Operation *yield = op.getDefaultBlock().getTerminator();
    rewriter.inlineBlockBefore(&op.getDefaultBlock(), op);
    rewriter.replaceOp(op, yield->getOperands());
    return rewriter.eraseOp(yield);
  }
  auto branch = scf::IfOp::create(b, op.getResultTypes(), isListed,
                                  /*addThenBlock=*/true, /*addElseBlock=*/true);
  b.setInsertionPointToStart(branch.elseBlock());
  moveOps(b, op.getDefaultRegion());
  b.setInsertionPointToStart(branch.thenBlock());
  if (cases.size() > kMaxCasesInATree && !raddle::isInParallelRegion(op))
    emitRow(b, op, cases);
  else
    emitSearch(b, op, cases);
  rewriter.replaceOp(op, branch);
}

/// Loops of scalar accesses stay affine, which keeps their analysis exact.
static bool holdsOnlyScalarWork(Operation *nest) {
  return !nest->walk([](Operation *op) {
                bool carriesBuffers =
                    op->getNumRegions() > 0 &&
                    llvm::any_of(op->getResultTypes(),
                                 llvm::IsaPred<BaseMemRefType>);
                if (carriesBuffers ||
                    isa<func::CallOp, linalg::LinalgOp, linalg::SoftmaxOp>(
                        op) ||
                    llvm::any_of(op->getOperandTypes(),
                                 llvm::IsaPred<TensorType>))
                  return WalkResult::interrupt();
                return WalkResult::advance();
              })
              .wasInterrupted();
}

static LogicalResult lowerAffineNests(ModuleOp module) {
  SmallVector<Operation *> nests;
  module.walk<WalkOrder::PreOrder>([&](Operation *op) {
    if (!isa<affine::AffineForOp, affine::AffineIfOp, affine::AffineParallelOp>(
            op))
      return WalkResult::advance();
    if (!holdsOnlyScalarWork(op))
      nests.push_back(op);
    return WalkResult::skip();
  });
  if (nests.empty())
    return success();

  RewritePatternSet patterns(module.getContext());
  populateAffineToStdConversionPatterns(patterns);
  populateAffineToVectorConversionPatterns(patterns);
  ConversionTarget target(*module.getContext());
  target.markUnknownOpDynamicallyLegal([](Operation *op) {
    return !isa<affine::AffineDialect>(op->getDialect());
  });
  return applyPartialConversion(nests, target, std::move(patterns));
}

namespace {
struct StructureControlFlow
    : raddle::impl::StructureControlFlowBase<StructureControlFlow> {
  void runOnOperation() override {
    WalkResult result = getOperation().walk([](Operation *op) -> WalkResult {
      if (!isa<func::FuncOp, scf::ExecuteRegionOp>(op))
        return success();
      if (failed(liftBranches(op->getRegion(0))))
        return failure();
      if (auto wrapper = dyn_cast<scf::ExecuteRegionOp>(op))
        inlineRegion(wrapper);
      return success();
    });
    getOperation().walk(expandSwitch);
    if (result.wasInterrupted() || failed(lowerAffineNests(getOperation())))
      signalPassFailure();
  }
};
} // namespace
