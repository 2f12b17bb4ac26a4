#include "Kernel.h"

#include "Body.h"
#include "mlir/Dialect/Bufferization/IR/Bufferization.h"
#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/IR/Iterators.h"
#include "mlir/Transforms/RegionUtils.h"
#include "raddle/Core/Chips/Chip.h"
#include "raddle/Core/Dialect/Raddle.h"
#include "raddle/Core/Dialect/Remarks.h"
#include "raddle/Core/Formula/DeviceOps.h"
#include "raddle/Core/Schedule/Cost.h"
#include "llvm/Support/SaveAndRestore.h"

using namespace mlir;
using namespace mlir::raddle;

/// What one more scattered read counts for.
constexpr int64_t kReadCost = 4;

int64_t raddle::getWidestRun(Type element) {
  bool fillsItsBytes =
      element.isIntOrFloat() &&
      llvm::is_contained({16U, 32U, 64U}, element.getIntOrFloatBitWidth());
  return fillsItsBytes ? kMaxAccessBytes / getStorageBytes(element) : 1;
}

Kernel::Kernel(Code &b, Value dest)
    : b(b), caller(b.saveInsertionPoint()),
      function(func::FuncOp::create(b.getLoc(), "", b.getFunctionType({}, {}))),
      dest(dest) {
  b.setInsertionPointToStart(function.addEntryBlock());
  destBuffer = getBuffer(dest, /*isReadOnly=*/false);
}

Value Kernel::getBuffer(Value tensor, bool isReadOnly) {
  auto type = cast<RankedTensorType>(tensor.getType());
  auto entry = OpBuilder::atBlockBegin(&function.front());
  return bufferization::ToBufferOp::create(
      entry, b.getLoc(),
      MemRefType::get(type.getShape(), type.getElementType()), tensor,
      isReadOnly);
}

Value Kernel::call(StringRef name, StringRef note) {
  Value written = bufferization::ToTensorOp::create(
      b, dest.getType(), destBuffer, /*restrict=*/true, /*writable=*/true);
  func::ReturnOp::create(b, written);

  // What is dead must not become an argument, and so be computed.
  function.walk<WalkOrder::PostOrder, ReverseIterator>([](Operation *op) {
    if (op->getNumResults() != 0 && isOpTriviallyDead(op))
      op->erase();
  });
  SetVector<Value> captured;
  function.walk([&](Operation *op) {
    for (Value operand : op->getOperands())
      if (operand != dest &&
          !function.getBody().isAncestor(operand.getParentRegion()))
        captured.insert(operand);
  });
  captured.insert(dest);
  Values operands;
  b.setInsertionPointToStart(&function.front());
  for (Value value : captured) {
    bool isLiteral =
        !isa<ShapedType>(value.getType()) && matchPattern(value, m_Constant());
    if (!isLiteral)
      operands.push_back(value);
    replaceAllUsesInRegionWith(
        value,
        isLiteral ? Value(b.clone(*value.getDefiningOp())->getResult(0))
                  : function.front().addArgument(value.getType(), b.getLoc()),
        function.getBody());
  }
  function.setType(
      b.getFunctionType(ValueRange(operands).getTypes(), dest.getType()));
  function.setName(name);
  function.setPrivate();
  function->setAttr(kKernelAttr, b.getUnitAttr());
  function->setAttr(kNoteAttr, b.getStringAttr(note));

  b.restoreInsertionPoint(caller);
  auto host = b.getBlock()->getParent()->getParentOfType<func::FuncOp>();
  SymbolTable(host->getParentOp()).insert(function, Block::iterator(host));
  return func::CallOp::create(b, function, operands).getResult(0);
}

Value Kernel::allocate(Num count, Type element) {
  return memref::AllocOp::create(
      b, MemRefType::get(ShapedType::kDynamic, element), count.value);
}

Value Kernel::allocateShared(int64_t count, Type element) {
  auto space = b.getAttr<gpu::AddressSpaceAttr>(gpu::AddressSpace::Workgroup);
  return memref::AllocOp::create(
      b, MemRefType::get(count, element, MemRefLayoutAttrInterface(), space));
}

void Kernel::synchronize() { gpu::BarrierOp::create(b); }

void Kernel::launchBlocks(Num count, function_ref<void(Num, Num)> thread) {
  auto grid = scf::ForallOp::create(
      b, ArrayRef<OpFoldResult>(count.value), ValueRange(),
      b.getArrayAttr(
          b.getAttr<gpu::GPUBlockMappingAttr>(gpu::MappingId::DimX)));
  grid->setAttr(kScheduleAttr, ScheduleAttr::getPlain(b.getContext()));
  assert(getSchedule(grid).getWarps() * kWarpSize == kBlockThreads);
  OpBuilder::InsertionGuard guard(b);
  b.setInsertionPointToStart(grid.getBody());
  thread(b.of(grid.getInductionVar(0)),
         b.of(gpu::ThreadIdOp::create(b, gpu::Dimension::x)));
}

void Kernel::launchThreads(Num count, function_ref<void(Num)> thread) {
  launchBlocks(divideUp(count, kBlockThreads), [&](Num block, Num local) {
    Num number = (block * kBlockThreads) + local;
    b.when(number < count, [&] { thread(number); });
  });
}

static int64_t getAlignment(VectorType type) {
  return type.getNumElements() * getStorageBytes(type.getElementType());
}

/// The same place, some elements further.
static Values advance(Code &b, ValueRange place, int64_t elements) {
  Values moved = place;
  if (elements != 0)
    moved.back() = b.of(moved.back()) + elements;
  return moved;
}

Values Kernel::load(Value source, ValueRange place, int64_t count) {
  Type element = getElementTypeOrSelf(source);
  int64_t width = std::min(count, getWidestRun(element));
  if (isa<TensorType>(source.getType()))
    source = getBuffer(source, /*isReadOnly=*/true);
  Values elements;
  for (int64_t first = 0; first < count; first += width) {
    Values at = advance(b, place, first);
    if (width == 1) {
      elements.push_back(memref::LoadOp::create(b, source, at));
      continue;
    }
    auto type = VectorType::get(width, element);
    auto words = vector::LoadOp::create(b, type, source, at);
    words.setAlignment(getAlignment(type));
    for (int64_t lane = 0; lane < width; ++lane)
      elements.push_back(vector::ExtractOp::create(b, words, lane));
  }
  return elements;
}

void Kernel::store(ValueRange elements, Value buffer, ValueRange place) {
  Type element = getElementTypeOrSelf(buffer);
  auto count = static_cast<int64_t>(elements.size());
  int64_t width = std::min(count, getWidestRun(element));
  for (int64_t first = 0; first < count; first += width) {
    Values at = advance(b, place, first);
    if (width == 1) {
      memref::StoreOp::create(b, elements[first], buffer, at);
      continue;
    }
    auto type = VectorType::get(width, element);
    vector::StoreOp::create(b, pack(elements.slice(first, width)), buffer, at)
        .setAlignment(getAlignment(type));
  }
}

Value Kernel::pack(ValueRange elements) {
  auto count = static_cast<int64_t>(elements.size());
  Value packed = b.zero(VectorType::get(count, elements[0].getType()));
  for (int64_t lane = 0; lane < count; ++lane)
    packed = vector::InsertOp::create(b, elements[lane], packed, lane);
  return packed;
}

Values Kernel::mapRun(Num first, int64_t count,
                      function_ref<Value(Num, int64_t)> lane) {
  for (int64_t number = 0; number < count; ++number)
    run.push_back(first + number);
  Values elements;
  for (int64_t number = 0; number < count; ++number)
    elements.push_back(lane(b.of(run[number]), number));
  run.clear();
  return elements;
}

static int64_t getCost(linalg::GenericOp op) {
  int64_t reads = std::max<int64_t>(op.getNumDpsInputs() - 1, 0);
  for (Operation &inner : op.getBody()->without_terminator()) {
    if (inner.getNumRegions() != 0)
      return INT32_MAX;
    reads += isa<tensor::ExtractOp>(inner);
  }
  return 1 + getElementCost(op) + kReadCost * reads;
}

bool Kernel::isWorthInlining(Value tensor, Operation *producer) const {
  auto op = cast<linalg::GenericOp>(producer);
  if (!Body(op, 0).isElementwise())
    return false;
  if (op.getNumDpsInputs() == 0 && op.getBody()->without_terminator().empty())
    return true;
  return !isShared(tensor) && op->getBlock() == caller.getBlock() &&
         static_cast<double>(spent + getCost(op)) <=
             countHiddenInstructions(getChip(op));
}

Value Kernel::read(Value tensor, ValueRange place) {
  if (Value element = known.lookup(tensor))
    return element;
  Type type = getElementTypeOrSelf(tensor);
  if (tensor.getDefiningOp<tensor::EmptyOp>())
    return b.zero(type);
  if (SplatElementsAttr splat;
      type.isIntOrIndexOrFloat() && matchPattern(tensor, m_Constant(&splat)))
    return arith::ConstantOp::create(b, splat.getSplatValue<TypedAttr>());

  linalg::GenericOp op = getDenseProducer(tensor);
  if (op && (inlined.contains(op) || isWorthInlining(tensor, op))) {
    Body body(op, 0);
    Values loops =
        b.apply(inversePermutation(op.getIndexingMapsArray().back()), place);
    llvm::SaveAndRestore deeper(
        spent, inlined.contains(op) ? spent : spent + getCost(op));
    auto readOperand = [&](unsigned operand) -> Element {
      return {
          read(op->getOperand(operand), b.apply(body.getMap(operand), loops))};
    };
    return body.emit(b, body.getYielded(), loops, readOperand).value;
  }

  const auto *lane = place.empty() ? run.end() : llvm::find(run, place.back());
  if (lane == run.end() || getWidestRun(type) == 1 ||
      llvm::is_contained(place.drop_back(), *lane))
    return load(tensor, place, 1)[0];
  // Each lane makes the same load, and equal ops are merged later.
  Values first = place;
  first.back() = run.front();
  return load(tensor, first, run.size())[lane - run.begin()];
}
