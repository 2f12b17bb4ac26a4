// Rewrites control flow to scf where buffers must follow it. Bufferization has
// no model of affine loops, and deallocation none of loops made of branches.

#include "raddle/Input/Passes.h"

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
#include "raddle/Input/Passes.h.inc"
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
    if (result.wasInterrupted() || failed(lowerAffineNests(getOperation())))
      signalPassFailure();
  }
};
} // namespace
