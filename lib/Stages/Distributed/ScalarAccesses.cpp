// Scalar code keeps its ops. Only its memrefs become pointers and strides.

#include "Distributor.h"

#include "CheckTiles.h"
#include "Collectives.h"
#include "CompareAndSwap.h"
#include "Runs.h"
#include "Thread.h"
#include "Words.h"
#include "mlir/Conversion/LLVMCommon/MemRefBuilder.h"
#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/Dialect/Complex/IR/Complex.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "raddle/Core/Analysis/Buffers.h"
#include "raddle/Core/Analysis/LaneAccess.h"
#include "raddle/Core/Dialect/Ops.h"
#include "raddle/Core/Sparse/Format.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace mlir::raddle;

constexpr unsigned kSharedSpace = 3;

namespace {
/// Offset and strides count elements.
struct View {
  Value pointer, offset;
  SmallVector<Value> sizes, strides;
  bool isPrivate = false;
  /// Whether `pointer` is known to suit the widest access.
  bool isAligned = false;

  /// All that is known of it at run time, the pointer first.
  SmallVector<Value *> getFields() {
    SmallVector<Value *> fields = {&pointer, &offset};
    llvm::append_range(fields, llvm::make_pointer_range(sizes));
    llvm::append_range(fields, llvm::make_pointer_range(strides));
    return fields;
  }
};

class ScalarAccessLowering {
public:
  explicit ScalarAccessLowering(gpu::LaunchOp launch)
      : launch(launch), b(launch.getLoc(), launch), host(b) {}
  LogicalResult run(const Chip &chip);

private:
  Value toValue(OpFoldResult index) {
    return getValueOrCreateConstantIndexOp(b, b.getLoc(), index);
  }
  SmallVector<Value> toValues(ArrayRef<OpFoldResult> indices) {
    return getValueOrCreateConstantIndexOp(b, b.getLoc(), indices);
  }
  Value multiply(Value lhs, Value rhs) {
    return b.createOrFold<arith::MulIOp>(lhs, rhs);
  }
  View getView(Value buffer);
  View getGenericView(Value buffer);
  View viewWhole(Value pointer, MemRefType type);
  View allocate(MemRefType type, bool isShared, int64_t wanted);
  View viewDynamicMemory(MemRefType type);
  View viewBytes(memref::ViewOp op);
  View takeSlice(memref::SubViewOp op);
  View collapse(memref::CollapseShapeOp op);
  View expand(memref::ExpandShapeOp op);
  View select(arith::SelectOp op);
  std::optional<View> makeView(Operation *op);

  Value locate(const View &view, ValueRange indices);
  Value getPointer(Value buffer, ValueRange indices, int64_t part);
  Value getField(Value cell, size_t number);
  Run getRun(Value buffer, ValueRange indices, Value mask);
  void passDescriptors(Operation *op);
  Value load(memref::LoadOp op);
  void store(memref::StoreOp op);
  Value update(Value buffer, ValueRange indices,
               function_ref<Value(Value)> change);
  ByteGuard getByteGuard();
  Value update(memref::AtomicRMWOp op);
  Value update(memref::GenericAtomicRMWOp op);
  Value getSize(memref::DimOp op);
  LogicalResult rewrite(Operation *op);

  gpu::LaunchOp launch;
  ImplicitLocOpBuilder b, host;
  DenseMap<Value, View> views;
  /// The buffers of single bytes that the kernel gets from the host.
  SetVector<Value> hostByteBuffers;
  int64_t sharedBytes = 0;
  /// Where the user's dynamic shared memory starts, behind the allocations.
  SmallVector<arith::ConstantIntOp> dynamicStarts;
};
} // namespace

/// A complex number is two parts, and anything else one.
static Type getPartType(Type type) {
  auto complex = dyn_cast<ComplexType>(type);
  return complex ? complex.getElementType() : type;
}

//===----------------------------------------------------------------------===//
// Views
//===----------------------------------------------------------------------===//

/// A buffer that is not yet known comes from the host.
View ScalarAccessLowering::getView(Value buffer) {
  auto [entry, isNew] = views.try_emplace(buffer);
  View &view = entry->second;
  if (!isNew)
    return view;
  auto type = cast<MemRefType>(buffer.getType());
  auto [strides, offset] = type.getStridesAndOffset();
  view.pointer = getDevicePointer(host, buffer);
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
View ScalarAccessLowering::getGenericView(Value buffer) {
  View view = getView(buffer);
  auto generic = LLVM::LLVMPointerType::get(b.getContext());
  if (view.pointer.getType() != generic)
    view.pointer = LLVM::AddrSpaceCastOp::create(b, generic, view.pointer);
  view.isPrivate = view.isAligned = false;
  return view;
}

View ScalarAccessLowering::viewWhole(Value pointer, MemRefType type) {
  return {pointer, toValue(b.getIndexAttr(0)),
          toValues(getAsIndexOpFoldResult(b.getContext(), type.getShape())),
          toValues(getAsIndexOpFoldResult(b.getContext(),
                                          type.getStridesAndOffset().first))};
}

View ScalarAccessLowering::allocate(MemRefType type, bool isShared,
                                    int64_t wanted) {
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
  if (isShared) {
    auto pointer = LLVM::LLVMPointerType::get(b.getContext(), kSharedSpace);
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

View ScalarAccessLowering::viewDynamicMemory(MemRefType type) {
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

View ScalarAccessLowering::viewBytes(memref::ViewOp op) {
  View view =
      viewWhole(getPointer(op.getSource(), op.getByteShift(), 0), op.getType());
  view.sizes =
      toValues(getMixedValues(op.getType().getShape(), op.getSizes(), b));
  Value stride = toValue(b.getIndexAttr(1));
  for (auto [size, own] :
       llvm::reverse(llvm::zip_equal(view.sizes, view.strides)))
    own = std::exchange(stride, multiply(stride, size));
  return view;
}

View ScalarAccessLowering::takeSlice(memref::SubViewOp op) {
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
View ScalarAccessLowering::collapse(memref::CollapseShapeOp op) {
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

View ScalarAccessLowering::expand(memref::ExpandShapeOp op) {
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

View ScalarAccessLowering::select(arith::SelectOp op) {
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

std::optional<View> ScalarAccessLowering::makeView(Operation *op) {
  return TypeSwitch<Operation *, std::optional<View>>(op)
      .Case<memref::AllocOp, memref::AllocaOp>(
          [&](auto allocation) -> std::optional<View> {
            if (op->getNumOperands() != 0)
              return std::nullopt;
            return allocate(allocation.getType(),
                            gpu::GPUDialect::hasWorkgroupMemoryAddressSpace(
                                allocation.getType()),
                            getAlignment(allocation));
          })
      .Case<memref::AssumeAlignmentOp, memref::CastOp,
            memref::MemorySpaceCastOp>(
          [&](auto) { return getView(op->getOperand(0)); })
      .Case([&](memref::SubViewOp slice) { return takeSlice(slice); })
      .Case([&](memref::CollapseShapeOp reshape) { return collapse(reshape); })
      .Case([&](memref::ExpandShapeOp reshape) { return expand(reshape); })
      .Case([&](arith::SelectOp choice) { return select(choice); })
      .Case([&](memref::ViewOp part) { return viewBytes(part); })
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

//===----------------------------------------------------------------------===//
// Accesses
//===----------------------------------------------------------------------===//

Value ScalarAccessLowering::locate(const View &view, ValueRange indices) {
  Value position = view.offset;
  for (auto [index, stride] : llvm::zip_equal(indices, view.strides))
    position = b.createOrFold<arith::AddIOp>(multiply(index, stride), position);
  return position;
}

Value ScalarAccessLowering::getPointer(Value buffer, ValueRange indices,
                                       int64_t part) {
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

Value ScalarAccessLowering::getField(Value cell, size_t number) {
  Value pointer = getView(cell).pointer;
  return LLVM::GEPOp::create(
      b, pointer.getType(), b.getI64Type(), pointer,
      ArrayRef<LLVM::GEPArg>{static_cast<int32_t>(number)});
}

Run ScalarAccessLowering::getRun(Value buffer, ValueRange indices, Value mask) {
  View view = getView(buffer);
  Run run{{}, splitWords(b, mask), nullptr};
  SmallVector<Value> at = indices;
  for (int64_t lane : llvm::seq(std::ssize(run.flags))) {
    at.back() = b.createOrFold<arith::AddIOp>(indices.back(),
                                              toValue(b.getIndexAttr(lane)));
    run.pointers.push_back(getPointer(buffer, at, 0));
  }
  auto isEqual = [&](Value number, int64_t value) {
    return b.createOrFold<arith::CmpIOp>(arith::CmpIPredicate::eq, number,
                                         toValue(b.getIndexAttr(value)));
  };
  int64_t unit = std::ssize(run.flags);
  Value position = locate(view, indices);
  if (!view.isAligned) {
    unit *= getStorageBytes(getElementTypeOrSelf(buffer));
    position = arith::IndexCastOp::create(
        b, b.getIndexType(),
        LLVM::PtrToIntOp::create(b, b.getI64Type(), run.pointers.front()));
  }
  position = b.createOrFold<arith::AndIOp>(position,
                                           toValue(b.getIndexAttr(unit - 1)));
  run.isWide = b.createOrFold<arith::AndIOp>(isEqual(position, 0),
                                             isEqual(view.strides.back(), 1));
  return run;
}

/// Upstream's lowering of any other op takes the descriptors of its memrefs.
void ScalarAccessLowering::passDescriptors(Operation *op) {
  Operation *copy = b.clone(*op);
  op->replaceAllUsesWith(copy);
  b.setInsertionPoint(copy);
  for (OpOperand &use : copy->getOpOperands()) {
    auto type = dyn_cast<MemRefType>(use.get().getType());
    if (!type)
      continue;
    View view = getView(use.get());
    Type pointer = view.pointer.getType();
    SmallVector<Type> fields = {pointer, pointer, b.getI64Type()};
    if (type.getRank() != 0)
      fields.append(2,
                    LLVM::LLVMArrayType::get(b.getI64Type(), type.getRank()));
    auto descriptor = MemRefDescriptor::poison(
        b, b.getLoc(),
        LLVM::LLVMStructType::getLiteral(b.getContext(), fields));
    descriptor.setAllocatedPtr(b, b.getLoc(), view.pointer);
    descriptor.setAlignedPtr(b, b.getLoc(), view.pointer);
    descriptor.setOffset(b, b.getLoc(), toStorage(b, view.offset));
    for (auto [dim, size, stride] : llvm::enumerate(view.sizes, view.strides)) {
      descriptor.setSize(b, b.getLoc(), dim, toStorage(b, size));
      descriptor.setStride(b, b.getLoc(), dim, toStorage(b, stride));
    }
    unsigned space = cast<LLVM::LLVMPointerType>(pointer).getAddressSpace();
    type = MemRefType::Builder(type).setMemorySpace(b.getI64IntegerAttr(space));
    use.set(UnrealizedConversionCastOp::create(b, type, Value(descriptor))
                .getResult(0));
  }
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
  if (isa<MemRefType>(op.getValue().getType())) {
    View view = getGenericView(op.getValue());
    for (auto [number, field] : llvm::enumerate(view.getFields())) {
      Value stored = number == 0 ? *field : toStorage(b, *field);
      LLVM::StoreOp::create(b, stored, getField(op.getMemRef(), number));
    }
    return;
  }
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

/// Changes an element atomically, by compare-and-swap, and gives the old value.
Value ScalarAccessLowering::update(Value buffer, ValueRange indices,
                                   function_ref<Value(Value)> change) {
  Type type = getElementTypeOrSelf(buffer);
  Type bits = b.getIntegerType(8 * getStorageBytes(type));
  auto decode = [&](Value word) {
    word = b.createOrFold<arith::BitcastOp>(getStorageType(type), word);
    return fromStorage(b, word, type);
  };
  auto changeBits = [&](Value word) {
    return b.createOrFold<arith::BitcastOp>(bits,
                                            toStorage(b, change(decode(word))));
  };
  Value pointer = getPointer(buffer, indices, 0);
  Value seen = LLVM::LoadOp::create(b, bits, pointer);
  if (getView(buffer).isPrivate) {
    LLVM::StoreOp::create(b, changeBits(seen), pointer);
    return decode(seen);
  }

  auto loop = scf::WhileOp::create(b, bits, seen, nullptr, nullptr);
  b.setInsertionPointToStart(loop.getAfterBody());
  scf::YieldOp::create(b, loop.getAfterArguments());
  b.setInsertionPointToStart(loop.getBeforeBody());
  Value expected = loop.getBeforeArguments().front();
  Value found = compareAndSwap(b, pointer, expected, changeBits(expected),
                               [&] { return getByteGuard(); });
  scf::ConditionOp::create(
      b, arith::CmpIOp::create(b, arith::CmpIPredicate::ne, found, expected),
      found);
  b.setInsertionPointAfter(loop);
  return decode(loop.getResult(0));
}

ByteGuard ScalarAccessLowering::getByteGuard() {
  ByteGuard guard;
  for (Value buffer : hostByteBuffers) {
    View view = getGenericView(buffer);
    Value zero = toValue(b.getIndexAttr(0));
    Value last = view.offset;
    for (auto [size, stride] : llvm::zip_equal(view.sizes, view.strides)) {
      Value steps =
          b.createOrFold<arith::SubIOp>(size, toValue(b.getIndexAttr(1)));
      last = b.createOrFold<arith::AddIOp>(
          last, b.createOrFold<arith::MaxSIOp>(multiply(steps, stride), zero));
    }
    Value start = LLVM::PtrToIntOp::create(b, b.getI64Type(), view.pointer);
    guard.extents.emplace_back(
        start,
        arith::AddIOp::create(
            b, start, arith::IndexCastOp::create(b, start.getType(), last)));
  }
  guard.record =
      FailureRecordOp::create(host, host.getType<LLVM::LLVMPointerType>(1),
                              host.getI32Type(), host.getArrayAttr({}),
                              host.getArrayAttr({}))
          .getRecord();
  return guard;
}

Value ScalarAccessLowering::update(memref::AtomicRMWOp op) {
  Type type = op.getType();
  bool isNative = op->hasAttr(kAtomicsAttr) ||
                  (op.getKind() == arith::AtomicRMWKind::addi &&
                   (type.isInteger(32) || type.isInteger(64)));
  if (isNative && !getView(op.getMemref()).isPrivate)
    return LLVM::AtomicRMWOp::create(
        b, type.isInteger() ? LLVM::AtomicBinOp::add : LLVM::AtomicBinOp::fadd,
        getPointer(op.getMemref(), op.getIndices(), 0), op.getValue(),
        LLVM::AtomicOrdering::monotonic, "device");
  return update(op.getMemref(), op.getIndices(), [&](Value old) -> Value {
    if (op.getKind() == arith::AtomicRMWKind::assign)
      return op.getValue();
    return arith::getReductionOp(op.getKind(), b, b.getLoc(), old,
                                 op.getValue());
  });
}

Value ScalarAccessLowering::update(memref::GenericAtomicRMWOp op) {
  return update(op.getMemref(), op.getIndices(), [&](Value old) {
    IRMapping mapping;
    mapping.map(op.getCurrentValue(), old);
    for (Operation &inner : op.getBody()->without_terminator())
      b.clone(inner, mapping);
    return mapping.lookupOrDefault(
        op.getBody()->getTerminator()->getOperand(0));
  });
}

Value ScalarAccessLowering::getSize(memref::DimOp op) {
  Value size = toValue(b.getIndexAttr(0));
  View view = getView(op.getSource());
  for (auto [dim, own] : llvm::enumerate(view.sizes)) {
    Value isWanted = b.createOrFold<arith::CmpIOp>(
        arith::CmpIPredicate::eq, op.getIndex(), toValue(b.getIndexAttr(dim)));
    size = b.createOrFold<arith::SelectOp>(isWanted, own, size);
  }
  return size;
}

static bool takesDescriptors(Operation *op) {
  if (llvm::any_of(op->getResultTypes(), llvm::IsaPred<BaseMemRefType>))
    return false;
  if (isa<memref::LoadOp, memref::StoreOp>(op))
    return isa<VectorType>(getElementTypeOrSelf(describeAccess(op)->buffer));
  return isa<memref::ExtractAlignedPointerAsIndexOp, memref::PrefetchOp>(op) ||
         !isa<memref::MemRefDialect, vector::VectorDialect>(op->getDialect());
}

LogicalResult ScalarAccessLowering::rewrite(Operation *op) {
  b.setInsertionPoint(op);
  b.setLoc(op->getLoc());
  if (takesDescriptors(op)) {
    passDescriptors(op);
    return success();
  }
  if (auto write = dyn_cast<vector::MaskedStoreOp>(op)) {
    storeRun(b, getRun(write.getBase(), write.getIndices(), write.getMask()),
             splitWords(b, write.getValueToStore()));
    return success();
  }
  if (auto read = dyn_cast<vector::MaskedLoadOp>(op)) {
    SmallVector<Value> lanes =
        loadRun(b, getRun(read.getBase(), read.getIndices(), read.getMask()),
                splitWords(b, read.getPassThru()));
    read.replaceAllUsesWith(
        vector::FromElementsOp::create(b, read.getType(), lanes).getResult());
    return success();
  }
  if (auto write = dyn_cast<memref::StoreOp>(op)) {
    store(write);
    return success();
  }
  // Sparse kernels state the alignment of their wide accesses.
  if (auto write = dyn_cast<vector::StoreOp>(op);
      write && write.getAlignment()) {
    LLVM::StoreOp::create(b, write.getValueToStore(),
                          getPointer(write.getBase(), write.getIndices(), 0),
                          *write.getAlignment());
    return success();
  }
  if (auto read = dyn_cast<vector::LoadOp>(op); read && read.getAlignment()) {
    read.replaceAllUsesWith(
        LLVM::LoadOp::create(b, read.getType(),
                             getPointer(read.getBase(), read.getIndices(), 0),
                             *read.getAlignment())
            .getResult());
    return success();
  }
  if (op->getNumResults() == 0)
    return failure();
  Value result = op->getResult(0);
  if (isa<BaseMemRefType>(result.getType())) {
    std::optional<View> view = makeView(op);
    if (view)
      views[result] = std::move(*view);
    return success(view.has_value());
  }
  Value scalar = TypeSwitch<Operation *, Value>(op)
                     .Case([&](memref::LoadOp read) { return load(read); })
                     .Case([&](memref::DimOp dim) { return getSize(dim); })
                     .Case<memref::AtomicRMWOp, memref::GenericAtomicRMWOp>(
                         [&](auto atomic) { return update(atomic); })
                     .Default(nullptr);
  if (scalar)
    result.replaceAllUsesWith(scalar);
  return success(scalar != nullptr);
}

LogicalResult ScalarAccessLowering::run(const Chip &chip) {
  SmallVector<Operation *> ops;
  launch.getBody().walk([&](Operation *op) {
    if (llvm::any_of(op->getOperandTypes(), llvm::IsaPred<BaseMemRefType>) ||
        llvm::any_of(op->getResultTypes(), llvm::IsaPred<BaseMemRefType>))
      ops.push_back(op);
  });
  for (Operation *op : ops)
    for (Value operand : op->getOperands())
      if (auto type = dyn_cast<MemRefType>(operand.getType());
          type && type.getElementType().isIntOrFloat() &&
          getStorageBytes(type.getElementType()) == 1 &&
          !launch.getBody().isAncestor(operand.getParentRegion()))
        hostByteBuffers.insert(operand);
  for (Operation *op : ops)
    if (failed(rewrite(op)))
      return op->emitOpError("cannot run inside a kernel");
  for (Operation *op : llvm::reverse(ops))
    op->erase();

  Value dynamicBytes = launch.getDynamicSharedMemorySize();
  if (!dynamicStarts.empty())
    sharedBytes =
        static_cast<int64_t>(llvm::alignTo(sharedBytes, kSwizzleAlignment));
  for (arith::ConstantIntOp start : dynamicStarts)
    start.setValueAttr(b.getI64IntegerAttr(sharedBytes));
  int64_t needed =
      sharedBytes +
      (dynamicBytes ? getConstantIntValue(dynamicBytes).value_or(0) : 0);
  if (needed > chip.sharedBytes)
    return emitError(launch.getLoc())
           << "the kernel needs " << needed << " bytes of shared memory, and "
           << chip.name << " has " << chip.sharedBytes;
  if (sharedBytes != 0) {
    Value own = arith::ConstantIntOp::create(host, sharedBytes, 32);
    launch.getDynamicSharedMemorySizeMutable().assign(
        dynamicBytes ? host.createOrFold<arith::AddIOp>(dynamicBytes, own)
                     : own);
  }
  return success();
}

LogicalResult raddle::lowerScalarAccesses(gpu::LaunchOp launch,
                                          const Chip &chip) {
  auto lowerProduct = [&](MmaOp product) -> WalkResult {
    if (product.getType().getRank() != 1)
      return product.emitOpError("takes whole tiles, but is in the code of one "
                                 "thread");
    if (failed(checkInstruction(product, chip)))
      return failure();
    lowerThreadProduct(product);
    return success();
  };
  if (launch.walk(lowerProduct).wasInterrupted())
    return failure();
  return ScalarAccessLowering(launch).run(chip);
}
