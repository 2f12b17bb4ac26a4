// Brings work on memory into the world of tensors, where fusion can see it.
//
// The phases: globals become memrefs; the source's hints about buffers go; and
// each structured op on memrefs becomes reads, an op on tensors and writes.

#include "Generics.h"
#include "raddle/Input/Passes.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/Dialect/Bufferization/IR/Bufferization.h"
#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/MLProgram/IR/MLProgram.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "raddle/Bufferized/Buffers.h"
#include "llvm/ADT/TypeSwitch.h"

namespace mlir::raddle {
#define GEN_PASS_DEF_BUFFERSTOTENSORS
#include "raddle/Input/Passes.h.inc"
} // namespace mlir::raddle

using namespace mlir;
using namespace mlir::raddle;

using bufferization::ToBufferOp;
using bufferization::ToTensorOp;
using WriteOp = bufferization::MaterializeInDestinationOp;

static void replace(Operation *op, ValueRange values) {
  op->replaceAllUsesWith(values);
  op->erase();
}

static bool isBuffer(Value value) { return isa<MemRefType>(value.getType()); }

static RankedTensorType getTensorType(Value buffer) {
  auto type = cast<ShapedType>(buffer.getType());
  return RankedTensorType::get(type.getShape(), type.getElementType());
}

/// The contents of `buffer`. A subview becomes a slice, which fuses.
static Value read(ImplicitLocOpBuilder &b, Value buffer) {
  RankedTensorType type = getTensorType(buffer);
  if (auto cast = buffer.getDefiningOp<memref::CastOp>();
      cast && isBuffer(cast.getSource()))
    return castTensor(b, read(b, cast.getSource()), type);
  if (auto view = buffer.getDefiningOp<memref::SubViewOp>())
    return tensor::ExtractSliceOp::create(
        b, type, read(b, view.getSource()), view.getMixedOffsets(),
        view.getMixedSizes(), view.getMixedStrides());
  if (auto view = buffer.getDefiningOp<ToBufferOp>();
      view && view.getReadOnly())
    return view.getTensor();
  return ToTensorOp::create(b, type, buffer, /*restrict=*/true);
}

static void write(ImplicitLocOpBuilder &b, Value tensor, Value buffer) {
  WriteOp::create(b, Type(), castTensor(b, tensor, getTensorType(buffer)),
                  buffer, /*restrict=*/false, /*writable=*/true);
}

//===----------------------------------------------------------------------===//
// Globals
//===----------------------------------------------------------------------===//

/// Null for a global that no buffer of fixed size can hold.
static MemRefType getStorageType(ml_program::GlobalOp global) {
  Type type = global.getType();
  if (global.getValue() && !isa<TypedAttr>(*global.getValue()))
    return nullptr;
  if (type.isIntOrIndexOrFloat())
    return MemRefType::get({}, type);
  auto tensor = dyn_cast<RankedTensorType>(type);
  if (!tensor || !tensor.hasStaticShape() ||
      (global.getValue() && !isa<ElementsAttr>(*global.getValue())))
    return nullptr;
  return MemRefType::get(tensor.getShape(), tensor.getElementType());
}

static void rewriteGlobalUse(Operation *use, ml_program::GlobalOp global) {
  ImplicitLocOpBuilder b(use->getLoc(), use);
  if (!global.getIsMutable() && global.getValue())
    return replace(use, Value(arith::ConstantOp::create(
                            b, cast<TypedAttr>(*global.getValue()))));
  Value buffer =
      memref::GetGlobalOp::create(b, getStorageType(global), global.getName());
  bool isTensor = isa<TensorType>(global.getType());
  if (use->getNumResults() == 1)
    return replace(use, isTensor ? read(b, buffer)
                                 : memref::LoadOp::create(b, buffer));
  if (isTensor)
    write(b, use->getOperand(0), buffer);
  else
    memref::StoreOp::create(b, use->getOperand(0), buffer);
  use->erase();
}

static void rewriteGlobals(ModuleOp module) {
  llvm::MapVector<Attribute, ml_program::GlobalOp> globals;
  for (auto global : module.getOps<ml_program::GlobalOp>())
    if (getStorageType(global))
      globals[FlatSymbolRefAttr::get(global)] = global;
  if (globals.empty())
    return;
  module.walk([&](Operation *op) {
    if (isa<ml_program::GlobalLoadOp, ml_program::GlobalLoadConstOp,
            ml_program::GlobalStoreOp>(op))
      if (ml_program::GlobalOp global = globals.lookup(op->getAttr("global")))
        rewriteGlobalUse(op, global);
  });
  for (ml_program::GlobalOp global : llvm::make_second_range(globals)) {
    ImplicitLocOpBuilder b(global.getLoc(), global);
    Attribute value = global.getValue().value_or(b.getUnitAttr());
    if (isa<IntegerAttr, FloatAttr>(value))
      value = DenseElementsAttr::get(
          RankedTensorType::get({}, global.getType()), value);
    memref::GlobalOp::create(b, global.getName(), b.getStringAttr("private"),
                             getStorageType(global), value,
                             /*constant=*/false, /*alignment=*/nullptr);
    global.erase();
  }
}

//===----------------------------------------------------------------------===//
// The bufferization dialect
//===----------------------------------------------------------------------===//

/// A global alloc_tensor says only what the compiler decides anyway.
static void rewriteAllocation(bufferization::AllocTensorOp op) {
  Attribute space = op.getMemorySpaceAttr();
  if (op.getType().getEncoding() ||
      (space && space != gpu::AddressSpaceAttr::get(op.getContext(),
                                                    gpu::AddressSpace::Global)))
    return;
  ImplicitLocOpBuilder b(op.getLoc(), op);
  replace(op, op.getCopy() ? Value(op.getCopy())
                           : tensor::EmptyOp::create(b, op.getType(),
                                                     op.getDynamicSizes()));
}

/// The memory that others can see and that `tensor` stands for, if any.
static Value findVisibleBuffer(ImplicitLocOpBuilder &b, Value tensor) {
  if (auto view = tensor.getDefiningOp<ToTensorOp>())
    return view.getWritable() && isBuffer(view.getBuffer()) ? view.getBuffer()
                                                            : Value();
  auto slice = tensor.getDefiningOp<tensor::ExtractSliceOp>();
  Value whole = slice ? findVisibleBuffer(b, slice.getSource()) : Value();
  if (!whole)
    return nullptr;
  MemRefType type = memref::SubViewOp::inferRankReducedResultType(
      slice.getType().getShape(), cast<MemRefType>(whole.getType()),
      slice.getMixedOffsets(), slice.getMixedSizes(), slice.getMixedStrides());
  return memref::SubViewOp::create(b, type, whole, slice.getMixedOffsets(),
                                   slice.getMixedSizes(),
                                   slice.getMixedStrides());
}

/// A write into a tensor is its source, unless the destination can be seen.
static void rewriteTensorWrite(WriteOp op) {
  if (op->getNumResults() == 0 ||
      !isa<RankedTensorType>(op.getDest().getType()))
    return;
  if (auto argument = dyn_cast<BlockArgument>(op.getDest())) {
    auto function =
        dyn_cast<FunctionOpInterface>(argument.getOwner()->getParentOp());
    if (function &&
        function.getArgAttr(
            argument.getArgNumber(),
            bufferization::BufferizationDialect::kWritableAttrName) ==
            BoolAttr::get(op.getContext(), true))
      return;
  }
  ImplicitLocOpBuilder b(op.getLoc(), op);
  if (Value buffer = findVisibleBuffer(b, op.getDest()))
    write(b, op.getSource(), buffer);
  // The op stays, unused, until its sizes have been checked.
  op.getResult().replaceAllUsesWith(
      castTensor(b, op.getSource(), op.getDest().getType()));
}

static bool isOnlyRead(Value buffer) {
  return llvm::all_of(buffer.getUsers(), [&](Operation *user) {
    if (isa<ViewLikeOpInterface>(user))
      return isOnlyRead(user->getResult(0));
    auto effects = dyn_cast<MemoryEffectOpInterface>(user);
    auto view = dyn_cast<ToTensorOp>(user);
    return isa<memref::DimOp>(user) ||
           (effects && !(view && view.getWritable()) &&
            effects.getEffectOnValue<MemoryEffects::Read>(buffer) &&
            !effects.getEffectOnValue<MemoryEffects::Write>(buffer));
  });
}

static void rewriteHints(Operation *op) {
  if (isa<bufferization::DeallocTensorOp, memref::DeallocOp>(op))
    return op->erase();
  if (isInParallelRegion(op))
    return;
  TypeSwitch<Operation *>(op)
      .Case([](bufferization::AllocTensorOp op) { rewriteAllocation(op); })
      .Case([](WriteOp op) { rewriteTensorWrite(op); })
      .Case([](ToBufferOp op) {
        if (isOnlyRead(op.getResult()))
          op.setReadOnly(true);
      })
      .Case([](ToTensorOp op) {
        ImplicitLocOpBuilder b(op.getLoc(), op);
        if (!op.getWritable() && isBuffer(op.getBuffer()) &&
            op.getType() == getTensorType(op.getBuffer()))
          replace(op, read(b, op.getBuffer()));
      });
}

/// The host needs the new sizes, so it loads them.
static void rewriteReshape(memref::ReshapeOp op) {
  auto type = dyn_cast<MemRefType>(op.getType());
  if (!type)
    return;
  ImplicitLocOpBuilder b(op.getLoc(), op);
  SmallVector<OpFoldResult> sizes(type.getRank()), strides(type.getRank());
  Value stride = arith::ConstantIndexOp::create(b, 1);
  for (int64_t dim = type.getRank(); dim-- > 0;) {
    Value size = arith::ConstantIndexOp::create(
        b, type.isDynamicDim(dim) ? dim : type.getDimSize(dim));
    if (type.isDynamicDim(dim))
      size = getValueOrCreateCastToIndexLike(
          b, b.getLoc(), b.getIndexType(),
          memref::LoadOp::create(b, op.getShape(), size));
    sizes[dim] = getAsOpFoldResult(size);
    strides[dim] = getAsOpFoldResult(stride);
    stride = b.createOrFold<arith::MulIOp>(stride, size);
  }
  replace(op, Value(memref::ReinterpretCastOp::create(
                  b, type, op.getSource(), b.getIndexAttr(0), sizes, strides)));
}

/// Spells ops that allocate and copy as those two steps.
static void rewriteCopies(Operation *op) {
  if (!isa<bufferization::CloneOp, memref::ReallocOp>(op) ||
      !isBuffer(op->getOperand(0)))
    return;
  ImplicitLocOpBuilder b(op->getLoc(), op);
  Value from = op->getOperand(0);
  Type type = op->getResult(0).getType();
  if (isa<bufferization::CloneOp>(op)) {
    Value copy = allocateLike(b, b.getLoc(), from);
    memref::CopyOp::create(b, from, copy);
    return replace(op, b.createOrFold<memref::CastOp>(type, copy));
  }
  Value to = memref::AllocOp::create(b, cast<MemRefType>(type),
                                     op->getOperands().drop_front());
  OpFoldResult kept = Value(arith::MinSIOp::create(
      b, memref::DimOp::create(b, from, 0), memref::DimOp::create(b, to, 0)));
  auto getPrefix = [&](Value buffer) -> Value {
    return memref::SubViewOp::create(b, buffer, OpFoldResult(b.getIndexAttr(0)),
                                     kept, OpFoldResult(b.getIndexAttr(1)));
  };
  Value source = getPrefix(from);
  memref::CopyOp::create(b, source, getPrefix(to));
  replace(op, to);
}

//===----------------------------------------------------------------------===//
// Structured ops
//===----------------------------------------------------------------------===//

/// Makes the body of `op` load from tensors. Fails if it does more to memory.
static LogicalResult rewriteLoads(ImplicitLocOpBuilder &b, Operation *op) {
  SmallVector<memref::LoadOp> loads;
  WalkResult result = op->walk([&](Operation *nested) {
    if (nested == op || isa<memref::DimOp>(nested) ||
        llvm::none_of(nested->getOperands(), isBuffer))
      return WalkResult::advance();
    auto load = dyn_cast<memref::LoadOp>(nested);
    if (!load ||
        op->isAncestor(load.getMemRef().getParentRegion()->getParentOp()))
      return WalkResult::interrupt();
    loads.push_back(load);
    return WalkResult::advance();
  });
  if (result.wasInterrupted())
    return failure();
  for (memref::LoadOp load : loads) {
    Value tensor = read(b, load.getMemRef());
    ImplicitLocOpBuilder inner(load.getLoc(), load);
    replace(load,
            Value(tensor::ExtractOp::create(inner, tensor, load.getIndices())));
  }
  return success();
}

static bool needsContents(DestinationStyleOpInterface op, OpOperand &operand) {
  if (!op.isDpsInit(&operand))
    return true;
  auto structured = dyn_cast<linalg::LinalgOp>(op.getOperation());
  return structured && (structured.payloadUsesValueFromOperand(&operand) ||
                        !overwrites(structured, operand));
}

static void rewriteStructured(DestinationStyleOpInterface op) {
  if (!isa<linalg::LinalgOp, linalg::SoftmaxOp>(*op) || isInParallelRegion(op))
    return;
  ImplicitLocOpBuilder b(op.getLoc(), op);
  if (failed(rewriteLoads(b, op)) || llvm::none_of(op->getOperands(), isBuffer))
    return;

  SmallVector<Value> operands = op->getOperands();
  SmallVector<Type> resultTypes;
  for (auto [operand, tensor] : llvm::zip(op->getOpOperands(), operands)) {
    if (isBuffer(tensor) && needsContents(op, operand))
      tensor = read(b, tensor);
    else if (isBuffer(tensor))
      tensor = tensor::EmptyOp::create(
          b, memref::getMixedSizes(b, b.getLoc(), tensor),
          getElementTypeOrSelf(tensor));
    if (op.isDpsInit(&operand))
      resultTypes.push_back(tensor.getType());
  }
  OperationState state(op.getLoc(), op->getName(), operands, resultTypes,
                       op->getAttrs());
  for (Region &region : op->getRegions())
    state.addRegion()->takeBody(region);
  Operation *onTensors = b.create(state);
  for (auto [init, result] :
       llvm::zip(op.getDpsInitsMutable(), onTensors->getResults())) {
    if (isBuffer(init.get()))
      write(b, result, init.get());
    else
      op.getTiedOpResult(&init).replaceAllUsesWith(result);
  }
  op->erase();
}

namespace {
struct BuffersToTensors : raddle::impl::BuffersToTensorsBase<BuffersToTensors> {
  void runOnOperation() override {
    ModuleOp module = getOperation();
    rewriteGlobals(module);
    module.walk(rewriteReshape);
    module.walk(rewriteCopies);
    module.walk(rewriteHints);
    module.walk(rewriteStructured);
  }
};
} // namespace
