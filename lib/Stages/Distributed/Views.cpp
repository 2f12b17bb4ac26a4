#include "Views.h"
#include "Thread.h"
#include "Words.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "raddle/Core/Analysis/Buffers.h"
#include "raddle/Core/Builder/BufferTypes.h"
#include "raddle/Core/Builder/Checks.h"
#include "raddle/Core/Dialect/Ops.h"
#include "raddle/Core/Dialect/UserSchedule.h"
#include "raddle/Core/Layout/SharedLayout.h"
#include "raddle/Core/Sparse/Format.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace mlir::raddle;

constexpr unsigned kSharedSpace = 3;
/// What PTX allows of shared memory that is not dynamic.
constexpr int64_t kMaxStaticBytes = 49152;

Type raddle::getPartType(Type type) {
  auto complex = dyn_cast<ComplexType>(type);
  return complex ? complex.getElementType() : type;
}

static FlatSymbolRefAttr findTable(Value buffer) {
  auto argument = dyn_cast<BlockArgument>(buffer);
  auto kernel = argument
                    ? dyn_cast<func::FuncOp>(argument.getOwner()->getParentOp())
                    : nullptr;
  return kernel ? kernel.getArgAttrOfType<FlatSymbolRefAttr>(
                      argument.getArgNumber(), kTableAttr)
                : nullptr;
}

/// A buffer that is not yet known comes from the host.
View Views::getView(Value buffer) {
  auto [entry, isNew] = views.try_emplace(buffer);
  View &view = entry->second;
  if (!isNew)
    return view;
  auto type = cast<MemRefType>(buffer.getType());
  auto [strides, offset] = type.getStridesAndOffset();
  if (FlatSymbolRefAttr table = findTable(buffer)) {
    auto entry = OpBuilder::atBlockBegin(&launch.getBody().front());
    view.pointer = LLVM::AddressOfOp::create(
        entry, b.getLoc(), b.getType<LLVM::LLVMPointerType>(kConstantSpace),
        table);
  } else {
    view.pointer = getDevicePointer(host, buffer);
  }
  view.isAligned = isAligned(buffer);
  auto metadata = memref::ExtractStridedMetadataOp::create(host, buffer);
  auto orConstant = [&](int64_t known, Value dynamic) -> Value {
    return ShapedType::isDynamic(known)
               ? dynamic
               : arith::ConstantIndexOp::create(host, known);
  };
  view.offset = orConstant(offset, metadata.getOffset());
  for (auto [dim, stride] : llvm::enumerate(strides)) {
    view.sizes.push_back(
        orConstant(type.getDimSize(dim), metadata.getSizes()[dim]));
    view.strides.push_back(orConstant(stride, metadata.getStrides()[dim]));
  }
  return view;
}

/// For a view that may be of any memory.
View Views::getGenericView(Value buffer) {
  View view = getView(buffer);
  auto generic = LLVM::LLVMPointerType::get(b.getContext());
  if (view.pointer.getType() != generic)
    view.pointer = LLVM::AddrSpaceCastOp::create(b, generic, view.pointer);
  view.isPrivate = view.isAligned = false;
  return view;
}

View Views::viewWhole(Value pointer, MemRefType type) {
  return {pointer, toValue(b.getIndexAttr(0)),
          toValues(getAsIndexOpFoldResult(b.getContext(), type.getShape())),
          toValues(getAsIndexOpFoldResult(b.getContext(),
                                          type.getStridesAndOffset().first))};
}

View Views::allocate(MemRefType type, bool isShared, int64_t wanted) {
  // A cell for a memref holds the fields of its view.
  auto held = dyn_cast<MemRefType>(type.getElementType());
  int64_t alignment = held ? 8 : getStorageBytes(type.getElementType());
  int64_t bytes =
      alignment * (held ? 2 + (2 * held.getRank()) : type.getNumElements());
  // Bytes may be viewed as any type.
  if (type.getElementType().isInteger(8))
    alignment = kMaxAccessBytes;
  alignment = std::max(alignment, std::min(wanted, kSwizzleAlignment));
  View view = viewWhole(nullptr, type);
  view.isPrivate = !isShared;
  auto pointer = LLVM::LLVMPointerType::get(b.getContext(), kSharedSpace);
  // With no checks in the kernel, the simulator has to see where each ends.
  if (int64_t room = bytes + alignment; isShared && bytes != 0 &&
                                        launch->hasAttr(kUncheckedAttr) &&
                                        staticBytes + room <= kMaxStaticBytes) {
    alignment = std::max(alignment, kMaxAccessBytes);
    staticBytes =
        static_cast<int64_t>(llvm::alignTo(staticBytes, alignment)) + bytes;
    view.isAligned = true;
    view.pointer = SharedVariableOp::create(b, pointer, bytes, alignment);
  } else if (isShared) {
    Value base = SharedBaseOp::create(b, pointer);
    sharedBytes = static_cast<int64_t>(llvm::alignTo(sharedBytes, alignment));
    view.isAligned = true;
    Value start = arith::ConstantIntOp::create(b, sharedBytes, 64);
    view.pointer = LLVM::GEPOp::create(b, pointer, b.getI8Type(), base, start);
    sharedBytes += static_cast<int64_t>(llvm::alignTo(bytes, kMaxAccessBytes));
  } else {
    ImplicitLocOpBuilder entry(b.getLoc(), &launch.getBody().front().front());
    view.pointer = LLVM::AllocaOp::create(
        entry, LLVM::LLVMPointerType::get(b.getContext()), b.getI8Type(),
        arith::ConstantIntOp::create(entry, bytes, 64), alignment);
  }
  return view;
}

View Views::viewDynamicMemory(MemRefType type) {
  View view = viewWhole(nullptr, type);
  auto pointer = LLVM::LLVMPointerType::get(b.getContext(), kSharedSpace);
  Value start =
      dynamicStarts.emplace_back(arith::ConstantIntOp::create(b, 0, 64));
  view.pointer = LLVM::GEPOp::create(b, pointer, b.getI8Type(),
                                     SharedBaseOp::create(b, pointer), start);
  Value bytes = launch.getDynamicSharedMemorySize();
  view.sizes[0] =
      bytes ? b.createOrFold<arith::IndexCastOp>(b.getIndexType(), bytes)
            : toValue(b.getIndexAttr(0));
  return view;
}

/// Behind the user's own dynamic memory, if the host knows the sizes.
std::optional<View> Views::growShared(MemRefType type, ValueRange sizes) {
  auto constant = [&](int64_t value) -> Value {
    return arith::ConstantIndexOp::create(host, value);
  };
  Value bytes = constant(getStorageBytes(type.getElementType()));
  for (OpFoldResult size : getMixedValues(type.getShape(), sizes, b)) {
    std::optional<int64_t> known = getConstantIntValue(size);
    if (!known &&
        launch.getBody().isAncestor(cast<Value>(size).getParentRegion()))
      return std::nullopt;
    // Each product stays far from overflowing, and past any chip's memory if it
    // was.
    auto clamp = [&](Value number) {
      return host.createOrFold<arith::MinUIOp>(number, constant(1 << 24));
    };
    bytes = clamp(host.createOrFold<arith::MulIOp>(
        bytes, clamp(known ? constant(*known) : cast<Value>(size))));
  }
  Value start = arith::ConstantIntOp::create(host, 0, 32);
  if (Value before =
          grownBytes ? grownBytes : launch.getDynamicSharedMemorySize())
    start = arith::AndIOp::create(
        host,
        arith::AddIOp::create(
            host, before,
            arith::ConstantIntOp::create(host, kMaxAccessBytes - 1, 32)),
        arith::ConstantIntOp::create(host, -kMaxAccessBytes, 32));
  grownBytes = arith::AddIOp::create(
      host, start, arith::IndexCastOp::create(host, host.getI32Type(), bytes));
  Value all = viewDynamicMemory(MemRefType::get(1, b.getI8Type())).pointer;
  View view =
      viewRows(LLVM::GEPOp::create(b, all.getType(), b.getI8Type(), all, start),
               type, sizes);
  view.isAligned = true;
  return view;
}

/// The memory lasts to the end of `scope`.
View Views::growStack(Block *scope, MemRefType type, ValueRange sizes) {
  auto pointer = LLVM::LLVMPointerType::get(b.getContext());
  View view = viewRows(nullptr, type, sizes);
  Value bytes =
      multiply(multiply(view.sizes.front(), view.strides.front()),
               toValue(b.getIndexAttr(getStorageBytes(type.getElementType()))));
  Value top = LLVM::StackSaveOp::create(b, pointer);
  view.pointer = LLVM::AllocaOp::create(b, pointer, b.getI8Type(),
                                        toStorage(b, bytes), kMaxAccessBytes);
  view.isPrivate = true;
  // In the reverse of their order.
  Operation *end = scope->getTerminator();
  while (isa<LLVM::StackRestoreOp>(end->getPrevNode()))
    end = end->getPrevNode();
  OpBuilder atEnd(end);
  LLVM::StackRestoreOp::create(atEnd, b.getLoc(), top);
  return view;
}

View Views::viewRows(Value pointer, MemRefType type, ValueRange sizes) {
  View view = viewWhole(pointer, type);
  view.sizes = toValues(getMixedValues(type.getShape(), sizes, b));
  Value stride = toValue(b.getIndexAttr(1));
  for (auto [size, own] :
       llvm::reverse(llvm::zip_equal(view.sizes, view.strides)))
    own = std::exchange(stride, multiply(stride, size));
  return view;
}

View Views::takeSlice(memref::SubViewOp op) {
  View source = getView(op.getSource());
  View view{source.pointer,
            locate(source, toValues(op.getMixedOffsets())),
            {},
            {},
            source.isPrivate,
            source.isAligned};
  llvm::SmallBitVector dropped = op.getDroppedDims();
  for (auto [dim, size, step] :
       llvm::enumerate(op.getMixedSizes(), op.getMixedStrides())) {
    if (dropped[dim])
      continue;
    view.sizes.push_back(toValue(size));
    view.strides.push_back(multiply(source.strides[dim], toValue(step)));
  }
  return view;
}

/// A group has the stride of its innermost dimension whose size is not 1.
View Views::collapse(memref::CollapseShapeOp op) {
  View source = getView(op.getSrc());
  View view{source.pointer,   source.offset,   {}, {},
            source.isPrivate, source.isAligned};
  Value one = toValue(b.getIndexAttr(1));
  for (const ReassociationIndices &group : op.getReassociationIndices()) {
    Value size = one;
    Value stride = one;
    for (int64_t dim : group) {
      size = multiply(size, source.sizes[dim]);
      Value isUnit = b.createOrFold<arith::CmpIOp>(arith::CmpIPredicate::eq,
                                                   source.sizes[dim], one);
      stride =
          b.createOrFold<arith::SelectOp>(isUnit, stride, source.strides[dim]);
    }
    view.sizes.push_back(size);
    view.strides.push_back(stride);
  }
  return view;
}

View Views::expand(memref::ExpandShapeOp op) {
  View source = getView(op.getSrc());
  View view = source;
  view.sizes = toValues(op.getMixedOutputShape());
  view.strides = view.sizes;
  for (auto [group, stride] :
       llvm::zip(op.getReassociationIndices(), source.strides))
    for (int64_t dim : llvm::reverse(group))
      view.strides[dim] =
          std::exchange(stride, multiply(stride, view.sizes[dim]));
  return view;
}

View Views::select(arith::SelectOp op) {
  View view = getGenericView(op.getTrueValue());
  View other = getGenericView(op.getFalseValue());
  for (auto [own, alternative] : llvm::zip(view.getFields(), other.getFields()))
    *own =
        LLVM::isCompatibleType(own->getType())
            ? Value(LLVM::SelectOp::create(b, op.getCondition(), *own,
                                           *alternative))
            : arith::SelectOp::create(b, op.getCondition(), *own, *alternative);
  return view;
}

/// TMA and `wgmma` swizzle by address, and their ops state no alignment.
template <typename Allocation>
static int64_t getAlignment(Allocation op) {
  SmallVector<Operation *> users(op->getUsers());
  for (size_t next = 0; next < users.size(); ++next) {
    if (isa<ViewLikeOpInterface>(users[next]))
      llvm::append_range(users, users[next]->getUsers());
    else if (users[next]->getName().getDialectNamespace() == "nvgpu")
      return kSwizzleAlignment;
  }
  return op.getAlignment().value_or(1);
}

std::optional<View> Views::makeView(Operation *op) {
  return TypeSwitch<Operation *, std::optional<View>>(op)
      .Case<memref::AllocOp, memref::AllocaOp>(
          [&](auto allocation) -> std::optional<View> {
            if (op->getNumOperands() != 0 &&
                gpu::GPUDialect::hasWorkgroupMemoryAddressSpace(
                    allocation.getType()))
              return growShared(allocation.getType(),
                                allocation.getDynamicSizes());
            if (op->getNumOperands() != 0)
              return growStack(op->getBlock(), allocation.getType(),
                               allocation.getDynamicSizes());
            return allocate(allocation.getType(),
                            gpu::GPUDialect::hasWorkgroupMemoryAddressSpace(
                                allocation.getType()),
                            getAlignment(allocation));
          })
      .Case([&](memref::MemorySpaceCastOp cast) {
        return cast.getType().getMemorySpace()
                   ? getView(cast.getSource())
                   : getGenericView(cast.getSource());
      })
      .Case<memref::AssumeAlignmentOp, memref::CastOp>(
          [&](auto) { return getView(op->getOperand(0)); })
      .Case([&](memref::SubViewOp slice) { return takeSlice(slice); })
      .Case([&](memref::CollapseShapeOp reshape) { return collapse(reshape); })
      .Case([&](memref::ExpandShapeOp reshape) { return expand(reshape); })
      .Case([&](arith::SelectOp choice) { return select(choice); })
      .Case([&](memref::ViewOp part) {
        return viewRows(getPointer(part.getSource(), part.getByteShift(), 0),
                        part.getType(), part.getSizes());
      })
      .Case([&](gpu::DynamicSharedMemoryOp all) {
        return viewDynamicMemory(all.getType());
      })
      .Case([&](memref::TransposeOp transpose) {
        View view = getView(transpose.getIn());
        for (SmallVector<Value> *list : {&view.sizes, &view.strides})
          *list = applyPermutationMap<Value>(transpose.getPermutation(), *list);
        return view;
      })
      .Case([&](memref::ReinterpretCastOp cast) {
        View view = getView(cast.getSource());
        view.offset = toValue(cast.getMixedOffsets().front());
        view.sizes = toValues(cast.getMixedSizes());
        view.strides = toValues(cast.getMixedStrides());
        return view;
      })
      .Case([&](memref::ExtractStridedMetadataOp metadata) {
        View view = getView(metadata.getSource());
        for (auto [result, field] :
             llvm::drop_begin(llvm::zip(op->getResults(), view.getFields())))
          result.replaceAllUsesWith(*field);
        return View{
            view.pointer, toValue(b.getIndexAttr(0)), {}, {}, view.isPrivate};
      })
      .Case([&](memref::LoadOp read) {
        View view;
        view.sizes.resize(cast<MemRefType>(read.getType()).getRank());
        view.strides = view.sizes;
        for (auto [number, field] : llvm::enumerate(view.getFields())) {
          Value place = getField(read.getMemRef(), number);
          Type type = b.getI64Type();
          if (number == 0)
            type = LLVM::LLVMPointerType::get(b.getContext());
          *field = LLVM::LoadOp::create(b, type, place);
          if (number != 0)
            *field = fromStorage(b, *field, b.getIndexType());
        }
        return view;
      })
      .Default(std::nullopt);
}

Value Views::locate(const View &view, ValueRange indices) {
  Value position = view.offset;
  for (auto [index, stride] : llvm::zip_equal(indices, view.strides))
    position = b.createOrFold<arith::AddIOp>(multiply(index, stride), position);
  return position;
}

Value Views::getPointer(Value buffer, ValueRange indices, int64_t part) {
  View view = getView(buffer);
  Type type = getElementTypeOrSelf(buffer);
  int64_t parts = isa<ComplexType>(type) ? 2 : 1;
  Value inElements =
      arith::IndexCastOp::create(b, b.getI64Type(), locate(view, indices));
  return LLVM::GEPOp::create(
      b, view.pointer.getType(),
      LLVM::LLVMArrayType::get(getStorageType(getPartType(type)), parts),
      view.pointer,
      ArrayRef<LLVM::GEPArg>{inElements, static_cast<int32_t>(part)});
}

Value Views::getField(Value cell, size_t number) {
  Value pointer = getView(cell).pointer;
  return LLVM::GEPOp::create(
      b, pointer.getType(), b.getI64Type(), pointer,
      ArrayRef<LLVM::GEPArg>{static_cast<int32_t>(number)});
}

LogicalResult Views::reserveSharedMemory(const Chip &chip) {
  Value dynamicBytes =
      grownBytes ? grownBytes : launch.getDynamicSharedMemorySize();
  if (!dynamicStarts.empty())
    sharedBytes =
        static_cast<int64_t>(llvm::alignTo(sharedBytes, kSwizzleAlignment));
  for (arith::ConstantIntOp start : dynamicStarts)
    start.setValueAttr(b.getI64IntegerAttr(sharedBytes));
  int64_t needed =
      staticBytes + sharedBytes +
      (dynamicBytes ? getConstantIntValue(dynamicBytes).value_or(0) : 0);
  if (needed > chip.sharedBytes)
    return emitError(launch.getLoc())
           << "the kernel needs " << needed << " bytes of shared memory, and "
           << chip.name << " has " << chip.sharedBytes;
  if (grownBytes)
    assertGuard(
        host,
        arith::CmpIOp::create(
            host, arith::CmpIPredicate::ule, grownBytes,
            arith::ConstantIntOp::create(host, chip.sharedBytes - needed, 32)),
        "the kernel's buffers need more shared memory than " + chip.name.str() +
            " has");
  if (sharedBytes != 0 || grownBytes) {
    Value own = arith::ConstantIntOp::create(host, sharedBytes, 32);
    launch.getDynamicSharedMemorySizeMutable().assign(
        dynamicBytes ? host.createOrFold<arith::AddIOp>(dynamicBytes, own)
                     : own);
  }
  return success();
}
