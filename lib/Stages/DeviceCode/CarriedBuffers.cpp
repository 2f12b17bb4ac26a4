// A kernel has one buffer for each allocation, however often that runs. If
// loops carry n buffers that may be an allocation's, one of n + 1 is free.

#include "DeviceCode.h"

#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "raddle/Core/Analysis/ValueFlow.h"

using namespace mlir;
using namespace mlir::raddle;

/// In the generic space, since a carried buffer may be of any.
static Value getAddress(ImplicitLocOpBuilder &b, Value buffer) {
  MemRefType type = MemRefType::Builder(cast<MemRefType>(buffer.getType()))
                        .setMemorySpace({});
  return memref::ExtractAlignedPointerAsIndexOp::create(
      b, memref::MemorySpaceCastOp::create(b, type, buffer));
}

static void rotate(Operation *allocation, Operation *kernel) {
  SmallVector<Value> carried;
  for (Operation *op = allocation; op != kernel; op = op->getParentOp())
    for (Value argument : op->getBlock()->getArguments())
      if (isa<MemRefType>(argument.getType()) && !argument.use_empty() &&
          mayComeFrom(argument,
                      [&](Operation *source) { return source == allocation; }))
        carried.push_back(argument);
  if (carried.empty())
    return;
  ImplicitLocOpBuilder b(allocation->getLoc(), allocation);
  Value chosen = b.clone(*allocation)->getResult(0);
  for (size_t spares = carried.size(); spares > 0; --spares) {
    Value address = getAddress(b, chosen);
    Value isTaken = arith::ConstantIntOp::create(b, 0, 1);
    for (Value buffer : carried)
      isTaken = b.createOrFold<arith::OrIOp>(
          arith::CmpIOp::create(b, arith::CmpIPredicate::eq,
                                getAddress(b, buffer), address),
          isTaken);
    chosen = arith::SelectOp::create(
        b, isTaken, b.clone(*allocation)->getResult(0), chosen);
  }
  IRRewriter(b).replaceOp(allocation, chosen);
}

void raddle::rotateCarriedBuffers(Operation *kernel) {
  kernel->walk([&](Operation *op) {
    if (isa<memref::AllocOp, memref::AllocaOp>(op))
      rotate(op, kernel);
  });
}
