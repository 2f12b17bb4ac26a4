#include "Verifiers.h"

#include "mlir/Dialect/GPU/IR/GPUDialect.h"

using namespace mlir;
using namespace mlir::raddle;

static LogicalResult verifyWidth(Operation *op, int64_t bytes, int64_t least) {
  if (bytes >= least && bytes <= kMaxAccessBytes && llvm::isPowerOf2_64(bytes))
    return success();
  return op->emitOpError() << "has no instruction for " << bytes << " bytes";
}

static int64_t countBytes(Value words) {
  auto vector = dyn_cast<VectorType>(words.getType());
  return (vector ? vector.getNumElements() : 1) *
         getStorageBytes(getElementTypeOrSelf(words));
}

LogicalResult LoadOp::verify() {
  return verifyWidth(*this, countBytes(getResult()), 1);
}

LogicalResult StoreOp::verify() {
  return verifyWidth(*this, countBytes(getValue()), 1);
}

LogicalResult CopyAsyncOp::verify() {
  return verifyWidth(*this, getBytesAttr().getInt(), 4);
}

LogicalResult SharedBaseOp::verify() {
  if (!(*this)->getParentOfType<gpu::LaunchOp>() &&
      !(*this)->getParentOfType<gpu::GPUModuleOp>())
    return emitOpError("exists only in a kernel");
  return success();
}

LogicalResult FailureRecordOp::verify() {
  if (getMessages().size() != getPlaces().size())
    return emitOpError("needs a place for each message");
  return verifyOutsideKernels(*this);
}
