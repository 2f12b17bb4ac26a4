// Scalar code keeps its ops. Only its memrefs become pointers and strides.

#include "Distributor.h"

#include "Thread.h"
#include "Words.h"
#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/Dialect/Complex/IR/Complex.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "raddle/Dialect/Raddle.h"

using namespace mlir;
using namespace mlir::raddle;

namespace {
/// Offset and strides count elements.
struct View {
  Value pointer, offset;
  SmallVector<Value> strides;
};

class ScalarAccessLowering {
public:
  explicit ScalarAccessLowering(gpu::LaunchOp launch)
      : launch(launch), b(launch.getLoc(), launch), host(b) {}
  LogicalResult run();

private:
  bool isOnHost(Value value) {
    return !launch.getBody().isAncestor(value.getParentRegion());
  }
  const View &getView(Value buffer);
  Value getPointer(Value buffer, ValueRange indices, int64_t part);
  Value load(memref::LoadOp op);
  void store(memref::StoreOp op);

  gpu::LaunchOp launch;
  ImplicitLocOpBuilder b, host;
  DenseMap<Value, View> views;
};
} // namespace

/// A complex number is two parts, and anything else one.
static Type getPartType(Type type) {
  auto complex = dyn_cast<ComplexType>(type);
  return complex ? complex.getElementType() : type;
}

const View &ScalarAccessLowering::getView(Value buffer) {
  auto [entry, isNew] = views.try_emplace(buffer);
  View &view = entry->second;
  if (!isNew)
    return view;
  auto type = cast<MemRefType>(buffer.getType());
  auto [strides, offset] = type.getStridesAndOffset();
  memref::ExtractStridedMetadataOp metadata;
  if (isOnHost(buffer)) {
    view.pointer = getDevicePointer(host, buffer);
    metadata = memref::ExtractStridedMetadataOp::create(host, buffer);
  } else {
    ImplicitLocOpBuilder entryBuilder(buffer.getLoc(),
                                      &launch.getBody().front().front());
    int64_t bytes = getStorageBytes(type.getElementType());
    view.pointer = LLVM::AllocaOp::create(
        entryBuilder, LLVM::LLVMPointerType::get(b.getContext()), b.getI8Type(),
        arith::ConstantIntOp::create(entryBuilder,
                                     type.getNumElements() * bytes, 32),
        bytes);
  }
  auto orConstant = [&](int64_t known, auto getDynamic) -> Value {
    return ShapedType::isDynamic(known)
               ? Value(getDynamic())
               : arith::ConstantIndexOp::create(host, known);
  };
  view.offset = orConstant(offset, [&] { return metadata.getOffset(); });
  for (auto [dim, stride] : llvm::enumerate(strides))
    view.strides.push_back(orConstant(
        stride, [&, dim = dim] { return metadata.getStrides()[dim]; }));
  return view;
}

Value ScalarAccessLowering::getPointer(Value buffer, ValueRange indices,
                                       int64_t part) {
  const View &view = getView(buffer);
  Value position = view.offset;
  for (auto [index, stride] : llvm::zip_equal(indices, view.strides))
    position = b.createOrFold<arith::AddIOp>(
        b.createOrFold<arith::MulIOp>(index, stride), position);
  Type type = getElementTypeOrSelf(buffer);
  int64_t parts = isa<ComplexType>(type) ? 2 : 1;
  Value inElements = arith::IndexCastOp::create(b, b.getI64Type(), position);
  return LLVM::GEPOp::create(
      b, view.pointer.getType(),
      LLVM::LLVMArrayType::get(getStorageType(getPartType(type)), parts),
      view.pointer,
      ArrayRef<LLVM::GEPArg>{inElements, static_cast<int32_t>(part)});
}

Value ScalarAccessLowering::load(memref::LoadOp op) {
  Type type = getPartType(op.getType());
  auto loadPart = [&](int64_t part) {
    Value pointer = getPointer(op.getMemRef(), op.getIndices(), part);
    return fromStorage(
        b, LLVM::LoadOp::create(b, getStorageType(type), pointer), type);
  };
  Value first = loadPart(0);
  return type == op.getType()
             ? first
             : complex::CreateOp::create(b, op.getType(), first, loadPart(1));
}

void ScalarAccessLowering::store(memref::StoreOp op) {
  SmallVector<Value> parts = {op.getValue()};
  if (isa<ComplexType>(op.getValue().getType()))
    parts = {complex::ReOp::create(b, op.getValue()),
             complex::ImOp::create(b, op.getValue())};
  for (auto [number, part] : llvm::enumerate(parts)) {
    Value stored = toStorage(b, part);
    LLVM::StoreOp::create(b, stored,
                          getPointer(op.getMemRef(), op.getIndices(), number));
  }
}

LogicalResult ScalarAccessLowering::run() {
  SmallVector<Operation *> allocations;
  WalkResult walk = launch.getBody().walk([&](Operation *op) -> WalkResult {
    b.setInsertionPoint(op);
    b.setLoc(op->getLoc());
    if (auto read = dyn_cast<memref::LoadOp>(op)) {
      read.replaceAllUsesWith(load(read));
    } else if (auto write = dyn_cast<memref::StoreOp>(op)) {
      store(write);
    } else if (auto dim = dyn_cast<memref::DimOp>(op);
               dim && dim.getConstantIndex() && isOnHost(dim.getSource())) {
      dim.replaceAllUsesWith(Value(memref::DimOp::create(
          host, dim.getSource(), *dim.getConstantIndex())));
    } else {
      if (isa<memref::AllocaOp, memref::AllocOp>(op) &&
          op->getNumOperands() == 0)
        allocations.push_back(op);
      else if (llvm::any_of(op->getOperandTypes(),
                            llvm::IsaPred<BaseMemRefType>) ||
               llvm::any_of(op->getResultTypes(),
                            llvm::IsaPred<BaseMemRefType>))
        return op->emitOpError("cannot run inside a kernel");
      return WalkResult::advance();
    }
    op->erase();
    return WalkResult::advance();
  });
  if (walk.wasInterrupted())
    return failure();
  for (Operation *allocation : allocations)
    allocation->erase();
  return success();
}

LogicalResult raddle::lowerScalarAccesses(gpu::LaunchOp launch) {
  return ScalarAccessLowering(launch).run();
}
