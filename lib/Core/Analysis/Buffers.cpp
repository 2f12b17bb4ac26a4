#include "raddle/Core/Analysis/Buffers.h"

#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/Dialect/Bufferization/IR/Bufferization.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "raddle/Core/Analysis/ValueFlow.h"
#include "raddle/Core/Dialect/Raddle.h"
#include "raddle/Core/Dialect/UserSchedule.h"

using namespace mlir;
using namespace mlir::raddle;

bool raddle::isGlobalBuffer(Type type) {
  auto memref = dyn_cast<BaseMemRefType>(type);
  auto space =
      memref
          ? dyn_cast_if_present<gpu::AddressSpaceAttr>(memref.getMemorySpace())
          : nullptr;
  return space && space.getValue() == gpu::AddressSpace::Global;
}

bool raddle::isInDeviceCode(Operation *op) {
  while ((op = op->getParentOp())) {
    auto forall = dyn_cast<scf::ForallOp>(op);
    if (isa<gpu::LaunchOp>(op) || (forall && forall.getMapping()))
      return true;
  }
  return false;
}

bool raddle::isAligned(Value buffer) {
  Operation *function = buffer.getParentRegion()->getParentOp();
  if (!isa<func::FuncOp>(function))
    function = function->getParentOfType<func::FuncOp>();
  return !function->hasAttr(kAnyBuffersAttr) &&
         !mayComeFrom(buffer, llvm::IsaPred<memref::ViewOp>);
}

bool raddle::staysOnHost(Value buffer) {
  return buffer.getDefiningOp<memref::AllocOp>() &&
         llvm::all_of(buffer.getUsers(), [](Operation *op) {
           return isa<memref::LoadOp, memref::StoreOp, memref::DimOp,
                      memref::DeallocOp>(op) &&
                  !isInDeviceCode(op);
         });
}

Value raddle::getRootBuffer(Value memref) {
  while (auto view = memref.getDefiningOp<ViewLikeOpInterface>())
    memref = view.getViewSource();
  return memref;
}

Value raddle::getWholeBuffer(Value memref) {
  while (isa_and_present<memref::CastOp, memref::ExpandShapeOp,
                         memref::CollapseShapeOp>(memref.getDefiningOp()))
    memref = memref.getDefiningOp()->getOperand(0);
  return memref;
}

bool raddle::isContiguous(MemRefType type) {
  if (type.getLayout().isIdentity())
    return true;
  SmallVector<int64_t> strides;
  int64_t offset = 0;
  if (failed(type.getStridesAndOffset(strides, offset)))
    return false;
  std::optional<int64_t> expected = 1;
  for (auto [size, stride] :
       llvm::reverse(llvm::zip(type.getShape(), strides))) {
    if (size == 1)
      continue;
    if (stride != expected)
      return false;
    expected = ShapedType::isStatic(size) ? std::optional(size * stride)
                                          : std::nullopt;
  }
  return true;
}

Value raddle::allocateLike(OpBuilder &builder, Location loc, Value memref) {
  auto type = cast<MemRefType>(memref.getType());
  SmallVector<Value> sizes;
  for (int64_t dim = 0; dim < type.getRank(); ++dim)
    if (type.isDynamicDim(dim))
      sizes.push_back(builder.createOrFold<memref::DimOp>(loc, memref, dim));
  MemRefType plain = MemRefType::Builder(type).setLayout({});
  return memref::AllocOp::create(builder, loc, plain, sizes);
}

void raddle::hidePartialWrites(Operation *root) {
  root->walk([](vector::TransferWriteOp op) {
    if (op->getNumResults() == 0 || op.getIndices().empty() ||
        (!op.getMask() && op.getPermutationMap().isIdentity()))
      return;
    OpOperand &first = op.getIndicesMutable()[0];
    OpBuilder builder(op);
    if (isZeroInteger(first.get()))
      first.set(arith::AddIOp::create(builder, op.getLoc(), first.get(),
                                      first.get()));
  });
}

void raddle::hideEmptyDimensions(Operation *root) {
  root->walk([](tensor::CollapseShapeOp op) {
    SmallVector<int64_t> shape(op.getSrcType().getShape());
    for (auto [size, group] :
         llvm::zip(op.getResultType().getShape(), op.getReassociationIndices()))
      for (int64_t dim : group)
        if (ShapedType::isDynamic(size) && shape[dim] == 0)
          shape[dim] = size;
    OpBuilder builder(op);
    if (shape != op.getSrcType().getShape())
      op.getSrcMutable().assign(tensor::CastOp::create(
          builder, op.getLoc(), op.getSrcType().clone(shape), op.getSrc()));
  });
}

static void spellOutExpansion(memref::ExpandShapeOp op) {
  MemRefType type = op.getResultType();
  if (type.hasStaticShape() || isInDeviceCode(op))
    return;
  ImplicitLocOpBuilder b(op.getLoc(), op);
  auto source = memref::ExtractStridedMetadataOp::create(b, op.getSrc());
  auto [staticStrides, staticOffset] = type.getStridesAndOffset();
  auto choose = [&](int64_t known, Value computed) -> OpFoldResult {
    if (ShapedType::isDynamic(known))
      return computed;
    return b.getIndexAttr(known);
  };
  SmallVector<OpFoldResult> sizes = op.getMixedOutputShape();
  SmallVector<OpFoldResult> strides(sizes.size());
  for (auto [group, innermost] :
       llvm::zip(op.getReassociationIndices(), source.getStrides())) {
    Value stride = innermost;
    for (int64_t dim : llvm::reverse(group)) {
      strides[dim] = choose(staticStrides[dim], stride);
      stride = arith::MulIOp::create(
          b, stride,
          getValueOrCreateConstantIndexOp(b, b.getLoc(), sizes[dim]));
    }
  }
  op.replaceAllUsesWith(memref::ReinterpretCastOp::create(
                            b, type, source.getBaseBuffer(),
                            choose(staticOffset, source.getOffset()), sizes,
                            strides)
                            .getResult());
  op.erase();
}

void raddle::spellOutExpansions(Operation *root) {
  root->walk(spellOutExpansion);
}

BufferAliases::BufferAliases(ModuleOp module) : symbols(module) {
  module.walk([&](func::CallOp call) {
    calledFunctions.insert(symbols.lookup(call.getCalleeAttr().getAttr()));
  });
}

BufferAliases::Origin BufferAliases::getOrigin(Value root) const {
  if (!root || root.getDefiningOp<memref::GetGlobalOp>())
    return Origin::Global;
  if (auto argument = dyn_cast<BlockArgument>(root)) {
    Operation *owner = argument.getOwner()->getParentOp();
    if (!isa<func::FuncOp>(owner) || !argument.getOwner()->isEntryBlock())
      return Origin::Unknown;
    return calledFunctions.contains(owner) || owner->hasAttr(kAnyBuffersAttr)
               ? Origin::Argument
               : Origin::Own;
  }
  // Bufferization gives a to_buffer that may be written a buffer of its own.
  auto view = root.getDefiningOp<bufferization::ToBufferOp>();
  if ((view && !view.getReadOnly()) ||
      isa<memref::AllocOp, memref::AllocaOp, func::CallOp>(
          root.getDefiningOp()))
    return Origin::Own;
  return Origin::Unknown;
}

Value BufferAliases::getGroup(Value buffer) const {
  Value root = buffer ? getRootBuffer(buffer) : buffer;
  return getOrigin(root) == Origin::Own ? root : Value();
}

/// The roots that loops and branches may pass on as `buffer`. Past a limit, its
/// own root stands for them, whose origin is unknown.
static SmallVector<Value> findRoots(Value buffer) {
  constexpr size_t kMaxNames = 32;
  if (!buffer)
    return {buffer};
  SmallVector<Value> roots;
  llvm::SmallSetVector<Value, 4> names;
  names.insert(getRootBuffer(buffer));
  for (size_t next = 0; next < names.size(); ++next) {
    if (next == kMaxNames)
      return {names.front()};
    SmallVector<OpOperand *> incoming = getIncoming(names[next]);
    if (incoming.empty())
      roots.push_back(names[next]);
    for (OpOperand *use : incoming)
      names.insert(getRootBuffer(use->get()));
  }
  return roots;
}

bool BufferAliases::mayAlias(Value lhs, Value rhs) const {
  auto mayMeet = [&](Value one, Value other) {
    Origin left = getOrigin(one);
    Origin right = getOrigin(other);
    if (one == other || left == Origin::Unknown || right == Origin::Unknown)
      return true;
    if (left == Origin::Global && right == Origin::Global)
      return !one || !other ||
             one.getDefiningOp<memref::GetGlobalOp>().getName() ==
                 other.getDefiningOp<memref::GetGlobalOp>().getName();
    return left != Origin::Own && right != Origin::Own;
  };
  SmallVector<Value> others = findRoots(rhs);
  return llvm::any_of(findRoots(lhs), [&](Value one) {
    return llvm::any_of(others,
                        [&](Value other) { return mayMeet(one, other); });
  });
}

SmallVector<BufferAccess> BufferAliases::getAccesses(Operation *root) const {
  SmallVector<BufferAccess> accesses;
  root->walk([&](Operation *op) {
    auto effects = dyn_cast<MemoryEffectOpInterface>(op);
    // A kernel may do anything through a pointer.
    bool escapes =
        isa<memref::ExtractAlignedPointerAsIndexOp, UnrealizedConversionCastOp>(
            op) &&
        isInDeviceCode(op);
    bool knowsEffects =
        !escapes &&
        (effects || op->hasTrait<OpTrait::HasRecursiveMemoryEffects>());
    for (Value operand : op->getOperands()) {
      if (!isa<BaseMemRefType>(operand.getType()))
        continue;
      auto view =
          getRootBuffer(operand).getDefiningOp<bufferization::ToBufferOp>();
      if (!knowsEffects)
        accesses.push_back({op, operand, !view || !view.getReadOnly()});
      else if (effects &&
               effects.getEffectOnValue<MemoryEffects::Write>(operand))
        accesses.push_back({op, operand, /*writes=*/true});
      else if (effects &&
               effects.getEffectOnValue<MemoryEffects::Read>(operand))
        accesses.push_back({op, operand, /*writes=*/false});
    }
    auto call = dyn_cast<func::CallOp>(op);
    if (call && !isInDeviceCode(call) &&
        !isKernel(symbols.lookup(call.getCalleeAttr().getAttr())))
      accesses.push_back({op, nullptr, /*writes=*/true});
  });
  return accesses;
}
