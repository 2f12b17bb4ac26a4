// Host code ends with a message, never with a signal. These are the checks that
// the processor would otherwise make for it.

#include "HostLowering.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/Index/IR/IndexOps.h"
#include "mlir/IR/Matchers.h"
#include "mlir/IR/TypeUtilities.h"

using namespace mlir;
using namespace mlir::raddle;

static void guardDivision(Operation *op) {
  bool signedQuotient =
      isa<arith::DivSIOp, arith::CeilDivSIOp, arith::FloorDivSIOp,
          index::DivSOp, index::CeilDivSOp, index::FloorDivSOp>(op);
  bool signedRemainder = isa<arith::RemSIOp, index::RemSOp>(op);
  if (!signedQuotient && !signedRemainder &&
      !isa<arith::DivUIOp, arith::CeilDivUIOp, arith::RemUIOp, index::DivUOp,
           index::CeilDivUOp, index::RemUOp>(op))
    return;
  Value divisor = op->getOperand(1);
  APInt known;
  if (matchPattern(divisor, m_ConstantInt(&known)) &&
      known.isStrictlyPositive())
    return;

  ImplicitLocOpBuilder builder(op->getLoc(), op);
  Type element = getElementTypeOrSelf(divisor);
  auto vector = dyn_cast<VectorType>(divisor.getType());
  unsigned bits = element.isIndex() ? 64 : element.getIntOrFloatBitWidth();
  auto constant = [&](const APInt &value) -> Value {
    TypedAttr attr = builder.getIntegerAttr(element, value);
    if (vector)
      attr = DenseElementsAttr::get(vector, Attribute(attr));
    return arith::ConstantOp::create(builder, attr);
  };
  auto differs = [&](Value value, const APInt &other) -> Value {
    return arith::CmpIOp::create(builder, arith::CmpIPredicate::ne, value,
                                 constant(other));
  };
  auto divideByOneUnless = [&](Value safe) {
    op->setOperand(1, arith::SelectOp::create(builder, safe, op->getOperand(1),
                                              constant(APInt(bits, 1))));
  };
  // The faulting lanes of a vector may be dead ones, so they are let pass.
  auto require = [&](Value safe, StringRef message) {
    if (vector)
      divideByOneUnless(safe);
    else
      cf::AssertOp::create(builder, safe, message);
  };

  require(differs(divisor, APInt::getZero(bits)), "integer division by zero");
  if (signedRemainder)
    divideByOneUnless(differs(divisor, APInt::getAllOnes(bits)));
  if (signedQuotient)
    require(arith::OrIOp::create(
                builder, differs(divisor, APInt::getAllOnes(bits)),
                differs(op->getOperand(0), APInt::getSignedMinValue(bits))),
            "signed integer division overflows");
}

/// A stack buffer in a loop would be allocated anew on each trip.
static void hoistStackBuffer(memref::AllocaOp buffer) {
  bool diesWithItsTrip = llvm::all_of(
      buffer->getUsers(),
      llvm::IsaPred<memref::LoadOp, memref::StoreOp, gpu::MemcpyOp>);
  auto function = buffer->getParentOfType<func::FuncOp>();
  if (function && buffer->getNumOperands() == 0 && diesWithItsTrip)
    buffer->moveBefore(&function.front(), function.front().begin());
}

void raddle::guardAgainstSignals(ModuleOp module, RuntimeCalls &runtime) {
  for (auto function : module.getOps<func::FuncOp>()) {
    bool makesCalls = false;
    function.walk([&](Operation *op) {
      makesCalls |= isa<func::CallOp, func::CallIndirectOp>(op);
      if (auto buffer = dyn_cast<memref::AllocaOp>(op))
        hoistStackBuffer(buffer);
      else
        guardDivision(op);
    });
    if (!makesCalls)
      continue;
    auto builder = OpBuilder::atBlockBegin(&function.front());
    Location loc = function.getLoc();
    runtime.call(builder, loc, "raddleRtCheckStack",
                 runtime.addSite(builder, loc));
  }
}
