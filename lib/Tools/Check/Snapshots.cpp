// Upstream lets a tensor and a buffer share memory wherever one is made of the
// other, and loses writes to a destination. Here every crossing is a copy.

#include "Snapshots.h"

#include "mlir/Dialect/Bufferization/IR/Bufferization.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "raddle/Core/Builder/BufferTypes.h"
#include "raddle/Stages/Input/Passes.h"

using namespace mlir;
using namespace mlir::raddle;
using bufferization::MaterializeInDestinationOp;
using bufferization::ToBufferOp;
using bufferization::ToTensorOp;

static void copyBuffer(ToTensorOp op) {
  auto type = dyn_cast<MemRefType>(op.getBuffer().getType());
  if (!type)
    return;
  ImplicitLocOpBuilder b(op.getLoc(), op);
  Value copy = memref::AllocOp::create(
      b, memref::getMixedSizes(b, op.getLoc(), op.getBuffer()),
      type.getElementType());
  copy = b.createOrFold<memref::CastOp>(
      MemRefType::get(type.getShape(), type.getElementType()), copy);
  memref::CopyOp::create(b, op.getBuffer(), copy);
  op.getBufferMutable().assign(copy);
  op.setRestrict(true);
}

static void copyTensor(ToBufferOp op) {
  auto type = dyn_cast<MemRefType>(op.getType());
  if (!op.getReadOnly() || !type || !type.isStrided())
    return;
  ImplicitLocOpBuilder b(op.getLoc(), op);
  Value copy = allocateAs(b, type, op.getTensor());
  MaterializeInDestinationOp::create(b, Type(), op.getTensor(), copy,
                                     /*restrict=*/false, /*writable=*/true);
  op.replaceAllUsesWith(copy);
  op.erase();
}

/// Its write has an op of its own by now.
static void forwardSource(MaterializeInDestinationOp op) {
  if (!op.getResult())
    return;
  op.getResult().replaceAllUsesWith(OpBuilder(op).createOrFold<tensor::CastOp>(
      op.getLoc(), op.getResult().getType(), op.getSource()));
  op.erase();
}

LogicalResult raddle::takeSnapshots(ModuleOp module) {
  auto find = [](Operation *op) {
    return WalkResult(
        failure(isa<ToTensorOp, ToBufferOp, MaterializeInDestinationOp>(op)));
  };
  if (!module.walk(find).wasInterrupted())
    return success();
  // These say which memory a destination stands for, as docs/input.md has it.
  PassManager pm(module.getContext());
  pm.addPass(createStructureControlFlow());
  pm.addPass(createInlineCalls());
  pm.addPass(createBuffersToTensors());
  if (failed(pm.run(module)))
    return failure();
  module.walk(forwardSource);
  module.walk(copyBuffer);
  module.walk(copyTensor);
  return success();
}
