#include "raddle/Core/Builder/DroppedDims.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"

using namespace mlir;

static bool isClear(memref::SubViewOp op) {
  ArrayRef<int64_t> sizes = op.getStaticSizes();
  ArrayRef<int64_t> shape = op.getType().getShape();
  if (sizes.size() == shape.size() || !llvm::is_contained(shape, 1))
    return true;
  if (!op.hasUnitStride())
    return false;
  llvm::SmallBitVector dropped = op.getDroppedDims();
  SmallVector<int64_t> kept;
  for (auto [dim, size] : llvm::enumerate(sizes))
    if (!dropped[dim])
      kept.push_back(size);
  return kept == shape;
}

static void clarify(memref::SubViewOp op) {
  if (isClear(op))
    return;
  MemRefType type = op.getType();
  SmallVector<OpFoldResult> sizes = op.getMixedSizes();
  SmallVector<int64_t> all =
      memref::SubViewOp::inferResultType(
          op.getSourceType(), op.getMixedOffsets(), sizes, op.getMixedStrides())
          .getStridesAndOffset()
          .first;
  auto [strides, offset] = type.getStridesAndOffset();

  ImplicitLocOpBuilder b(op.getLoc(), op);
  Value one = arith::ConstantIndexOp::create(b, 1);
  SmallVector<int64_t> shape;
  for (auto [dim, size] : llvm::enumerate(op.getStaticSizes())) {
    size_t next = shape.size();
    if (next == strides.size() || size != type.getDimSize(next) ||
        all[dim] != strides[next])
      continue;
    shape.push_back(size == 1 ? ShapedType::kDynamic : size);
    if (size == 1)
      sizes[dim] = one;
  }
  if (shape.size() != strides.size())
    return;
  auto loose = MemRefType::get(shape, type.getElementType(),
                               b.getAttr<StridedLayoutAttr>(offset, strides),
                               type.getMemorySpace());
  Value view =
      memref::SubViewOp::create(b, loose, op.getSource(), op.getMixedOffsets(),
                                sizes, op.getMixedStrides());
  op.replaceAllUsesWith(memref::CastOp::create(b, type, view).getResult());
  op.erase();
}

void raddle::clarifyDroppedDims(Operation *root) { root->walk(clarify); }
