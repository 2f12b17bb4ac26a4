// The gpu ops by which threads exchange values, for any type, any size of block
// and any set of threads. Upstream's lowerings assume whole, converged warps.

#include "Convergence.h"
#include "DeviceCode.h"

#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/Dialect/GPU/Utils/GPUUtils.h"
#include "mlir/Dialect/UB/IR/UBOps.h"
#include "raddle/Core/Chips/Chip.h"

using namespace mlir;
using namespace mlir::raddle;
using arith::CmpIPredicate;

static bool exchangesValues(Operation *op) {
  return isCollective(op) || isa<gpu::RotateOp, gpu::ShuffleOp>(op);
}

void raddle::splitCollectives(Operation *kernel) {
  kernel->walk([](Operation *op) {
    auto type = exchangesValues(op)
                    ? dyn_cast<VectorType>(op->getOperand(0).getType())
                    : nullptr;
    if (!type)
      return;
    ImplicitLocOpBuilder b(op->getLoc(), op);
    SmallVector<Value> lanes =
        vector::ToElementsOp::create(b, op->getOperand(0)).getElements();
    Operation *copy = nullptr;
    for (Value &lane : lanes) {
      copy = b.clone(*op);
      copy->setOperand(0, lane);
      lane = copy->getResult(0);
      lane.setType(type.getElementType());
    }
    SmallVector<Value> results = copy->getResults();
    results.front() = vector::FromElementsOp::create(b, type, lanes);
    IRRewriter(b).replaceOp(op, results);
  });
}

/// Passes each 32 bits of `value` through `move`.
static Value moveWords(ImplicitLocOpBuilder &b, Value value,
                       function_ref<Value(Value)> move) {
  Type type = value.getType();
  unsigned width = type.isIndex() ? 64 : type.getIntOrFloatBitWidth();
  Type bits = b.getIntegerType(width);
  Type wide = b.getIntegerType(llvm::alignTo(width, 32));
  auto resize = [&](Value own, Type to) {
    return convertScalarToDtype(b, b.getLoc(), own, to,
                                /*isUnsignedCast=*/true);
  };
  value = resize(type.isIndex() ? arith::IndexCastOp::create(b, bits, value)
                                : b.createOrFold<arith::BitcastOp>(bits, value),
                 wide);
  Value moved = arith::ConstantIntOp::create(b, wide, 0);
  for (unsigned first = 0; first < width; first += 32) {
    Value shift = arith::ConstantIntOp::create(b, wide, first);
    Value word = move(
        resize(b.createOrFold<arith::ShRUIOp>(value, shift), b.getI32Type()));
    moved = b.createOrFold<arith::OrIOp>(
        b.createOrFold<arith::ShLIOp>(resize(word, wide), shift), moved);
  }
  moved = resize(moved, bits);
  return type.isIndex() ? arith::IndexCastOp::create(b, type, moved)
                        : b.createOrFold<arith::BitcastOp>(type, moved);
}

namespace {
/// A value that some threads lack. A null flag says that all have it.
struct Partial {
  Value value, isPresent;
};

class CollectiveExpander {
public:
  CollectiveExpander(Operation *kernel, ArrayRef<OpFoldResult> block);

  Value expand(Operation *op, Value isOn);
  void expandShuffle(Operation *op);

private:
  using CombineFn = function_ref<Value(Value, Value)>;

  Value constant(int64_t value) {
    return arith::ConstantIntOp::create(b, value, 32);
  }
  Value isBelow(Value lhs, Value rhs) {
    return b.createOrFold<arith::CmpIOp>(CmpIPredicate::ult, lhs, rhs);
  }
  Value read(Value value, Value from,
             NVVM::ShflKind kind = NVVM::ShflKind::idx);
  Partial combine(Partial lhs, Partial rhs, CombineFn both);
  Partial reduceWarp(Partial own, int64_t size, int64_t stride, CombineFn both);
  Value reduceBlock(Partial own, CombineFn both);

  ImplicitLocOpBuilder b;
  /// These are `i32`. `lanes` counts the threads of this warp.
  Value lane, warp, warps, lanes, members;
  bool hasWholeWarps = false;
};
} // namespace

CollectiveExpander::CollectiveExpander(Operation *kernel,
                                       ArrayRef<OpFoldResult> block)
    : b(kernel->getLoc(), &kernel->getRegion(0).front().front()) {
  auto narrow = [&](OpFoldResult index) {
    return b.createOrFold<arith::IndexCastOp>(
        b.getI32Type(), getValueOrCreateConstantIndexOp(b, b.getLoc(), index));
  };
  Value thread = constant(0);
  Value threads = constant(1);
  for (auto [dimension, size] : llvm::enumerate(block)) {
    Value id =
        gpu::ThreadIdOp::create(b, static_cast<gpu::Dimension>(dimension));
    if (!isOneInteger(size))
      thread = b.createOrFold<arith::AddIOp>(
          b.createOrFold<arith::MulIOp>(narrow(id), threads), thread);
    threads = b.createOrFold<arith::MulIOp>(narrow(size), threads);
  }
  Value size = constant(kWarpSize);
  lane = arith::RemUIOp::create(b, thread, size);
  warp = arith::DivUIOp::create(b, thread, size);
  warps = b.createOrFold<arith::CeilDivUIOp>(threads, size);
  hasWholeWarps = getConstantIntValue(threads).value_or(1) % kWarpSize == 0;
  lanes = hasWholeWarps
              ? size
              : arith::MinUIOp::create(
                    b,
                    arith::SubIOp::create(
                        b, threads, arith::SubIOp::create(b, thread, lane)),
                    size);
  members = b.createOrFold<arith::ShRUIOp>(
      constant(-1), b.createOrFold<arith::SubIOp>(size, lanes));
}

Value CollectiveExpander::read(Value value, Value from, NVVM::ShflKind kind) {
  return moveWords(b, value, [&](Value word) -> Value {
    return NVVM::ShflOp::create(b, word.getType(), members, word, from,
                                constant(kWarpSize - 1), kind, UnitAttr());
  });
}

Partial CollectiveExpander::combine(Partial lhs, Partial rhs, CombineFn both) {
  Partial all{both(lhs.value, rhs.value), nullptr};
  if (rhs.isPresent)
    all.value = arith::SelectOp::create(b, rhs.isPresent, all.value, lhs.value);
  if (lhs.isPresent) {
    all.value = arith::SelectOp::create(b, lhs.isPresent, all.value, rhs.value);
    all.isPresent = arith::OrIOp::create(b, lhs.isPresent, rhs.isPresent);
  }
  return all;
}

/// Over each cluster of `size` lanes that lie `stride` apart. Its first lane
/// gathers the others in their order, and tells them.
Partial CollectiveExpander::reduceWarp(Partial own, int64_t size,
                                       int64_t stride, CombineFn both) {
  for (int64_t distance = stride; distance < size * stride; distance *= 2) {
    Value from = arith::AddIOp::create(b, lane, constant(distance));
    Partial other{nullptr, hasWholeWarps ? Value() : isBelow(from, lanes)};
    from = arith::SelectOp::create(b, isBelow(from, lanes), from, lane);
    other.value = read(own.value, from);
    if (own.isPresent) {
      Value isThere = read(own.isPresent, from);
      other.isPresent = other.isPresent
                            ? arith::AndIOp::create(b, other.isPresent, isThere)
                            : isThere;
    }
    own = combine(own, other, both);
  }
  Value first =
      arith::AndIOp::create(b, lane, constant(~((size - 1) * stride)));
  return {read(own.value, first),
          own.isPresent ? read(own.isPresent, first) : Value()};
}

Value CollectiveExpander::reduceBlock(Partial own, CombineFn both) {
  own = reduceWarp(own, kWarpSize, 1, both);
  SmallVector<Value> parts = {own.value};
  if (own.isPresent)
    parts.push_back(own.isPresent);
  SmallVector<Value> buffers =
      llvm::map_to_vector(parts, [&](Value part) -> Value {
        return memref::AllocOp::create(
            b, MemRefType::get(kWarpSize, part.getType(),
                               MemRefLayoutAttrInterface(),
                               b.getAttr<gpu::AddressSpaceAttr>(
                                   gpu::AddressSpace::Workgroup)));
      });
  auto toIndex = [&](Value number) {
    return b.createOrFold<arith::IndexCastOp>(b.getIndexType(), number);
  };
  auto leads = scf::IfOp::create(b, isBelow(lane, constant(1)));
  b.setInsertionPointToStart(leads.thenBlock());
  for (auto [part, buffer] : llvm::zip_equal(parts, buffers))
    memref::StoreOp::create(b, part, buffer, toIndex(warp));
  b.setInsertionPointAfter(leads);
  gpu::BarrierOp::create(b);

  auto load = [&](Value number) {
    return llvm::map_to_vector(buffers, [&](Value buffer) -> Value {
      return memref::LoadOp::create(b, buffer, toIndex(number));
    });
  };
  auto toPartial = [](ValueRange values) {
    return Partial{values[0], values.size() > 1 ? values[1] : Value()};
  };
  SmallVector<Value> start = load(constant(0));
  Value one = constant(1);
  auto loop =
      scf::ForOp::create(b, one, warps, one, start,
                         [](OpBuilder &, Location, Value, ValueRange) {});
  b.setInsertionPointToStart(loop.getBody());
  Partial next = combine(toPartial(loop.getRegionIterArgs()),
                         toPartial(load(loop.getInductionVar())), both);
  scf::YieldOp::create(
      b,
      ArrayRef<Value>({next.value, next.isPresent}).take_front(parts.size()));
  // The next one, or the next trip, writes these buffers again.
  b.setInsertionPointAfter(loop);
  gpu::BarrierOp::create(b);
  return loop.getResult(0);
}

Value CollectiveExpander::expand(Operation *op, Value isOn) {
  b.setInsertionPoint(op);
  b.setLoc(op->getLoc());
  Partial own{op->getOperand(0), isOn};
  if (auto broadcast = dyn_cast<gpu::SubgroupBroadcastOp>(op)) {
    auto keepFirst = [](Value first, Value) { return first; };
    if (!broadcast.getLane() && isOn)
      return reduceWarp(own, kWarpSize, 1, keepFirst).value;
    // A thread that is off names no lane, but its value may be asked for.
    Value from = broadcast.getLane() ? broadcast.getLane() : constant(0);
    return read(own.value,
                isOn ? arith::SelectOp::create(b, isOn, from, lane) : from);
  }

  auto block = dyn_cast<gpu::AllReduceOp>(op);
  auto subgroup = dyn_cast<gpu::SubgroupReduceOp>(op);
  auto both = [&](Value lhs, Value rhs) {
    if (std::optional<gpu::AllReduceOperation> kind =
            block ? block.getOp() : subgroup.getOp())
      return vector::makeArithReduction(
          b, b.getLoc(), gpu::convertReductionKind(*kind), lhs, rhs);
    Block &body = block.getBody().front();
    IRMapping mapping;
    mapping.map(body.getArguments(), ValueRange{lhs, rhs});
    for (Operation &inner : body.without_terminator())
      b.clone(inner, mapping);
    return mapping.lookupOrDefault(body.getTerminator()->getOperand(0));
  };
  if (block)
    return reduceBlock(own, both);

  int64_t stride = subgroup.getClusterStride();
  int64_t size =
      std::min<int64_t>(subgroup.getClusterSize().value_or(kWarpSize),
                        std::max<int64_t>(kWarpSize / stride, 1));
  if (!hasWholeWarps || isOn)
    return reduceWarp(own, size, stride, both).value;
  for (int64_t distance = stride; distance < size * stride; distance *= 2)
    own.value = both(own.value,
                     read(own.value, constant(distance), NVVM::ShflKind::bfly));
  return own.value;
}

/// Leaves upstream only shuffles of `i32`.
void CollectiveExpander::expandShuffle(Operation *op) {
  b.setInsertionPoint(op);
  b.setLoc(op->getLoc());
  auto shuffle = dyn_cast<gpu::ShuffleOp>(op);
  Value offset, width;
  if (shuffle) {
    offset = shuffle.getOffset();
    width = shuffle.getWidth();
  } else {
    auto rotation = cast<gpu::RotateOp>(op);
    width = constant(rotation.getWidth());
    offset = arith::RemUIOp::create(
        b, arith::AddIOp::create(b, lane, constant(rotation.getOffset())),
        width);
  }
  gpu::ShuffleMode mode = shuffle ? shuffle.getMode() : gpu::ShuffleMode::IDX;
  Value isValid = shuffle ? Value() : isBelow(lane, width);
  // Upstream takes the lanes of a narrower `up` to be the warp's last ones.
  if (mode == gpu::ShuffleMode::UP && !isConstantIntValue(width, kWarpSize)) {
    Value source = arith::SubIOp::create(b, lane, offset);
    isValid = isBelow(source, width);
    offset = arith::SelectOp::create(b, isValid, source, lane);
    mode = gpu::ShuffleMode::IDX;
  }
  Value value = moveWords(b, op->getOperand(0), [&](Value word) {
    auto own = gpu::ShuffleOp::create(b, word, offset, width, mode);
    isValid = isValid ? isValid : own.getValid();
    return own.getShuffleResult();
  });
  IRRewriter(b).replaceOp(op, {value, isValid});
}

void raddle::expandCollectives(Operation *kernel,
                               ArrayRef<OpFoldResult> block) {
  SmallVector<Operation *> exchanges;
  kernel->walk([&](Operation *op) {
    if (exchangesValues(op))
      exchanges.push_back(op);
  });
  if (exchanges.empty())
    return;
  CollectiveExpander expander(kernel, block);
  for (Operation *op : exchanges)
    if (!isCollective(op))
      expander.expandShuffle(op);
  // A flag may be another's result, so the ops stay until all are expanded.
  auto flags = makeConvergent(kernel->getRegion(0).front());
  SmallVector<Value> values;
  for (auto [op, isOn] : flags)
    values.push_back(expander.expand(op, isOn));
  for (auto [op, value] :
       llvm::zip_equal(llvm::make_first_range(flags), values))
    op->getResult(0).replaceAllUsesWith(value);
  for (Operation *op : llvm::make_first_range(flags))
    op->erase();
}
