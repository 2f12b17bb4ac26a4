#include "raddle/Core/Builder/Checks.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/IR/Matchers.h"

using namespace mlir;
using namespace mlir::raddle;

ArrayRef<int64_t> raddle::getChecks(Operation *op) {
  auto mark = op->getAttrOfType<DenseI64ArrayAttr>(kCheckedAttr);
  return mark ? mark.asArrayRef() : ArrayRef<int64_t>();
}

std::string raddle::describeIndexCheck(int64_t dim) {
  return "the index is outside dimension " + std::to_string(dim) +
         " of its tensor, an out-of-bounds access";
}

StringRef raddle::describeDivisionCheck(int64_t check) {
  return check == kZeroDivisor ? "integer division by zero"
                               : "signed integer division overflows";
}

bool raddle::isIntegerDivision(Operation *op) {
  return isa<arith::DivSIOp, arith::DivUIOp, arith::RemSIOp, arith::RemUIOp,
             arith::FloorDivSIOp, arith::CeilDivSIOp, arith::CeilDivUIOp>(op);
}

bool raddle::canSpeculate(Operation *op) {
  if (!isIntegerDivision(op))
    return isPure(op);
  APInt divisor;
  return matchPattern(op->getOperand(1), m_ConstantInt(&divisor)) &&
         !divisor.isZero() && !divisor.isAllOnes();
}

Value raddle::emitDivisionCheck(ImplicitLocOpBuilder &b, Operation *division,
                                int64_t check) {
  Type type = division->getResult(0).getType();
  unsigned bits = ConstantIntRanges::getStorageBitwidth(type);
  auto differs = [&](unsigned operand, const APInt &other) -> Value {
    TypedAttr value = b.getIntegerAttr(getElementTypeOrSelf(type), other);
    if (auto vector = dyn_cast<VectorType>(type))
      value = DenseElementsAttr::get(vector, Attribute(value));
    return arith::CmpIOp::create(b, arith::CmpIPredicate::ne,
                                 division->getOperand(operand),
                                 arith::ConstantOp::create(b, value));
  };
  if (check == kZeroDivisor)
    return differs(1, APInt::getZero(bits));
  Value isNotLowest = differs(0, APInt::getSignedMinValue(bits));
  return arith::OrIOp::create(b, isNotLowest,
                              differs(1, APInt::getAllOnes(bits)));
}

void raddle::assertGuard(ImplicitLocOpBuilder &b, Value holds,
                         StringRef message) {
  cf::AssertOp::create(b, holds, message)->setAttr(kGuardAttr, b.getUnitAttr());
}

Value raddle::assertLanes(ImplicitLocOpBuilder &b, Value on, Value holds,
                          StringRef message) {
  auto type = cast<VectorType>(holds.getType());
  // The other lanes may be poison, and a select stops that.
  if (on && !matchPattern(on, m_One()))
    holds = arith::SelectOp::create(
        b, on, holds,
        arith::ConstantOp::create(b, DenseElementsAttr::get(type, true)));
  Value all = arith::ConstantIntOp::create(b, 1, 1);
  if (type.getRank() > 1)
    all = vector::MultiDimReductionOp::create(
        b, holds, all, SmallVector<bool>(type.getRank(), true),
        vector::CombiningKind::AND);
  else
    all =
        vector::ReductionOp::create(b, vector::CombiningKind::AND, holds, all);
  assertGuard(b, all, message);
  return holds;
}

Value raddle::getAssertedLanes(Operation *op) {
  if (!isa<cf::AssertOp>(op) || !op->hasAttr(kGuardAttr))
    return nullptr;
  Operation *all = op->getOperand(0).getDefiningOp();
  return isa_and_present<vector::ReductionOp, vector::MultiDimReductionOp>(all)
             ? all->getOperand(0)
             : nullptr;
}

void raddle::assertMarkedChecks(Operation *root) {
  root->walk([](Operation *op) {
    ImplicitLocOpBuilder b(op->getLoc(), op);
    for (int64_t check : getChecks(op)) {
      auto read = dyn_cast<tensor::ExtractOp>(op);
      if (!read) {
        cf::AssertOp::create(b, emitDivisionCheck(b, op, check),
                             describeDivisionCheck(check));
        continue;
      }
      Value inside = arith::CmpIOp::create(
          b, arith::CmpIPredicate::ult, read.getIndices()[check],
          b.createOrFold<tensor::DimOp>(read.getTensor(), check));
      cf::AssertOp::create(b, inside, describeIndexCheck(check));
    }
    op->removeDiscardableAttr(kCheckedAttr);
  });
}
