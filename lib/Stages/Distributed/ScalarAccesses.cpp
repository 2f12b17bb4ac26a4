// Scalar code keeps its ops. Only its memrefs become pointers and strides.

#include "Distributor.h"

#include "CheckTiles.h"
#include "Collectives.h"
#include "CompareAndSwap.h"
#include "Runs.h"
#include "Thread.h"
#include "Views.h"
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

namespace {
class ScalarAccessLowering : Views {
public:
  using Views::Views;
  LogicalResult run(const Chip &chip);

private:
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

  /// The buffers of single bytes that the kernel gets from the host.
  SetVector<Value> hostByteBuffers;
};
} // namespace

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

/// The chip's float addition flushes subnormals, so it must be asked for.
static std::optional<LLVM::AtomicBinOp>
findInstruction(memref::AtomicRMWOp op) {
  using Kind = arith::AtomicRMWKind;
  using Native = LLVM::AtomicBinOp;
  constexpr std::pair<Kind, Native> kInstructions[] = {
      {Kind::addi, Native::add},  {Kind::assign, Native::xchg},
      {Kind::andi, Native::_and}, {Kind::ori, Native::_or},
      {Kind::xori, Native::_xor}, {Kind::maxs, Native::max},
      {Kind::mins, Native::min},  {Kind::maxu, Native::umax},
      {Kind::minu, Native::umin}};
  Type type = op.getType();
  if (op->hasAttr(kAtomicsAttr))
    return type.isInteger() ? Native::add : Native::fadd;
  for (auto [kind, instruction] : kInstructions)
    if (kind == op.getKind() && (type.isInteger(32) || type.isInteger(64)))
      return instruction;
  return std::nullopt;
}

Value ScalarAccessLowering::update(memref::AtomicRMWOp op) {
  if (std::optional<LLVM::AtomicBinOp> instruction = findInstruction(op);
      instruction && !getView(op.getMemref()).isPrivate)
    return LLVM::AtomicRMWOp::create(
        b, *instruction, getPointer(op.getMemref(), op.getIndices(), 0),
        op.getValue(), LLVM::AtomicOrdering::monotonic, "device");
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
  // Canonicalizing drops a mask that is all true.
  if (isa<vector::LoadOp, vector::StoreOp>(op)) {
    LaneAccess access = *describeAccess(op);
    auto type = cast<VectorType>(access.data.getType());
    if (type.getRank() != 1)
      return failure();
    Value all = arith::ConstantOp::create(
        b, DenseElementsAttr::get(type.clone(b.getI1Type()), true));
    Run run = getRun(access.buffer, access.indices, all);
    if (isa<vector::StoreOp>(op))
      storeRun(b, run, splitWords(b, access.data));
    else
      access.data.replaceAllUsesWith(vector::FromElementsOp::create(
          b, type,
          loadRun(b, run,
                  splitWords(
                      b, arith::ConstantOp::create(b, b.getZeroAttr(type))))));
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

  return reserveSharedMemory(chip);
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
