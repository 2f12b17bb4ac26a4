// The memrefs of one thread's code, as pointers and strides.

#ifndef RADDLE_LIB_STAGES_DISTRIBUTED_VIEWS_H
#define RADDLE_LIB_STAGES_DISTRIBUTED_VIEWS_H

#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "raddle/Core/Chips/Chip.h"

namespace mlir::raddle {

/// Offset and strides count elements.
struct View {
  Value pointer, offset;
  SmallVector<Value> sizes, strides;
  bool isPrivate = false;
  /// Whether `pointer` is known to suit the widest access.
  bool isAligned = false;

  /// All that is known of it at run time, the pointer first.
  SmallVector<Value *> getFields() {
    SmallVector<Value *> fields = {&pointer, &offset};
    llvm::append_range(fields, llvm::make_pointer_range(sizes));
    llvm::append_range(fields, llvm::make_pointer_range(strides));
    return fields;
  }
};

/// A complex number is two parts, and anything else one.
Type getPartType(Type type);

class Views {
public:
  explicit Views(gpu::LaunchOp launch)
      : launch(launch), b(launch.getLoc(), launch), host(b) {}

protected:
  Value toValue(OpFoldResult index) {
    return getValueOrCreateConstantIndexOp(b, b.getLoc(), index);
  }
  SmallVector<Value> toValues(ArrayRef<OpFoldResult> indices) {
    return getValueOrCreateConstantIndexOp(b, b.getLoc(), indices);
  }
  Value multiply(Value lhs, Value rhs) {
    return b.createOrFold<arith::MulIOp>(lhs, rhs);
  }
  View getView(Value buffer);
  View getGenericView(Value buffer);
  std::optional<View> makeView(Operation *op);

  Value locate(const View &view, ValueRange indices);
  Value getPointer(Value buffer, ValueRange indices, int64_t part);
  Value getField(Value cell, size_t number);

  /// Asks the launch for what the views have taken.
  LogicalResult reserveSharedMemory(const Chip &chip);

  gpu::LaunchOp launch;
  ImplicitLocOpBuilder b, host;
  DenseMap<Value, View> views;

private:
  View viewWhole(Value pointer, MemRefType type);
  View allocate(MemRefType type, bool isShared, int64_t wanted);
  View viewDynamicMemory(MemRefType type);
  std::optional<View> growShared(MemRefType type, ValueRange sizes);
  View growStack(Block *scope, MemRefType type, ValueRange sizes);
  View viewRows(Value pointer, MemRefType type, ValueRange sizes);
  View takeSlice(memref::SubViewOp op);
  View collapse(memref::CollapseShapeOp op);
  View expand(memref::ExpandShapeOp op);
  View select(arith::SelectOp op);

  int64_t sharedBytes = 0, staticBytes = 0;
  /// All dynamic shared memory but `sharedBytes`, once a buffer has added to
  /// it.
  Value grownBytes;
  /// Where the user's dynamic shared memory starts, behind the allocations.
  SmallVector<arith::ConstantIntOp> dynamicStarts;
};

} // namespace mlir::raddle

#endif // RADDLE_LIB_STAGES_DISTRIBUTED_VIEWS_H
