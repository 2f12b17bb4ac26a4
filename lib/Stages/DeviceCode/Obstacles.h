// What a kernel can hold.

#ifndef RADDLE_LIB_STAGES_DEVICECODE_OBSTACLES_H
#define RADDLE_LIB_STAGES_DEVICECODE_OBSTACLES_H

#include "mlir/Dialect/MemRef/IR/MemRef.h"

namespace mlir::raddle {

inline bool isBuffer(Value value) {
  return isa<BaseMemRefType>(value.getType());
}

inline bool contains(Operation *root, function_ref<bool(Operation *)> test) {
  return root
      ->walk([&](Operation *op) { return WalkResult(failure(test(op))); })
      .wasInterrupted();
}

inline bool isAtomic(Operation *op) {
  return isa<memref::AtomicRMWOp, memref::GenericAtomicRMWOp>(op);
}

/// Whether the host can run the loop, and launch kernels in each trip.
bool canIgnoreMapping(Operation *loop);

/// The launch asks for the workgroup memory of a buffer that has no bound.
void hoistSizes(Operation *kernel);

/// The first op that keeps `root` out of a kernel, if any does.
Operation *findObstacle(Operation *root);

LogicalResult reportObstacle(Operation *obstacle, StringRef place);

} // namespace mlir::raddle

#endif // RADDLE_LIB_STAGES_DEVICECODE_OBSTACLES_H
