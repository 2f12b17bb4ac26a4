// Which memory space each buffer lives in, and where each space exists.

#include "Preparation.h"

#include "mlir/Dialect/Bufferization/IR/Bufferization.h"
#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/IR/AttrTypeSubElements.h"
#include "raddle/Core/Analysis/Buffers.h"
#include "raddle/Core/Builder/BufferTypes.h"
#include "raddle/Core/Dialect/Raddle.h"
#include "raddle/Core/Dialect/UserSchedule.h"
#include "raddle/Core/Sparse/Format.h"

using namespace mlir;
using namespace mlir::raddle;

using gpu::AddressSpace;

static gpu::AddressSpaceAttr getSpace(Attribute written, MLIRContext *context) {
  std::optional<AddressSpace> space = readSpace(written);
  return space ? gpu::AddressSpaceAttr::get(context, *space) : nullptr;
}

static LogicalResult reportUnknownSpace(Operation *op, Attribute written) {
  return emitError(op->getLoc())
         << "the memory space " << written << " does not exist on a GPU; use "
         << "#gpu.address_space<global>, <workgroup> or <private>";
}

static Attribute getWrittenSpace(TensorType type, const MemorySpaceFn &policy) {
  auto ranked = dyn_cast<RankedTensorType>(type);
  Attribute written = ranked ? ranked.getEncoding() : nullptr;
  return written || !policy ? written : policy(type).value_or(nullptr);
}

std::optional<Attribute>
raddle::getDefaultMemorySpace(TensorType type, const MemorySpaceFn &policy) {
  if (Attribute space =
          getSpace(getWrittenSpace(type, policy), type.getContext()))
    return space;
  return std::nullopt;
}

/// What one function hands to another lies in global memory.
static LogicalResult checkSignature(func::FuncOp function,
                                    const MemorySpaceFn &policy) {
  auto check = [&](Type type, Location loc) -> LogicalResult {
    Attribute written;
    if (auto buffer = dyn_cast<BaseMemRefType>(type))
      written = buffer.getMemorySpace();
    else if (isa<TensorType>(type) && !isSparse(type))
      written = getWrittenSpace(cast<TensorType>(type), policy);
    std::optional<AddressSpace> space = readSpace(written);
    if (!space)
      return reportUnknownSpace(function, written);
    if (space == AddressSpace::Global)
      return success();
    return emitError(loc) << "a function cannot take or give " << type << " in "
                          << getSpace(written, type.getContext())
                          << " memory, which exists only inside a kernel";
  };
  for (auto [number, type] : llvm::enumerate(function.getArgumentTypes()))
    if (failed(check(type, function.isExternal()
                               ? function.getLoc()
                               : function.getArgument(number).getLoc())))
      return failure();
  return success(llvm::all_of(function.getResultTypes(), [&](Type type) {
    return succeeded(check(type, function.getLoc()));
  }));
}

static LogicalResult assignSpace(bufferization::AllocTensorOp op,
                                 const MemorySpaceFn &policy) {
  if (Attribute written = op.getMemorySpaceAttr()) {
    Attribute space = getSpace(written, op.getContext());
    if (!space)
      return reportUnknownSpace(op, written);
    op.setMemorySpaceAttr(space);
  } else if (!op.getCopy() && !getDefaultMemorySpace(op.getType(), policy)) {
    if (!op.getType().getEncoding())
      return reportUnknownSpace(op, getWrittenSpace(op.getType(), policy));
    return emitError(op.getLoc())
           << "cannot infer a memory space from the encoding of "
           << op.getType();
  }
  return success();
}

/// The stack of the host is out of a kernel's reach.
static void moveOffStack(memref::AllocaOp op) {
  if (!isGlobalBuffer(op.getType()) || isInDeviceCode(op))
    return;
  OpBuilder builder(op);
  op.replaceAllUsesWith(
      memref::AllocOp::create(builder, op.getLoc(), op.getType(),
                              op.getDynamicSizes(), op.getSymbolOperands())
          .getResult());
  op.erase();
}

LogicalResult raddle::reportOutsideKernel(Operation *op, MemRefType type) {
  return emitError(op->getLoc())
         << type.getMemorySpace()
         << " memory exists only inside a kernel, that is, in an "
            "scf.forall with a GPU mapping or a gpu.launch";
}

/// Drops a cast between two names of one space.
static LogicalResult checkCast(memref::MemorySpaceCastOp op) {
  auto type = dyn_cast<MemRefType>(op.getType());
  if (op.getSource().getType() == op.getType()) {
    op.replaceAllUsesWith(op.getSource());
    op.erase();
  } else if (type && isGlobalBuffer(op.getSource().getType()) &&
             !isInDeviceCode(op)) {
    return reportOutsideKernel(op, type);
  }
  return success();
}

LogicalResult raddle::assignMemorySpaces(ModuleOp module,
                                         const MemorySpaceFn &policy) {
  for (auto function : module.getOps<func::FuncOp>()) {
    if (!isKernel(function) && failed(checkSignature(function, policy)))
      return failure();
    // From here on, every buffer's type has a space.
    for (auto [number, type] : llvm::enumerate(function.getArgumentTypes()))
      if (auto buffer = dyn_cast<BaseMemRefType>(type);
          function.isExternal() && buffer && buffer.getMemorySpace())
        function.setArgAttr(number, kOnDeviceAttr,
                            UnitAttr::get(module.getContext()));
  }
  Attribute unknown;
  AttrTypeReplacer replacer;
  replacer.addReplacement([&](BaseMemRefType type) -> Type {
    Attribute space = getSpace(type.getMemorySpace(), type.getContext());
    if (!space) {
      unknown = type.getMemorySpace();
      return type;
    }
    if (auto ranked = dyn_cast<MemRefType>(type))
      return MemRefType(MemRefType::Builder(ranked).setMemorySpace(space));
    return UnrankedMemRefType::get(type.getElementType(), space);
  });

  WalkResult result = module.walk([&](Operation *op) -> WalkResult {
    if (auto allocation = dyn_cast<bufferization::AllocTensorOp>(op))
      return assignSpace(allocation, policy);
    replacer.replaceElementsIn(op, /*replaceAttrs=*/isa<SymbolOpInterface>(op),
                               /*replaceLocs=*/false,
                               /*replaceTypes=*/true);
    if (unknown)
      return reportUnknownSpace(op, unknown);
    if (auto allocation = dyn_cast<memref::AllocaOp>(op))
      moveOffStack(allocation);
    else if (auto cast = dyn_cast<memref::MemorySpaceCastOp>(op))
      return checkCast(cast);
    return success();
  });
  return failure(result.wasInterrupted());
}

static LogicalResult reportGlobalInKernel(Operation *op) {
  return emitError(op->getLoc())
         << "this needs a new " << op->getResult(0).getType()
         << ", but a kernel cannot allocate global memory; use an "
            "alloc_tensor in the workgroup or private space";
}

LogicalResult raddle::verifyWrittenAllocations(ModuleOp module) {
  auto global = gpu::AddressSpaceAttr::get(module.getContext(),
                                           gpu::AddressSpace::Global);
  auto verify = [&](bufferization::AllocTensorOp op) -> WalkResult {
    Attribute written = op.getMemorySpaceAttr();
    if (!written && !op.getCopy())
      written = op.getType().getEncoding();
    if (op->use_empty() || !isInDeviceCode(op) || !written ||
        getSpace(written, op.getContext()) != global)
      return success();
    return reportGlobalInKernel(op);
  };
  return failure(module.walk(verify).wasInterrupted());
}

LogicalResult raddle::verifyAllocations(ModuleOp module) {
  WalkResult result = module.walk([](Operation *op) -> WalkResult {
    if (!isa<memref::AllocOp, memref::AllocaOp, memref::GetGlobalOp>(op))
      return success();
    auto type = cast<MemRefType>(op->getResult(0).getType());
    bool isGlobal = isGlobalBuffer(type);
    if (!isGlobal && !isInDeviceCode(op))
      return reportOutsideKernel(op, type);
    // The temporaries of the user's own loops get their place with the kernel.
    if (isGlobal && isInDeviceCode(op) && !isa<memref::GetGlobalOp>(op) &&
        isKernel(op->getParentOfType<func::FuncOp>()))
      return reportGlobalInKernel(op);
    return success();
  });
  return failure(result.wasInterrupted());
}
