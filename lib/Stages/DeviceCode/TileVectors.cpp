// Sends the user's vector code down the tile route, where
// threads share each vector and move 16 bytes at a time.
//
// A block runs a batch of a parallel nest's points at once. So every value gets
// a leading dimension for the batch: an `index` becomes `vector<16xindex>`, and
// a `vector<4x8xf32>` becomes `vector<16x4x8xf32>`. Sizes round up to powers of
// two, and masks turn the extra lanes off. They also turn off a point that has
// failed an assertion, for its threads must go on.

#include "DeviceCode.h"
#include "Lanes.h"
#include "TilePlan.h"

#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/UB/IR/UBOps.h"
#include "mlir/Dialect/Utils/IndexingUtils.h"
#include "mlir/IR/Matchers.h"
#include "raddle/Core/Builder/Checks.h"
#include "raddle/Core/Chips/Chip.h"
#include "raddle/Core/Dialect/Ops.h"
#include "raddle/Core/Formula/LoopNest.h"
#include "llvm/ADT/TypeSwitch.h"
#include "llvm/Support/SaveAndRestore.h"

using namespace mlir;
using namespace mlir::raddle;
using arith::CmpIPredicate;
using Shape = SmallVector<int64_t>;

constexpr int64_t kBatchThreads = 128;
constexpr int64_t kMaxWarps = 8;

static Shape getAllDims(ArrayRef<int64_t> shape) {
  return llvm::to_vector_of<int64_t>(llvm::seq(shape.size()));
}

namespace {
/// Builds one variant, whose accesses move `width` elements.
class Tiler {
public:
  Tiler(const TilePlan &plan, const ImplicitLocOpBuilder &host, int64_t width);
  scf::ForallOp run();

private:
  /// Like HostBuffer, but its numbers are tiles, with one for each point.
  using View = HostBuffer;

  VectorType getType(ArrayRef<int64_t> shape, Type element) const;
  Value reshape(Value tile, ArrayRef<int64_t> shape);
  Value expand(Value tile, ArrayRef<int64_t> shape);
  Value splat(Attribute value, ArrayRef<int64_t> shape = {});
  Value get(OpFoldResult value);
  Value getComparable(OpFoldResult index);
  Value getCoordinate(ArrayRef<int64_t> shape, size_t dim);
  Value restrict(Value mask, Value index, Value end, CmpIPredicate predicate);
  Value advance(Value position, Value index, Value stride);

  View getView(Value buffer);
  View takeSlice(memref::SubViewOp op);
  Value getMask(const LaneAccess &access);
  void access(Operation *op, const LaneAccess &access);
  Value createMask(ArrayRef<int64_t> shape, ArrayRef<OpFoldResult> ends);
  Value dropExtraLanes(Value mask, ArrayRef<int64_t> shape,
                       ArrayRef<int64_t> dims);
  Value permute(Value tile, ArrayRef<int64_t> order);
  Value reduce(Value source, ArrayRef<int64_t> shape, Value mask, Value start,
               vector::CombiningKind kind, ArrayRef<int64_t> dims);
  Value contract(vector::ContractionOp op);
  Value compare(arith::CmpIOp op);
  Value applyElementwise(Operation *op);
  Value compute(Operation *op);
  void check(cf::AssertOp op);
  void repeat(scf::ForOp loop);
  void emit(Operation *op);
  void definePoint(Value block, Value points);

  const TilePlan &plan;
  /// `entry` stands before all loops of the kernel.
  ImplicitLocOpBuilder host, entry, b;
  int64_t width, batch = 1;
  DenseMap<Value, Value> tiles;
  /// Which of the batch's points exist, and have passed their assertions.
  Value live;
  /// The buffers that were touched since the last barrier, and whether written.
  DenseMap<Value, bool> pending;
};
} // namespace

Tiler::Tiler(const TilePlan &plan, const ImplicitLocOpBuilder &host,
             int64_t width)
    : plan(plan), host(host), entry(host), b(host), width(width) {
  if (plan.nest)
    batch = std::max<int64_t>(kBatchThreads * width / plan.elements, 1);
}

VectorType Tiler::getType(ArrayRef<int64_t> shape, Type element) const {
  Shape sizes = roundUpShape(shape);
  sizes.insert(sizes.begin(), batch);
  return VectorType::get(sizes, element);
}

Value Tiler::reshape(Value tile, ArrayRef<int64_t> shape) {
  VectorType type = getType(shape, getElementTypeOrSelf(tile));
  return tile.getType() == type ? tile
                                : vector::ShapeCastOp::create(b, type, tile);
}

/// Broadcasts the value of each point.
Value Tiler::expand(Value tile, ArrayRef<int64_t> shape) {
  Shape own(getLaneShape(tile).drop_front());
  own.insert(own.begin(), shape.size() - own.size(), 1);
  tile = reshape(tile, own);
  VectorType type = getType(shape, getElementTypeOrSelf(tile));
  return tile.getType() == type ? tile
                                : vector::BroadcastOp::create(b, type, tile);
}

Value Tiler::splat(Attribute value, ArrayRef<int64_t> shape) {
  return arith::ConstantOp::create(
      b, DenseElementsAttr::get(
             getType(shape, cast<TypedAttr>(value).getType()), value));
}

Value Tiler::get(OpFoldResult value) {
  if (auto constant = dyn_cast<Attribute>(value))
    return splat(b.getIndexAttr(cast<IntegerAttr>(constant).getInt()));
  auto scalar = cast<Value>(value);
  if (Value tile = tiles.lookup(scalar))
    return tile;
  // The product shows the distributor what the host has checked.
  Value shown = scalar;
  if (width > 1 && plan.alignments.contains(scalar)) {
    Value factor = arith::ConstantIndexOp::create(host, width);
    shown = arith::MulIOp::create(
        entry, arith::DivSIOp::create(host, scalar, factor), factor);
  }
  return tiles[scalar] = vector::BroadcastOp::create(
             entry, getType({}, scalar.getType()), shown);
}

/// Clamps an index, so that its difference from a small one cannot wrap.
Value Tiler::getComparable(OpFoldResult index) {
  Value tile = get(index);
  auto value = dyn_cast<Value>(index);
  if (!value || !plan.mayBeHuge(value))
    return tile;
  constexpr int64_t kLimit = int64_t{1} << 61;
  ArrayRef<int64_t> shape = getLaneShape(value);
  tile = arith::MinSIOp::create(b, tile, splat(b.getIndexAttr(kLimit), shape));
  return arith::MaxSIOp::create(b, tile, splat(b.getIndexAttr(-kLimit), shape));
}

Value Tiler::getCoordinate(ArrayRef<int64_t> shape, size_t dim) {
  VectorType type = getType(shape, b.getIndexType());
  Shape alone(type.getRank(), 1);
  alone[dim + 1] = type.getDimSize(dim + 1);
  Value step = vector::StepOp::create(
      b, VectorType::get(alone[dim + 1], b.getIndexType()));
  step = vector::ShapeCastOp::create(
      b, VectorType::get(alone, b.getIndexType()), step);
  return vector::BroadcastOp::create(b, type, step);
}

/// `end` has one number for each point. A null mask is all true.
Value Tiler::restrict(Value mask, Value index, Value end,
                      CmpIPredicate predicate) {
  Value holds = arith::CmpIOp::create(
      b, predicate, index, expand(end, getLaneShape(index).drop_front()));
  return mask ? arith::AndIOp::create(b, mask, holds) : holds;
}

Value Tiler::advance(Value position, Value index, Value stride) {
  stride = expand(stride, getLaneShape(index).drop_front());
  return arith::AddIOp::create(b, position,
                               arith::MulIOp::create(b, index, stride));
}

Tiler::View Tiler::getView(Value buffer) {
  if (plan.ops.contains(buffer.getDefiningOp()))
    return takeSlice(buffer.getDefiningOp<memref::SubViewOp>());
  View view = plan.buffers.lookup(buffer);
  view.offset = get(view.offset);
  for (Value &number : llvm::concat<Value>(view.sizes, view.strides))
    number = get(number);
  return view;
}

Tiler::View Tiler::takeSlice(memref::SubViewOp op) {
  View source = getView(op.getSource());
  View view{source.flat, source.offset, {}, {}};
  llvm::SmallBitVector dropped = op.getDroppedDims();
  for (auto [dim, offset, size, step] : llvm::enumerate(
           op.getMixedOffsets(), op.getMixedSizes(), op.getMixedStrides())) {
    view.offset = advance(view.offset, get(offset), source.strides[dim]);
    if (dropped[dim])
      continue;
    view.sizes.push_back(get(size));
    view.strides.push_back(
        arith::MulIOp::create(b, source.strides[dim], get(step)));
  }
  return view;
}

/// A transfer's mask follows the dimensions of memory, not of the vector.
Value Tiler::getMask(const LaneAccess &access) {
  Value mask = expand(live, getLaneShape(access.data));
  if (!access.mask)
    return mask;
  Shape order;
  for (std::optional<unsigned> dim : access.dims)
    order.push_back(llvm::count_if(
        access.dims, [&](std::optional<unsigned> own) { return own < dim; }));
  return arith::AndIOp::create(b, mask, permute(get(access.mask), order));
}

Value Tiler::permute(Value tile, ArrayRef<int64_t> order) {
  if (llvm::is_sorted(order))
    return tile;
  Shape withBatch = {0};
  for (int64_t dim : order)
    withBatch.push_back(dim + 1);
  return vector::TransposeOp::create(b, tile, withBatch);
}

/// Turns off the lanes that rounding up has added along `dims`.
Value Tiler::dropExtraLanes(Value mask, ArrayRef<int64_t> shape,
                            ArrayRef<int64_t> dims) {
  for (int64_t dim : dims) {
    if (llvm::isPowerOf2_64(shape[dim]))
      continue;
    Value lane = getCoordinate(shape, dim);
    mask = restrict(mask, lane, get(b.getIndexAttr(shape[dim])),
                    CmpIPredicate::slt);
  }
  return mask;
}

void Tiler::access(Operation *op, const LaneAccess &access) {
  View view = getView(access.buffer);
  ArrayRef<int64_t> shape = getLaneShape(access.data);
  Value position = view.offset;
  for (auto [index, stride] : llvm::zip_equal(access.indices, view.strides))
    position = advance(position, get(index), stride);
  position = expand(position, shape);
  Value mask = dropExtraLanes(getMask(access), shape, getAllDims(shape));
  std::optional<size_t> contiguous;
  if (access.offsets) {
    Value offsets = get(access.offsets);
    if (offsets.getType() != position.getType())
      offsets = arith::IndexCastOp::create(b, position.getType(), offsets);
    position = advance(position, offsets, view.strides.back());
    contiguous = shape.size();
  }
  for (auto [own, dim] : llvm::enumerate(access.dims)) {
    if (!dim)
      continue;
    Value lane = getCoordinate(shape, own);
    position = advance(position, lane, view.strides[*dim]);
    if (!access.isInBounds[own]) {
      Value start = expand(getComparable(access.indices[*dim]), shape);
      lane = arith::AddIOp::create(b, lane, start);
      mask = restrict(mask, lane, view.sizes[*dim], CmpIPredicate::slt);
      mask = restrict(mask, lane, get(b.getIndexAttr(0)), CmpIPredicate::sge);
    }
    if (*dim + 1 == access.indices.size())
      contiguous = own + 1;
  }
  auto anchor = [&](Value tile) -> Value {
    if (shape.empty())
      return tile;
    return AnchorOp::create(b, tile.getType(), tile, contiguous.value_or(0),
                            contiguous ? width : 1);
  };

  bool writes = op->getNumResults() == 0;
  if (pending.lookup(view.flat) || (writes && pending.contains(view.flat))) {
    gpu::BarrierOp::create(b);
    pending.clear();
  }
  pending[view.flat] = writes;
  Value zero = arith::ConstantIndexOp::create(b, 0);
  if (writes) {
    vector::ScatterOp::create(b, Type(), view.flat, ValueRange(zero), position,
                              mask, anchor(get(access.data)), IntegerAttr());
    return;
  }
  Type element = getElementTypeOrSelf(access.data);
  Value fill = access.fill ? expand(get(access.fill), shape)
                           : splat(b.getZeroAttr(element), shape);
  tiles[access.data] = anchor(vector::GatherOp::create(
      b, getType(shape, element), view.flat, zero, position, mask, fill));
}

Value Tiler::createMask(ArrayRef<int64_t> shape, ArrayRef<OpFoldResult> ends) {
  Value mask;
  for (auto [dim, end] : llvm::enumerate(ends)) {
    Value lane = getCoordinate(shape, dim);
    mask = restrict(mask, lane, getComparable(end), CmpIPredicate::slt);
  }
  return mask;
}

/// `mask` may be null.
Value Tiler::reduce(Value source, ArrayRef<int64_t> shape, Value mask,
                    Value start, vector::CombiningKind kind,
                    ArrayRef<int64_t> dims) {
  TypedAttr identity = getIdentity(kind, getElementTypeOrSelf(source));
  if (Value on = dropExtraLanes(mask, shape, dims))
    source = arith::SelectOp::create(b, on, source, splat(identity, shape));
  SmallVector<int64_t> along;
  Shape kept;
  for (auto [dim, size] : llvm::enumerate(shape)) {
    if (llvm::is_contained(dims, dim))
      along.push_back(dim + 1);
    else
      kept.push_back(size);
  }
  Value folded = vector::ShapeCastOp::create(
      b, getType(kept, identity.getType()),
      ReduceOp::create(b, source, along, kind).getResult(0));
  return start ? vector::makeArithReduction(b, b.getLoc(), kind, folded, start)
               : folded;
}

/// Forms every product in one tile, and sums that.
Value Tiler::contract(vector::ContractionOp op) {
  Shape space;
  op.getIterationBounds(space);
  SmallVector<AffineMap> maps = op.getIndexingMapsArray();
  // An operand's dimensions, in the order of the loops.
  auto getOrder = [&](unsigned number) {
    Shape order = getAllDims(getLaneShape(op->getOperand(number)));
    llvm::sort(order, [&](int64_t lhs, int64_t rhs) {
      return maps[number].getDimPosition(lhs) <
             maps[number].getDimPosition(rhs);
    });
    return order;
  };
  auto getSorted = [&](unsigned number) {
    return permute(get(op->getOperand(number)), getOrder(number));
  };
  Type element = getElementTypeOrSelf(op.getAcc());
  auto getFactor = [&](unsigned number) {
    Value tile = getSorted(number);
    Type wide = cast<VectorType>(tile.getType()).clone(element);
    if (tile.getType() != wide && isa<FloatType>(element))
      tile = arith::ExtFOp::create(b, wide, tile);
    else if (tile.getType() != wide)
      tile = arith::ExtSIOp::create(b, wide, tile);
    Shape shape = space;
    for (auto [loop, size] : llvm::enumerate(shape))
      size = maps[number].isFunctionOfDim(loop) ? size : 1;
    return expand(reshape(tile, shape), space);
  };
  Value lhs = getFactor(0);
  Value rhs = getFactor(1);
  Value products = isa<FloatType>(element)
                       ? arith::MulFOp::create(b, lhs, rhs).getResult()
                       : arith::MulIOp::create(b, lhs, rhs).getResult();
  Shape summed = llvm::filter_to_vector(getAllDims(space), [&](int64_t loop) {
    return !maps[2].isFunctionOfDim(loop);
  });
  auto masking = dyn_cast<vector::MaskOp>(op->getParentOp());
  Value mask = masking ? get(masking.getMask()) : Value();
  Value sums =
      reduce(products, space, mask, getSorted(2), op.getKind(), summed);
  return permute(sums, invertPermutationVector(getOrder(2)));
}

Value Tiler::compare(arith::CmpIOp op) {
  if (!getElementTypeOrSelf(op.getLhs()).isIndex() ||
      !llvm::is_contained({CmpIPredicate::slt, CmpIPredicate::sle,
                           CmpIPredicate::sgt, CmpIPredicate::sge},
                          op.getPredicate()))
    return applyElementwise(op);
  auto huge = llvm::count_if(op->getOperands(),
                             [&](Value side) { return plan.mayBeHuge(side); });
  // Bounds keep accesses wide, which plain comparisons of integers do not.
  bool keepsBounds = huge == 0 || (huge == 1 && !getLaneShape(op).empty());
  auto getSide = [&](Value side) -> Value {
    if (keepsBounds)
      return getComparable(side);
    return arith::IndexCastOp::create(
        b, getType(getLaneShape(side), b.getI64Type()), get(side));
  };
  Value lhs = getSide(op.getLhs());
  return arith::CmpIOp::create(b, op.getPredicate(), lhs, getSide(op.getRhs()));
}

Value Tiler::applyElementwise(Operation *op) {
  ArrayRef<int64_t> shape = getLaneShape(op->getResult(0));
  Type element = getElementTypeOrSelf(op->getResult(0));
  SmallVector<Value> operands;
  for (Value operand : op->getOperands())
    operands.push_back(expand(get(operand), shape));
  if (isa<vector::FMAOp>(op))
    return math::FmaOp::create(b, operands[0], operands[1], operands[2]);
  // A point that is off holds anything, and must not divide by 0.
  if (isIntegerDivision(op) && !matchPattern(op->getOperand(1), m_NonZero())) {
    Value isZero = arith::CmpIOp::create(b, CmpIPredicate::eq, operands[1],
                                         splat(b.getZeroAttr(element), shape));
    operands[1] = arith::SelectOp::create(
        b, isZero, splat(b.getOneAttr(element), shape), operands[1]);
  }
  Operation *copy = b.clone(*op);
  copy->setOperands(operands);
  Value result = copy->getResult(0);
  result.setType(getType(shape, element));
  // The distributor widens an integer only once it is part of a position.
  if (isa<arith::IndexCastOp>(op) && element.isIndex())
    return arith::AddIOp::create(b, result, splat(b.getIndexAttr(0), shape));
  return result;
}

Value Tiler::compute(Operation *op) {
  ArrayRef<int64_t> shape = getLaneShape(op->getResult(0));
  Type element = getElementTypeOrSelf(op->getResult(0));
  return TypeSwitch<Operation *, Value>(op)
      .Case([&](arith::ConstantOp constant) {
        auto lanes = dyn_cast<SplatElementsAttr>(constant.getValue());
        return splat(lanes ? lanes.getSplatValue<TypedAttr>()
                           : constant.getValue(),
                     shape);
      })
      .Case([&](ub::PoisonOp) { return splat(b.getZeroAttr(element), shape); })
      .Case([&](memref::DimOp dim) {
        return getView(dim.getSource())
            .sizes[dim.getConstantIndex().value_or(0)];
      })
      .Case([&](vector::StepOp) { return getCoordinate(shape, 0); })
      .Case([&](vector::CreateMaskOp) {
        return createMask(shape, getAsOpFoldResult(op->getOperands()));
      })
      .Case([&](vector::ConstantMaskOp mask) {
        return createMask(shape, getAsIndexOpFoldResult(
                                     b.getContext(), mask.getMaskDimSizes()));
      })
      .Case([&](vector::BroadcastOp) {
        return expand(get(op->getOperand(0)), shape);
      })
      .Case([&](vector::ShapeCastOp) {
        return reshape(get(op->getOperand(0)), shape);
      })
      .Case([&](vector::TransposeOp transpose) {
        return permute(get(op->getOperand(0)), transpose.getPermutation());
      })
      .Case<vector::ContractionOp, vector::MaskOp>(
          [&](auto) { return contract(getContraction(op)); })
      .Case([&](vector::MultiDimReductionOp reduction) {
        Value source = reduction.getSource();
        return reduce(get(source), getLaneShape(source), nullptr,
                      get(reduction.getAcc()), reduction.getKind(),
                      reduction.getReductionDims());
      })
      .Case([&](vector::ReductionOp reduction) {
        ArrayRef<int64_t> lanes = getLaneShape(reduction.getVector());
        Value start = reduction.getAcc();
        return reduce(get(reduction.getVector()), lanes, nullptr,
                      start ? get(start) : start, reduction.getKind(),
                      getAllDims(lanes));
      })
      .Case([&](arith::CmpIOp comparison) { return compare(comparison); })
      .Default([&](Operation *) { return applyElementwise(op); });
}

void Tiler::check(cf::AssertOp op) {
  Value lanes = getAssertedLanes(op);
  bool isPerLane = lanes && plan.ops.contains(op.getArg().getDefiningOp());
  Value condition = isPerLane ? lanes : op.getArg();
  ArrayRef<int64_t> shape = getLaneShape(condition);
  Value holds = get(condition);
  Value on = dropExtraLanes(expand(live, shape), shape, getAllDims(shape));
  AssertOp::create(
      b,
      arith::SelectOp::create(b, on, holds, splat(b.getBoolAttr(true), shape)),
      op.getMsg());
  // What the check of a lane guards is masked already.
  if (!lanes)
    live = arith::AndIOp::create(b, live, holds);
}

/// Counts the trips from 0, so that the distributor sees the step's factors.
void Tiler::repeat(scf::ForOp loop) {
  auto getAll = [&](ValueRange values) {
    return llvm::map_to_vector(values, [&](Value own) { return get(own); });
  };
  auto defineAll = [&](ValueRange values, ValueRange own) {
    for (auto [value, tile] : llvm::zip_equal(values, own))
      tiles[value] = tile;
  };
  // A trip meets what the one before it left, and there may be no trip.
  loop.walk([&](Operation *op) {
    if (std::optional<LaneAccess> access = describeAccess(op))
      pending[plan.getHostBuffer(access->buffer).flat] |=
          op->getNumResults() == 0;
  });
  DenseMap<Value, bool> around = pending;
  // What a trip asserts guards only that trip.
  llvm::SaveAndRestore liveOutside(live);

  ParallelNest::Axis axis = getAxis(loop);
  Value zero = arith::ConstantIndexOp::create(b, 0);
  Value one = arith::ConstantIndexOp::create(b, 1);
  Value trips = axis.countTrips(host);
  auto copy =
      scf::ForOp::create(b, zero, trips, one, getAll(loop.getInitArgs()),
                         [](OpBuilder &, Location, Value, ValueRange) {});
  b.setInsertionPointToStart(copy.getBody());
  Value trip = vector::BroadcastOp::create(b, getType({}, b.getIndexType()),
                                           copy.getInductionVar());
  Value first = get(axis.first);
  Value variable = advance(first, trip, get(axis.step));
  tiles[axis.variable] = variable;
  defineAll(loop.getRegionIterArgs(), copy.getRegionIterArgs());
  for (Operation &op : loop.getBody()->without_terminator())
    emit(&op);
  scf::YieldOp::create(b, getAll(loop.getYieldedValues()));
  b.setInsertionPointAfter(copy);
  defineAll(loop.getResults(), copy.getResults());
  pending = around;
}

void Tiler::emit(Operation *op) {
  b.setLoc(op->getLoc());
  if (std::optional<LaneAccess> described = describeAccess(op)) {
    access(op, *described);
  } else if (auto loop = dyn_cast<scf::ForOp>(op)) {
    repeat(loop);
  } else if (auto assertion = dyn_cast<cf::AssertOp>(op)) {
    check(assertion);
  } else if (!isa<memref::SubViewOp>(op) && !onlyFeedsChecks(op)) {
    Value tile = compute(op);
    tiles[op->getResult(0)] = tile;
  }
}

void Tiler::definePoint(Value block, Value points) {
  Value point = vector::StepOp::create(b, getType({}, b.getIndexType()));
  Value first = get(block);
  point = advance(point, first, get(b.getIndexAttr(batch)));
  live = restrict(nullptr, point, get(points), CmpIPredicate::slt);
  if (!plan.nest)
    return;
  SmallVector<ParallelNest::Axis> axes = plan.nest->getAxes();
  for (const ParallelNest::Axis &axis : llvm::reverse(axes)) {
    Value trip = point;
    if (&axis != axes.begin()) {
      // There is no launch without points, but a constant 0 must not divide.
      Value trips = axis.countTrips(host);
      trips = get(host.createOrFold<arith::MaxSIOp>(
          trips, arith::ConstantIndexOp::create(host, 1)));
      point = arith::DivUIOp::create(b, point, trips);
      trip = arith::SubIOp::create(b, trip,
                                   arith::MulIOp::create(b, point, trips));
    }
    Value start = get(axis.first);
    Value variable = advance(start, trip, get(axis.step));
    tiles[axis.variable] = variable;
  }
}

scf::ForallOp Tiler::run() {
  Value points = plan.nest ? plan.nest->countPoints(host)
                           : arith::ConstantIndexOp::create(host, 1);
  Value blocks = host.createOrFold<arith::CeilDivUIOp>(
      points, arith::ConstantIndexOp::create(host, batch));
  int64_t warps = std::clamp<int64_t>(
      batch * plan.elements / (width * kWarpSize), 1, kMaxWarps);
  scf::ForallOp grid =
      createGrid(host, blocks, Route::Map, {batch, plan.elements}, warps);
  host.setInsertionPoint(grid);
  b.setInsertionPointToStart(grid.getBody());
  entry.setInsertionPoint(arith::ConstantIndexOp::create(b, 0));
  definePoint(grid.getInductionVar(0), points);
  for (Operation *op : llvm::concat<Operation *const>(plan.imports, plan.body))
    emit(op);
  return grid;
}

SmallVector<scf::ForallOp> raddle::tileVectors(ArrayRef<Operation *> ops,
                                               const BufferAliases &aliases,
                                               Obstacle &obstacle) {
  std::optional<TilePlan> made = TilePlan::make(ops, aliases, obstacle);
  if (!made)
    return {};
  const TilePlan &plan = *made;
  ImplicitLocOpBuilder host(ops.front()->getLoc(), ops.front());
  int64_t width = std::min(kMaxAccessBytes / plan.elementBytes, plan.elements);
  SmallVector<scf::ForallOp> kernels;
  if (width > 1 && !plan.alignments.empty()) {
    Value zero = arith::ConstantIndexOp::create(host, 0);
    Value bits = zero;
    for (Value number : plan.alignments)
      bits = host.createOrFold<arith::OrIOp>(number, bits);
    bits = arith::AndIOp::create(
        host, bits, arith::ConstantIndexOp::create(host, width - 1));
    auto choice = scf::IfOp::create(
        host, arith::CmpIOp::create(host, CmpIPredicate::eq, bits, zero),
        /*withElseRegion=*/true);
    host.setInsertionPointToStart(choice.elseBlock());
    kernels.push_back(Tiler(plan, host, 1).run());
    host.setInsertionPointToStart(choice.thenBlock());
  }
  kernels.push_back(Tiler(plan, host, width).run());
  for (Operation *op : llvm::reverse(ops))
    op->erase();
  for (Operation *op : llvm::reverse(plan.imports))
    if (op->use_empty())
      op->erase();
  return kernels;
}
