#include "raddle/Core/Builder/FlatBuffers.h"

#include "mlir/Dialect/Bufferization/IR/Bufferization.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"

using namespace mlir;

Value raddle::flattenBuffer(ImplicitLocOpBuilder &b, Value buffer) {
  int64_t rank = cast<MemRefType>(buffer.getType()).getRank();
  if (rank == 0)
    return memref::ExpandShapeOp::create(b, ArrayRef<int64_t>{1}, buffer,
                                         ArrayRef<ReassociationIndices>());
  ReassociationIndices all = llvm::to_vector<2>(llvm::seq(rank));
  return rank == 1 ? buffer : memref::CollapseShapeOp::create(b, buffer, all);
}

Value raddle::flattenTensor(ImplicitLocOpBuilder &b, Value tensor) {
  auto type = cast<RankedTensorType>(tensor.getType());
  return flattenBuffer(
      b, bufferization::ToBufferOp::create(
             b, MemRefType::get(type.getShape(), type.getElementType()), tensor,
             /*read_only=*/true));
}
