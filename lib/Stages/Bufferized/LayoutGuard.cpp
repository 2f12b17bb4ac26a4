// Where a to_buffer, a call or a return asks for a layout, upstream casts any
// buffer whose static strides do not contradict it: the first columns of a
// matrix pass for a whole one. Where it does copy, it may allocate a type that
// cannot be allocated. So those conversions are made again here.

#include "Preparation.h"

#include "mlir/Dialect/Bufferization/IR/Bufferization.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "raddle/Core/Builder/BufferTypes.h"
#include "raddle/Core/Dialect/Raddle.h"

using namespace mlir;
using namespace mlir::raddle;

using bufferization::ToBufferOp;

template <typename Fn>
static void walkWrittenCode(ModuleOp module, Fn visit) {
  for (auto function : module.getOps<func::FuncOp>())
    if (!isKernel(function))
      function.walk(visit);
}

LayoutGuard::LayoutGuard(ModuleOp module) : module(module) {
  walkWrittenCode(module, [&](Operation *op) {
    if (isa<memref::CastOp>(op))
      promises.insert(op);
    auto view = dyn_cast<ToBufferOp>(op);
    auto type = view ? dyn_cast<MemRefType>(view.getType()) : nullptr;
    if (!type || !type.isStrided())
      return;
    Value buffer = op->getResult(0);
    buffer.setType(forgetLayout(type));
    OpBuilder builder(op->getNextNode());
    requests.push_back(UnrealizedConversionCastOp::create(builder, op->getLoc(),
                                                          type, buffer));
    buffer.replaceAllUsesExcept(requests.back()->getResult(0), requests.back());
  });
}

/// Replaces the one result of `op` with `buffer`, or else with a copy.
static void convert(Operation *op, Value buffer) {
  ImplicitLocOpBuilder b(op->getLoc(), op);
  auto from = cast<MemRefType>(buffer.getType());
  auto to = cast<MemRefType>(op->getResult(0).getType());
  if (from != to && !op->use_empty())
    buffer = alwaysFits(from, to) ? memref::CastOp::create(b, to, buffer)
                                  : copyAs(b, to, buffer);
  op->getResult(0).replaceAllUsesWith(buffer);
  op->erase();
}

void LayoutGuard::fulfil(Operation *request) {
  Value buffer = request->getOperand(0);
  Operation *made = buffer.getDefiningOp();
  if (isa_and_present<ToBufferOp>(made)) {
    // Its tensor was skipped.
    buffer.setType(request->getResult(0).getType());
    return convert(request, buffer);
  }
  // Undoes upstream's cast, or its copy into another space.
  auto allocation = dyn_cast_if_present<memref::AllocOp>(made);
  if (allocation && allocation.getSymbolOperands().empty()) {
    auto copy = cast<memref::CopyOp>(made->getNextNode());
    convert(request, copy.getSource());
    copy.erase();
  } else if (isa_and_present<memref::CastOp>(made) &&
             !promises.contains(made) &&
             isa<MemRefType>(made->getOperand(0).getType())) {
    convert(request, made->getOperand(0));
  } else {
    return convert(request, buffer);
  }
  if (made->use_empty())
    made->erase();
}

void LayoutGuard::finish() {
  walkWrittenCode(module, [&](memref::CastOp op) {
    auto from = dyn_cast<MemRefType>(op.getSource().getType());
    auto to = dyn_cast<MemRefType>(op.getType());
    if (from && to && to.getLayout().isIdentity() && !promises.contains(op) &&
        !alwaysFits(from, to))
      convert(op, op.getSource());
  });
  for (Operation *request : requests)
    fulfil(request);
}
