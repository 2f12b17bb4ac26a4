// LLVM has no floats of under 16 bits. Host code computes with them in f64,
// and calls a function to convert each way.

#include "HostLowering.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Math/IR/Math.h"

using namespace mlir;
using namespace mlir::raddle;

static bool isNarrowFloat(Type type) {
  return isa<FloatType>(type) && type.getIntOrFloatBitWidth() < 16;
}

static Value nameFormat(ImplicitLocOpBuilder &builder, Type type) {
  return arith::ConstantIntOp::create(
      builder,
      APFloat::SemanticsToEnum(cast<FloatType>(type).getFloatSemantics()), 32);
}

static Value toDouble(ImplicitLocOpBuilder &builder, RuntimeCalls &runtime,
                      Value value) {
  Type type = value.getType();
  if (!isNarrowFloat(type))
    return type.isF64()
               ? value
               : arith::ExtFOp::create(builder, builder.getF64Type(), value);
  Value bits = arith::BitcastOp::create(
      builder, builder.getIntegerType(type.getIntOrFloatBitWidth()), value);
  bits = arith::ExtUIOp::create(builder, builder.getI32Type(), bits);
  return runtime.call(builder, builder.getLoc(), "raddleWidenFloat",
                      {nameFormat(builder, type), bits}, builder.getF64Type());
}

static Value fromDouble(ImplicitLocOpBuilder &builder, RuntimeCalls &runtime,
                        Value value, Type type) {
  if (!isNarrowFloat(type))
    return type.isF64() ? value : arith::TruncFOp::create(builder, type, value);
  Value bits =
      runtime.call(builder, builder.getLoc(), "raddleNarrowFloat",
                   {nameFormat(builder, type), value}, builder.getI32Type());
  bits = arith::TruncIOp::create(
      builder, builder.getIntegerType(type.getIntOrFloatBitWidth()), bits);
  return arith::BitcastOp::create(builder, type, bits);
}

void raddle::emulateNarrowFloats(ModuleOp module, RuntimeCalls &runtime) {
  module.walk([&](Operation *op) {
    if (!isa_and_present<arith::ArithDialect, math::MathDialect>(
            op->getDialect()) ||
        isa<arith::BitcastOp, arith::ConstantOp, arith::SelectOp>(op) ||
        (llvm::none_of(op->getOperandTypes(), isNarrowFloat) &&
         llvm::none_of(op->getResultTypes(), isNarrowFloat)))
      return;
    ImplicitLocOpBuilder builder(op->getLoc(), op);
    for (OpOperand &operand : op->getOpOperands())
      if (isa<FloatType>(operand.get().getType()))
        operand.set(toDouble(builder, runtime, operand.get()));
    Value result = op->getResult(0);
    Type type = result.getType();
    if (!isa<FloatType>(type))
      return;
    Value wide = op->getOperand(0);
    if (!isa<arith::ExtFOp, arith::TruncFOp>(op)) {
      wide = builder.clone(*op)->getResult(0);
      wide.setType(builder.getF64Type());
    }
    result.replaceAllUsesWith(fromDouble(builder, runtime, wide, type));
    op->erase();
  });
}
