// Keeps the host's large vectors in memory.
//
// The host only hands vectors on: between its caller, its branches and the
// buffers that it exchanges with kernels. LLVM would do that a register at a
// time, and take quadratic time to compile it. So each such vector gets a cell
// on the stack, and a store of it becomes a copy of that cell.

#include "HostLowering.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/Utils/StaticValueUtils.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/IR/Matchers.h"
#include "mlir/Transforms/RegionUtils.h"
#include "raddle/Core/Dialect/Raddle.h"

using namespace mlir;
using namespace mlir::raddle;

constexpr int64_t kMaxLanesInRegisters = 128;

bool raddle::isLargeVector(Type type) {
  auto vector = dyn_cast<VectorType>(type);
  return vector && vector.getNumElements() > kMaxLanesInRegisters;
}

/// In memory a vector is flat, and its integers have whole bytes.
static VectorType getStoredType(Type type) {
  Type element = getElementTypeOrSelf(type);
  if (element.isInteger())
    element = IntegerType::get(type.getContext(), 8 * getStorageBytes(element));
  return VectorType::get(cast<VectorType>(type).getNumElements(), element);
}

static int64_t countBytes(Type type) {
  return cast<VectorType>(type).getNumElements() *
         getStorageBytes(getElementTypeOrSelf(type));
}

static Value castTo(ImplicitLocOpBuilder &b, Type type, Value value) {
  if (value.getType() == type)
    return value;
  return UnrealizedConversionCastOp::create(b, type, value).getResult(0);
}

Value raddle::loadVector(ImplicitLocOpBuilder &b, VectorType type,
                         Value address, const TypeConverter &converter) {
  VectorType stored = getStoredType(type);
  Value value = castTo(b, stored,
                       LLVM::LoadOp::create(b, converter.convertType(stored),
                                            address, /*alignment=*/1));
  if (stored.getElementType() != type.getElementType())
    value = arith::TruncIOp::create(b, stored.clone(type.getElementType()),
                                    value, arith::IntegerOverflowFlags::nuw);
  return b.createOrFold<vector::ShapeCastOp>(type, value);
}

void raddle::storeVector(ImplicitLocOpBuilder &b, Value value, Value address,
                         const TypeConverter &converter) {
  VectorType stored = getStoredType(value.getType());
  value = b.createOrFold<vector::ShapeCastOp>(
      stored.clone(getElementTypeOrSelf(value)), value);
  if (value.getType() != stored)
    value = arith::ExtUIOp::create(b, stored, value);
  LLVM::StoreOp::create(b, castTo(b, converter.convertType(stored), value),
                        address, /*alignment=*/1);
}

/// Whether the result of `op` has the same bytes in memory as its operand.
static bool keepsBytes(Operation *op) {
  auto narrowing = dyn_cast<arith::TruncIOp>(op);
  return (isa<vector::ShapeCastOp, arith::ExtUIOp, UnrealizedConversionCastOp>(
              op) ||
          (narrowing && narrowing.hasNoUnsignedWrap())) &&
         op->getNumOperands() == 1 &&
         isLargeVector(op->getOperand(0).getType()) &&
         countBytes(op->getOperand(0).getType()) ==
             countBytes(op->getResult(0).getType());
}

/// Where `op` loads or stores a large vector in its stored form, or else null.
static Value getAddress(ImplicitLocOpBuilder &b, Operation *op) {
  if (!isa<LLVM::LoadOp, LLVM::StoreOp, vector::LoadOp, vector::StoreOp>(op))
    return nullptr;
  bool loads = op->getNumResults() != 0;
  Type type = loads ? op->getResult(0).getType() : op->getOperand(0).getType();
  if (!isLargeVector(type) || getStoredType(type) != type)
    return nullptr;
  ValueRange place = op->getOperands().drop_front(loads ? 0 : 1);
  auto buffer = dyn_cast<MemRefType>(place.front().getType());
  if (!buffer)
    return place.front();
  if (!buffer.getLayout().isIdentity() ||
      !llvm::all_of(place.drop_front(), isZeroInteger))
    return nullptr;
  Value number = arith::IndexCastOp::create(
      b, b.getI64Type(),
      memref::ExtractAlignedPointerAsIndexOp::create(b, place.front()));
  return LLVM::IntToPtrOp::create(b, b.getType<LLVM::LLVMPointerType>(),
                                  number);
}

static Value countBytes(ImplicitLocOpBuilder &b, Type type) {
  return LLVM::ConstantOp::create(b, b.getI64Type(), countBytes(type));
}

static void copy(ImplicitLocOpBuilder &b, Type type, Value from, Value to) {
  LLVM::MemcpyOp::create(b, to, from, countBytes(b, type),
                         /*isVolatile=*/false);
}

/// The scalar in each lane of `vector`, if its op shows one.
static Value findSplat(ImplicitLocOpBuilder &b, Value vector) {
  if (auto broadcast = vector.getDefiningOp<vector::BroadcastOp>())
    return isa<VectorType>(broadcast.getSourceType()) ? Value()
                                                      : broadcast.getSource();
  SplatElementsAttr splat;
  if (!matchPattern(vector, m_Constant(&splat)))
    return nullptr;
  return arith::ConstantOp::create(b, splat.getSplatValue<TypedAttr>());
}

/// Stores one lane, and then doubles what is stored.
static void fill(ImplicitLocOpBuilder &b, VectorType type, Value scalar,
                 Value cell, const TypeConverter &converter) {
  auto withLanes = [&](int64_t count) {
    return VectorType::get(count, type.getElementType());
  };
  storeVector(b, vector::BroadcastOp::create(b, withLanes(1), scalar), cell,
              converter);
  for (int64_t done = 1; done < type.getNumElements(); done *= 2) {
    Value next = LLVM::GEPOp::create(b, cell.getType(), b.getI8Type(), cell,
                                     countBytes(b, withLanes(done)));
    copy(b, withLanes(std::min(done, type.getNumElements() - done)), cell,
         next);
  }
}

namespace {
class Cells {
public:
  Cells(func::FuncOp function, const TypeConverter &converter)
      : function(function), converter(converter),
        pointer(LLVM::LLVMPointerType::get(function.getContext())) {}

  /// Memory that holds `vector` wherever that is defined.
  Value get(Value vector);

private:
  Value allocate(Type type);
  Value find(Value vector);
  Value receive(BlockArgument argument);

  func::FuncOp function;
  const TypeConverter &converter;
  Type pointer;
  DenseMap<Value, Value> cells;
  /// For each block, an op after its reads of the cells that it was handed.
  DenseMap<Block *, Operation *> received;
};
} // namespace

Value Cells::allocate(Type type) {
  auto b =
      ImplicitLocOpBuilder::atBlockBegin(function.getLoc(), &function.front());
  return LLVM::AllocaOp::create(b, pointer, b.getI8Type(), countBytes(b, type),
                                /*alignment=*/16);
}

/// Branches hand over the address of a cell. A loop may swap its vectors, so
/// all are read before any cell of the block's own is written.
Value Cells::receive(BlockArgument argument) {
  Block *block = argument.getOwner();
  Type type = argument.getType();
  auto b = ImplicitLocOpBuilder::atBlockBegin(argument.getLoc(), block);
  Value staged = allocate(type);
  Value own = cells[argument] = allocate(type);
  copy(b, type, block->addArgument(pointer, argument.getLoc()), staged);
  Operation *&last = received[block];
  if (!last)
    last = b.getInsertionPoint()->getPrevNode();
  b.setInsertionPointAfter(last);
  copy(b, type, staged, own);

  // Each edge takes its place first: following it may add other arguments.
  SmallVector<std::pair<BlockOperand *, unsigned>> edges;
  auto getHanded = [](BlockOperand &edge) {
    return cast<BranchOpInterface>(edge.getOwner())
        .getSuccessorOperands(edge.getOperandNumber());
  };
  for (BlockOperand &edge : block->getUses()) {
    edges.emplace_back(&edge, getHanded(edge).size());
    getHanded(edge).append(own);
  }
  for (auto [edge, number] : edges) {
    Value cell = get(getHanded(*edge)[argument.getArgNumber()]);
    getHanded(*edge).getMutableForwardedOperands()[number].set(cell);
  }
  return own;
}

Value Cells::find(Value vector) {
  Operation *op = vector.getDefiningOp();
  if (!op && !vector.getParentBlock()->isEntryBlock())
    return receive(cast<BlockArgument>(vector));
  if (op && keepsBytes(op))
    return get(op->getOperand(0));
  ImplicitLocOpBuilder b(vector.getLoc(), vector.getContext());
  b.setInsertionPointAfterValue(vector);
  if (auto choice = dyn_cast_if_present<arith::SelectOp>(op);
      choice && choice.getCondition().getType().isInteger()) {
    Value ifTrue = get(choice.getTrueValue());
    Value ifFalse = get(choice.getFalseValue());
    b.setInsertionPoint(choice);
    return LLVM::SelectOp::create(b, choice.getCondition(), ifTrue, ifFalse);
  }
  Value cell = allocate(vector.getType());
  if (!op)
    b.setInsertionPointAfterValue(cell);
  if (Value address = op ? getAddress(b, op) : nullptr)
    copy(b, vector.getType(), address, cell);
  else if (Value scalar = findSplat(b, vector))
    fill(b, cast<VectorType>(vector.getType()), scalar, cell, converter);
  else
    storeVector(b, vector, cell, converter);
  return cell;
}

Value Cells::get(Value vector) {
  if (Value known = cells.lookup(vector))
    return known;
  Value cell = find(vector);
  return cells[vector] = cell;
}

void raddle::keepLargeVectorsInMemory(func::FuncOp function,
                                      const TypeConverter &converter) {
  SmallVector<Operation *> stores;
  for (Operation &op : function.getOps())
    if (isa<LLVM::StoreOp, vector::StoreOp>(op) &&
        isLargeVector(op.getOperand(0).getType()))
      stores.push_back(&op);
  if (stores.empty())
    return;
  Cells cells(function, converter);
  for (Operation *store : stores) {
    ImplicitLocOpBuilder b(store->getLoc(), store);
    if (Value address = getAddress(b, store)) {
      Value vector = store->getOperand(0);
      copy(b, vector.getType(), cells.get(vector), address);
      store->erase();
    }
  }
  IRRewriter rewriter(function);
  (void)runRegionDCE(rewriter, function->getRegions());
}
