// Upstream lowers a ceiling division of an index as -(-a / b), which is wrong
// for the lowest one. arith's own is right, and also has a form on tiles, so
// the whole index dialect becomes arith.

#include "raddle/Stages/Input/Passes.h"

#include "mlir/Dialect/Affine/IR/AffineOps.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Index/IR/IndexDialect.h"
#include "mlir/Dialect/Index/IR/IndexOps.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "llvm/ADT/TypeSwitch.h"

namespace mlir::raddle {
#define GEN_PASS_DEF_CONVERTINDEXOPS
#include "raddle/Stages/Input/Passes.h.inc"
} // namespace mlir::raddle

using namespace mlir;

/// Null for a cast to or from a type with a sign, which arith does not take.
static Value convert(ImplicitLocOpBuilder &b, Operation *op) {
  Type type = op->getResult(0).getType();
  auto as = [&]<typename ArithOp>(ArithOp) {
    return [&](auto) -> Value {
      return ArithOp::create(b, TypeRange(type), op->getOperands());
    };
  };
  if (!type.isSignlessIntOrIndex() ||
      !llvm::all_of(op->getOperandTypes(),
                    [](Type own) { return own.isSignlessIntOrIndex(); }))
    return {};
  return TypeSwitch<Operation *, Value>(op)
      .Case<index::AddOp>(as(arith::AddIOp()))
      .Case<index::SubOp>(as(arith::SubIOp()))
      .Case<index::MulOp>(as(arith::MulIOp()))
      .Case<index::DivSOp>(as(arith::DivSIOp()))
      .Case<index::DivUOp>(as(arith::DivUIOp()))
      .Case<index::CeilDivSOp>(as(arith::CeilDivSIOp()))
      .Case<index::CeilDivUOp>(as(arith::CeilDivUIOp()))
      .Case<index::FloorDivSOp>(as(arith::FloorDivSIOp()))
      .Case<index::RemSOp>(as(arith::RemSIOp()))
      .Case<index::RemUOp>(as(arith::RemUIOp()))
      .Case<index::MaxSOp>(as(arith::MaxSIOp()))
      .Case<index::MaxUOp>(as(arith::MaxUIOp()))
      .Case<index::MinSOp>(as(arith::MinSIOp()))
      .Case<index::MinUOp>(as(arith::MinUIOp()))
      .Case<index::ShlOp>(as(arith::ShLIOp()))
      .Case<index::ShrSOp>(as(arith::ShRSIOp()))
      .Case<index::ShrUOp>(as(arith::ShRUIOp()))
      .Case<index::AndOp>(as(arith::AndIOp()))
      .Case<index::OrOp>(as(arith::OrIOp()))
      .Case<index::XOrOp>(as(arith::XOrIOp()))
      .Case<index::CastSOp>(as(arith::IndexCastOp()))
      .Case<index::CastUOp>(as(arith::IndexCastUIOp()))
      .Case([&](index::CmpOp compare) {
        return arith::CmpIOp::create(
            b, *arith::symbolizeCmpIPredicate(stringifyEnum(compare.getPred())),
            compare.getLhs(), compare.getRhs());
      })
      .Case([&](index::ConstantOp constant) {
        return arith::ConstantOp::create(b, constant.getValueAttr());
      })
      .Case([&](index::BoolConstantOp constant) {
        return arith::ConstantOp::create(b, constant.getValueAttr());
      })
      .Case([&](index::SizeOfOp) {
        return arith::ConstantIndexOp::create(b, 64);
      })
      .Default(Value());
}

/// Or the bounds of a tile, which are made of a few of those.
static bool isSizeOrPosition(Value value, unsigned depth = 0) {
  if (Operation *op = value.getDefiningOp();
      depth < 4 && isa_and_present<affine::AffineApplyOp, affine::AffineMinOp,
                                   affine::AffineMaxOp>(op)) {
    bool isModerate = true;
    op->getAttrOfType<AffineMapAttr>("map").getValue().walkExprs(
        [&](AffineExpr expr) {
          auto constant = dyn_cast<AffineConstantExpr>(expr);
          isModerate &= !constant || llvm::isInt<16>(constant.getValue());
        });
    return isModerate && llvm::all_of(op->getOperands(), [&](Value operand) {
             return isSizeOrPosition(operand, depth + 1);
           });
  }
  if (auto argument = dyn_cast<BlockArgument>(value)) {
    auto loop =
        dyn_cast<LoopLikeOpInterface>(argument.getOwner()->getParentOp());
    return loop && llvm::is_contained(loop.getLoopInductionVars().value_or(
                                          SmallVector<Value>()),
                                      value);
  }
  return isa<tensor::DimOp, memref::DimOp, linalg::IndexOp>(
      value.getDefiningOp());
}

static AffineExpr withoutCeilDiv(AffineExpr expr) {
  auto binary = dyn_cast<AffineBinaryOpExpr>(expr);
  if (!binary)
    return expr;
  AffineExpr lhs = withoutCeilDiv(binary.getLHS());
  AffineExpr rhs = withoutCeilDiv(binary.getRHS());
  if (expr.getKind() == AffineExprKind::CeilDiv)
    return lhs.floorDiv(rhs) + (lhs % rhs - 1).floorDiv(rhs) + 1;
  if (lhs == binary.getLHS() && rhs == binary.getRHS())
    return expr;
  return getAffineBinaryOpExpr(expr.getKind(), lhs, rhs);
}

/// The op stays affine, so that it can still bound a loop or index a buffer.
template <typename AffineOp>
static void replaceCeilDivs(AffineOp op) {
  if (llvm::all_of(op->getOperands(),
                   [](Value own) { return isSizeOrPosition(own); }))
    return;
  AffineMap map = op.getMap();
  op.setMap(AffineMap::get(
      map.getNumDims(), map.getNumSymbols(),
      llvm::map_to_vector(map.getResults(), withoutCeilDiv), op.getContext()));
}

namespace {
struct ConvertIndexOps : raddle::impl::ConvertIndexOpsBase<ConvertIndexOps> {
  void runOnOperation() override {
    getOperation()->walk([](Operation *op) {
      if (!isa_and_present<index::IndexDialect>(op->getDialect())) {
        TypeSwitch<Operation *>(op)
            .Case<affine::AffineApplyOp, affine::AffineMinOp,
                  affine::AffineMaxOp>([](auto own) { replaceCeilDivs(own); });
        return;
      }
      ImplicitLocOpBuilder b(op->getLoc(), op);
      if (Value converted = convert(b, op)) {
        op->getResult(0).replaceAllUsesWith(converted);
        op->erase();
      }
    });
  }
};
} // namespace
