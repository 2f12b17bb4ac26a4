// Brings work on memory into the world of tensors, where fusion can see it.
//
// The phases: globals become memrefs; all memory that has an identity becomes a
// memref too; the hints on the remaining tensors go; and each structured op on
// memrefs becomes reads, an op on tensors and writes.

#include "BufferIdentity.h"
#include "Generics.h"
#include "raddle/Stages/Input/Passes.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/Dialect/Bufferization/IR/Bufferization.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "mlir/Dialect/MLProgram/IR/MLProgram.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "raddle/Core/Analysis/Buffers.h"
#include "raddle/Core/Analysis/ValueFlow.h"
#include "raddle/Core/Builder/BufferTypes.h"
#include "raddle/Core/Builder/Loops.h"

namespace mlir::raddle {
#define GEN_PASS_DEF_BUFFERSTOTENSORS
#include "raddle/Stages/Input/Passes.h.inc"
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

Value raddle::readBuffer(ImplicitLocOpBuilder &b, Value buffer) {
  RankedTensorType type = getTensorType(buffer);
  if (auto cast = buffer.getDefiningOp<memref::CastOp>();
      cast && isBuffer(cast.getSource()))
    return castTensor(b, readBuffer(b, cast.getSource()), type);
  if (auto view = buffer.getDefiningOp<memref::SubViewOp>())
    return tensor::ExtractSliceOp::create(
        b, type, readBuffer(b, view.getSource()), view.getMixedOffsets(),
        view.getMixedSizes(), view.getMixedStrides());
  if (auto view = buffer.getDefiningOp<ToBufferOp>();
      view && view.getReadOnly() && view.getTensor().getType() == type)
    return view.getTensor();
  return ToTensorOp::create(b, type, buffer, /*restrict=*/true);
}

void raddle::writeBuffer(ImplicitLocOpBuilder &b, Value tensor, Value buffer) {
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
    return replace(use, isTensor ? readBuffer(b, buffer)
                                 : memref::LoadOp::create(b, buffer));
  if (isTensor)
    writeBuffer(b, use->getOperand(0), buffer);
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

/// Puts `contents` in the place of `copy`, which the source keeps apart.
static void forwardCopy(ImplicitLocOpBuilder &b, Value copy, Value contents,
                        const InPlaceUpdates &updates) {
  contents = castTensor(b, contents, copy.getType());
  if (updates.needsOwnMemory(copy))
    contents = bufferization::AllocTensorOp::create(
        b, cast<RankedTensorType>(copy.getType()), ValueRange(), contents);
  copy.replaceAllUsesWith(contents);
}

/// A global alloc_tensor says only what the compiler decides anyway.
static void rewriteAllocation(bufferization::AllocTensorOp op,
                              const InPlaceUpdates &updates) {
  if (readSpace(op.getType().getEncoding()) != gpu::AddressSpace::Global ||
      readSpace(op.getMemorySpaceAttr()) != gpu::AddressSpace::Global ||
      (op.getCopy() && updates.needsOwnMemory(op)))
    return;
  ImplicitLocOpBuilder b(op.getLoc(), op);
  replace(op, op.getCopy() ? Value(op.getCopy())
                           : tensor::EmptyOp::create(b, op.getType(),
                                                     op.getDynamicSizes()));
}

/// What is left of a write into a tensor is its value. A kernel may want that
/// in the destination's space, but unlike this op, an insert is never refused.
static void rewriteTensorWrite(WriteOp op, const InPlaceUpdates &updates) {
  auto type = dyn_cast<RankedTensorType>(op.getDest().getType());
  if (!type)
    return;
  ImplicitLocOpBuilder b(op.getLoc(), op);
  // The op stays, unused, until its sizes have been checked.
  if (!isInParallelRegion(op))
    return forwardCopy(b, op.getResult(), op.getSource(), updates);
  auto source = cast<TensorType>(op.getSource().getType());
  auto zeros = SmallVector<OpFoldResult>(type.getRank(), b.getIndexAttr(0));
  auto ones = SmallVector<OpFoldResult>(type.getRank(), b.getIndexAttr(1));
  SmallVector<OpFoldResult> sizes =
      tensor::getMixedSizes(b, b.getLoc(), op.getDest());
  for (auto [dim, size] : llvm::enumerate(sizes))
    if (type.isDynamicDim(dim))
      size = getValueOrCreateConstantIndexOp(b, b.getLoc(), size);
  replace(op,
          Value(tensor::InsertSliceOp::create(
              b, castTensor(b, op.getSource(), source.clone(type.getShape())),
              op.getDest(), zeros, sizes, ones)));
}

static void rewriteRead(ToTensorOp op, const InPlaceUpdates &updates) {
  if (op.getWritable() || !isBuffer(op.getBuffer()) ||
      op.getType() != getTensorType(op.getBuffer()) ||
      updates.needsOwnMemory(op.getResult()))
    return;
  ImplicitLocOpBuilder b(op.getLoc(), op);
  replace(op, readBuffer(b, op.getBuffer()));
}

static void rewriteHints(ModuleOp module) {
  InPlaceUpdates updates(module);
  module.walk([&](Operation *op) {
    // Only the source's own updates may land in a buffer.
    if (auto view = dyn_cast<ToTensorOp>(op);
        view && !updates.mayReach(view.getResult()))
      view.setWritable(false);
    if (auto write = dyn_cast<WriteOp>(op))
      return rewriteTensorWrite(write, updates);
    if (isInParallelRegion(op))
      return;
    if (auto allocation = dyn_cast<bufferization::AllocTensorOp>(op))
      rewriteAllocation(allocation, updates);
    else if (auto view = dyn_cast<ToTensorOp>(op))
      rewriteRead(view, updates);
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
  if (isa<MemRefType>(op.getSource().getType())) {
    Value elements = arith::ConstantIndexOp::create(b, 1);
    for (OpFoldResult size :
         memref::getMixedSizes(b, b.getLoc(), op.getSource()))
      elements = b.createOrFold<arith::MulIOp>(
          getValueOrCreateConstantIndexOp(b, b.getLoc(), size), elements);
    cf::AssertOp::create(
        b, arith::CmpIOp::create(b, arith::CmpIPredicate::eq, stride, elements),
        "sizes disagree: the new shape does not hold as many elements as the "
        "source");
  }
  replace(op, Value(memref::ReinterpretCastOp::create(
                  b, type, op.getSource(), b.getIndexAttr(0), sizes, strides)));
}

/// Later stages allocate only whole buffers, so one with a layout is a view.
static void rewriteStridedAllocation(Operation *op) {
  if (!isa<memref::AllocOp, memref::AllocaOp>(op))
    return;
  Value old = op->getResult(0);
  auto type = cast<MemRefType>(old.getType());
  if (type.getLayout().isIdentity() || !type.isStrided())
    return;
  ImplicitLocOpBuilder b(op->getLoc(), op);
  replace(op, allocateAs(b, type, old));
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
    auto own = dyn_cast<MemRefType>(type);
    if (!own || !own.isStrided())
      own = MemRefType::Builder(cast<MemRefType>(from.getType())).setLayout({});
    return replace(op,
                   b.createOrFold<memref::CastOp>(type, copyAs(b, own, from)));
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
    Value tensor = readBuffer(b, load.getMemRef());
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
  // A softmax is spelled out on tensors, wherever it stands.
  if (!isa<linalg::SoftmaxOp>(*op) &&
      (!isa<linalg::LinalgOp>(*op) || isInParallelRegion(op)))
    return;
  ImplicitLocOpBuilder b(op.getLoc(), op);
  if (failed(rewriteLoads(b, op)) || llvm::none_of(op->getOperands(), isBuffer))
    return;

  SmallVector<Value> operands = op->getOperands();
  SmallVector<Type> resultTypes;
  for (auto [operand, tensor] : llvm::zip(op->getOpOperands(), operands)) {
    if (isBuffer(tensor) && needsContents(op, operand))
      tensor = readBuffer(b, tensor);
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
      writeBuffer(b, result, init.get());
    else
      op.getTiedOpResult(&init).replaceAllUsesWith(result);
  }
  op->erase();
}

namespace {
struct BuffersToTensors : raddle::impl::BuffersToTensorsBase<BuffersToTensors> {
  void getDependentDialects(DialectRegistry &registry) const override {
    Base::getDependentDialects(registry);
    registry.insert<cf::ControlFlowDialect>();
  }

  void runOnOperation() override {
    ModuleOp module = getOperation();
    rewriteGlobals(module);
    module.walk(rewriteReshape);
    module.walk(rewriteCopies);
    module.walk(rewriteStridedAllocation);
    // Buffers are freed by their live ranges, whatever the source says.
    module.walk([](Operation *op) {
      if (isa<bufferization::DeallocTensorOp, memref::DeallocOp>(op))
        op->erase();
    });
    // As upstream's bufferization leaves them. They would hide which buffer is
    // meant.
    IRRewriter rewriter(&getContext());
    module.walk([&](Operation *op) { dropForwardedBuffers(rewriter, op); });
    markReadOnlyBuffers(module);
    shareUndefinedTensors(module);
    if (failed(resolveDestinations(module)))
      return signalPassFailure();
    copyWrittenBuffers(module);
    rewriteHints(module);
    copyOverlappingOperands(module);
    module.walk(rewriteStructured);
  }
};
} // namespace
