// Promotion and hoisting leave a kernel's workgroup and private buffers in
// front of it, where no such memory exists.

#include "GpuOps.h"

#include "raddle/Core/Analysis/Buffers.h"
#include "raddle/Core/Builder/BufferTypes.h"
#include "raddle/Core/Builder/KernelScopes.h"
#include "raddle/Core/Dialect/Raddle.h"

using namespace mlir;
using namespace mlir::raddle;

/// The type of the buffer that the op makes or names, if any.
static MemRefType getBufferType(Operation *op) {
  if (isa<memref::AllocOp, memref::AllocaOp, memref::GetGlobalOp>(op))
    return cast<MemRefType>(op->getResult(0).getType());
  auto allocation = dyn_cast<bufferization::AllocTensorOp>(op);
  if (!isa<tensor::EmptyOp>(op) && !(allocation && !allocation.getCopy()))
    return nullptr;
  auto type = cast<RankedTensorType>(op->getResult(0).getType());
  std::optional<gpu::AddressSpace> space =
      readSpace(allocation && allocation.getMemorySpaceAttr()
                    ? allocation.getMemorySpaceAttr()
                    : type.getEncoding());
  return space ? MemRefType::get(
                     {}, Builder(op).getI8Type(), MemRefLayoutAttrInterface(),
                     gpu::AddressSpaceAttr::get(op->getContext(), *space))
               : nullptr;
}

/// Adds the kernels that use the op's results. Null stands for the host.
static void findKernels(Operation *op, DenseSet<Operation *> &kernels) {
  for (Operation *user : op->getUsers()) {
    if (!isInDeviceCode(user) &&
        isa<ViewLikeOpInterface, memref::TransposeOp>(user)) {
      findKernels(user, kernels);
      continue;
    }
    Operation *kernel = nullptr;
    for (Operation *outer = user; isInDeviceCode(outer);)
      kernel = outer = outer->getParentOp();
    kernels.insert(kernel);
  }
}

/// Upstream's tests name the dynamic shared memory by a global of no size.
static void useDynamicMemory(memref::GetGlobalOp name) {
  auto launch = name->getParentOfType<gpu::LaunchOp>();
  MemRefType type = name.getType();
  if (!launch || type.getRank() != 1 || type.getDimSize(0) != 0 ||
      isPrivate(type) ||
      !llvm::all_of(name->getUsers(), llvm::IsaPred<memref::ReinterpretCastOp>))
    return;
  ImplicitLocOpBuilder b(name.getLoc(), name);
  Attribute space =
      b.getAttr<gpu::AddressSpaceAttr>(gpu::AddressSpace::Workgroup);
  auto getList = [&](Type element) {
    return MemRefType::get(ShapedType::kDynamic, element,
                           MemRefLayoutAttrInterface(), space);
  };
  Value bytes = gpu::DynamicSharedMemoryOp::create(b, getList(b.getI8Type()));
  Value count = memref::DimOp::create(b, bytes, 0);
  count =
      arith::DivUIOp::create(b, count,
                             arith::ConstantIndexOp::create(
                                 b, getStorageBytes(type.getElementType())));
  MemRefType list = getList(type.getElementType());
  Value all = memref::ViewOp::create(
      b, list, bytes, arith::ConstantIndexOp::create(b, 0), count);
  IRRewriter(b).replaceOp(
      name, b.createOrFold<memref::MemorySpaceCastOp>(
                MemRefType(MemRefType::Builder(list).setMemorySpace(
                    type.getMemorySpace())),
                all));
}

void raddle::sinkKernelBuffers(ModuleOp module) {
  auto isOwn = [](MemRefType type) {
    return type && readSpace(type.getMemorySpace())
                           .value_or(gpu::AddressSpace::Global) !=
                       gpu::AddressSpace::Global;
  };
  SmallVector<Operation *> buffers;
  module.walk([&](Operation *op) {
    if (isOwn(getBufferType(op)) && !isInDeviceCode(op))
      buffers.push_back(op);
  });
  for (Operation *op : buffers) {
    // Nothing in such memory lasts from one kernel to the next.
    DenseSet<Operation *> kernels;
    findKernels(op, kernels);
    if (!kernels.contains(nullptr) &&
        (kernels.size() <= 1 || isa<memref::GetGlobalOp, tensor::EmptyOp>(op)))
      sinkIntoScopes(op, getBufferType(op));
  }
  module.walk([&](memref::GetGlobalOp name) {
    if (isOwn(name.getType()))
      useDynamicMemory(name);
  });
}
