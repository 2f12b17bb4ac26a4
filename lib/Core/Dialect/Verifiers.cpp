#include "Verifiers.h"

#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/SCF/IR/SCF.h"

using namespace mlir;
using namespace mlir::raddle;

bool raddle::isInWorkgroupMemory(Value buffer) {
  Attribute space;
  if (auto tensor = dyn_cast<RankedTensorType>(buffer.getType()))
    space = tensor.getEncoding();
  else if (auto memref = dyn_cast<MemRefType>(buffer.getType()))
    space = memref.getMemorySpace();
  return gpu::GPUDialect::isWorkgroupMemoryAddressSpace(space);
}

LogicalResult raddle::verifySharedTile(Operation *op, Value buffer,
                                       ArrayRef<int64_t> shape, Type element) {
  if (!isInWorkgroupMemory(buffer))
    return op->emitOpError("needs a tile in workgroup memory");
  if (getShape(buffer) != shape || getElementTypeOrSelf(buffer) != element)
    return op->emitOpError("needs a shared tile of the shape and elements of ")
           << VectorType::get(shape, element);
  return success();
}

LogicalResult raddle::verifyUpdate(Operation *op, Value dest, Value result) {
  Type expected = isa<TensorType>(dest.getType()) ? dest.getType() : Type();
  if ((result ? result.getType() : Type()) != expected)
    return op->emitOpError("gives its destination if that is a tensor, and "
                           "else nothing");
  return success();
}

LogicalResult raddle::verifyOutsideKernels(Operation *op) {
  for (Operation *outer = op; outer; outer = outer->getParentOp())
    if (isa<gpu::LaunchOp, gpu::GPUModuleOp>(outer) ||
        (isa<scf::ForallOp>(outer) && getSchedule(outer)))
      return op->emitOpError("runs on the host, not in a kernel");
  return success();
}
