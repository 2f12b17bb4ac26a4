#include "DeviceCode.h"

#include "mlir/Conversion/AffineToStandard/AffineToStandard.h"
#include "mlir/Dialect/Affine/IR/AffineOps.h"
#include "mlir/Dialect/Affine/Transforms/Transforms.h"
#include "mlir/Dialect/Affine/Utils.h"
#include "mlir/Transforms/DialectConversion.h"

using namespace mlir;
using namespace mlir::raddle;

/// Upstream rounds a quotient down with a dozen ops, also where a shift does.
static Value expand(ImplicitLocOpBuilder &b, AffineExpr expr, ValueRange dims,
                    ValueRange symbols) {
  auto binary = dyn_cast<AffineBinaryOpExpr>(expr);
  if (!binary)
    return affine::expandAffineExpr(b, b.getLoc(), expr, dims, symbols);
  Value lhs = expand(b, binary.getLHS(), dims, symbols);
  Value rhs = expand(b, binary.getRHS(), dims, symbols);
  int64_t divisor = getConstantIntValue(rhs).value_or(0);
  AffineExprKind kind = expr.getKind();
  if (kind == AffineExprKind::Add || kind == AffineExprKind::Mul ||
      divisor < 1 || !llvm::isPowerOf2_64(divisor))
    return affine::expandAffineExpr(
        b, b.getLoc(),
        getAffineBinaryOpExpr(kind, b.getAffineDimExpr(0),
                              b.getAffineSymbolExpr(0)),
        lhs, rhs);
  auto constant = [&](int64_t value) -> Value {
    return arith::ConstantIndexOp::create(b, value);
  };
  if (kind == AffineExprKind::Mod)
    return arith::AndIOp::create(b, lhs, constant(divisor - 1));
  if (kind == AffineExprKind::CeilDiv)
    lhs = arith::AddIOp::create(b, lhs, constant(divisor - 1));
  return arith::ShRSIOp::create(b, lhs, constant(llvm::Log2_64(divisor)));
}

void raddle::shiftForDivisions(Operation *kernel, bool keepBounds) {
  kernel->walk([&](Operation *op) {
    if (!isa<affine::AffineApplyOp>(op) &&
        (keepBounds || !isa<affine::AffineMinOp, affine::AffineMaxOp>(op)))
      return;
    ImplicitLocOpBuilder b(op->getLoc(), op);
    AffineMap map = op->getAttrOfType<AffineMapAttr>("map").getValue();
    Value best;
    for (AffineExpr expr : map.getResults()) {
      Value own =
          expand(b, expr, op->getOperands().take_front(map.getNumDims()),
                 op->getOperands().drop_front(map.getNumDims()));
      best = !best ? own
             : isa<affine::AffineMinOp>(op)
                 ? Value(arith::MinSIOp::create(b, best, own))
                 : arith::MaxSIOp::create(b, best, own);
    }
    IRRewriter(b).replaceOp(op, best);
  });
}

LogicalResult raddle::lowerAffine(Operation *root, bool keepBounds) {
  SmallVector<Operation *> ops;
  auto isLegal = [&](Operation *op) {
    return !isa_and_present<affine::AffineDialect>(op->getDialect()) ||
           (keepBounds && isa<affine::AffineMinOp, affine::AffineMaxOp>(op));
  };
  root->walk<WalkOrder::PreOrder>([&](Operation *op) {
    if (isLegal(op))
      return WalkResult::advance();
    ops.push_back(op);
    return WalkResult::skip();
  });
  if (ops.empty())
    return success();
  RewritePatternSet patterns(root->getContext());
  populateAffineToStdConversionPatterns(patterns);
  populateAffineToVectorConversionPatterns(patterns);
  affine::populateAffineExpandIndexOpsPatterns(patterns);
  ConversionTarget target(*root->getContext());
  target.markUnknownOpDynamicallyLegal(isLegal);
  ConversionConfig config;
  config.foldingMode = DialectConversionFoldingMode::Never;
  return applyPartialConversion(ops, target, std::move(patterns), config);
}
