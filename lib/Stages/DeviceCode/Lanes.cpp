// What each vector op means, for one lane of its result.

#include "Lanes.h"

#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/UB/IR/UBOps.h"
#include "mlir/Dialect/Utils/IndexingUtils.h"
#include "llvm/ADT/TypeSwitch.h"
#include "llvm/Support/SaveAndRestore.h"

using namespace mlir;
using namespace mlir::raddle;
using arith::CmpIPredicate;
using Values = Lanes::Values;

/// A longer vector would not stay in a thread's registers.
constexpr int64_t kMaxRegisterLanes = 128;
/// How often one op's code may be repeated: a product of 8x8x16.
constexpr int64_t kMaxCopies = 1024;

//===----------------------------------------------------------------------===//
// Scalars and loops
//===----------------------------------------------------------------------===//

Value Lanes::constant(int64_t value) {
  return arith::ConstantIndexOp::create(b, value);
}

Value Lanes::add(Value lhs, Value rhs) {
  return b.createOrFold<arith::AddIOp>(lhs, rhs);
}

Value Lanes::isBelow(Value lhs, Value rhs) {
  return b.createOrFold<arith::CmpIOp>(CmpIPredicate::ult, lhs, rhs);
}

/// A null condition always holds.
Value Lanes::both(Value lhs, Value rhs) {
  return lhs ? b.createOrFold<arith::AndIOp>(lhs, rhs) : rhs;
}

Value Lanes::combine(vector::CombiningKind kind, Value value,
                     Value accumulator) {
  return vector::makeArithReduction(b, b.getLoc(), kind, accumulator, value);
}

Value Lanes::castInteger(Value value, Type type, bool isSigned) {
  if (type.isIndex() || value.getType().isIndex())
    return getValueOrCreateCastToIndexLike(b, b.getLoc(), type, value);
  return convertScalarToDtype(b, b.getLoc(), value, type, !isSigned);
}

Value Lanes::pick(ArrayRef<Value> options, Value number) {
  Value chosen = options.front();
  for (auto [own, option] : llvm::drop_begin(llvm::enumerate(options)))
    chosen = b.createOrFold<arith::SelectOp>(isBelow(number, constant(own)),
                                             chosen, option);
  return chosen;
}

Value Lanes::linearize(ArrayRef<Value> at, ArrayRef<int64_t> shape) {
  Value position = constant(0);
  for (auto [coordinate, size] : llvm::zip_equal(at, shape))
    position = add(b.createOrFold<arith::MulIOp>(position, constant(size)),
                   coordinate);
  return position;
}

Values Lanes::delinearize(Value position, ArrayRef<int64_t> shape) {
  Values at(shape.size());
  for (size_t dim = shape.size(); dim-- > 0;) {
    at[dim] = b.createOrFold<arith::RemUIOp>(position, constant(shape[dim]));
    position = b.createOrFold<arith::DivUIOp>(position, constant(shape[dim]));
  }
  return at;
}

bool Lanes::unrolls(ArrayRef<int64_t> shape) const {
  int64_t count = ShapedType::getNumElements(shape);
  return count <= kMaxRegisterLanes && count * copies <= kMaxCopies &&
         budget > 0;
}

Value Lanes::fold(ArrayRef<int64_t> shape, Value carried, Step step) {
  if (shape.empty())
    return step({}, carried);
  if (unrolls(shape)) {
    int64_t count = ShapedType::getNumElements(shape);
    llvm::SaveAndRestore more(copies, copies * count);
    budget -= count;
    SmallVector<int64_t> strides = computeStrides(shape);
    for (int64_t lane = 0; lane < count; ++lane)
      carried =
          step(llvm::map_to_vector(mlir::delinearize(lane, strides),
                                   [&](int64_t at) { return constant(at); }),
               carried);
    return carried;
  }
  // The buffers that a loop walks cannot be registers, so all of it is one.
  llvm::SaveAndRestore inLoop(copies, kMaxCopies + 1);
  Value first = constant(0);
  Value end = constant(shape.front());
  auto loop = scf::ForOp::create(
      b, first, end, constant(1), carried ? Values{carried} : Values(),
      [](OpBuilder &, Location, Value, ValueRange) {});
  OpBuilder::InsertionGuard guard(b);
  b.setInsertionPointToStart(loop.getBody());
  Value next =
      fold(shape.drop_front(), carried ? loop.getRegionIterArg(0) : Value(),
           [&](Values at, Value current) {
             at.insert(at.begin(), loop.getInductionVar());
             return step(at, current);
           });
  scf::YieldOp::create(b, carried ? Values{next} : Values());
  return carried ? loop.getResult(0) : Value();
}

void Lanes::forEach(ArrayRef<int64_t> shape,
                    function_ref<void(const Values &)> body) {
  fold(shape, nullptr, [&](const Values &at, Value) {
    body(at);
    return Value();
  });
}

Value Lanes::when(Value condition, Value otherwise,
                  function_ref<Value()> then) {
  if (!condition || matchPattern(condition, m_One()))
    return then();
  if (matchPattern(condition, m_Zero()))
    return otherwise;
  OpBuilder::InsertionGuard guard(b);
  if (!otherwise) {
    b.setInsertionPointToStart(scf::IfOp::create(b, condition).thenBlock());
    return then();
  }
  auto branch = scf::IfOp::create(b, otherwise.getType(), condition,
                                  /*withElseRegion=*/true);
  b.setInsertionPointToStart(branch.thenBlock());
  scf::YieldOp::create(b, then());
  b.setInsertionPointToStart(branch.elseBlock());
  scf::YieldOp::create(b, otherwise);
  return branch.getResult(0);
}

//===----------------------------------------------------------------------===//
// Memory
//===----------------------------------------------------------------------===//

std::pair<Values, Value> Lanes::locateTransfer(VectorTransferOpInterface op,
                                               ArrayRef<Value> at) {
  Values indices = op.getIndices();
  // The mask has the dimensions of the buffer that move, in the buffer's order.
  Values inMask;
  Value live;
  for (auto [dim, index] : llvm::enumerate(indices)) {
    std::optional<unsigned> own =
        op.getPermutationMap().getResultPosition(b.getAffineDimExpr(dim));
    if (!own)
      continue;
    inMask.push_back(at[*own]);
    index = add(index, at[*own]);
    if (!op.isDimInBounds(*own))
      live = both(live,
                  isBelow(index, memref::DimOp::create(b, op.getBase(), dim)));
  }
  if (Value mask = op.getMask()) {
    inMask.resize(getLaneShape(mask).size(), constant(0));
    live = both(live, get(mask, inMask));
  }
  return {indices, live};
}

/// An offset counts elements from the base position, in row-major order.
Values Lanes::locateIndexed(Value buffer, Values indices, Value offset) {
  Value carry = castInteger(offset, b.getIndexType(), /*isSigned=*/true);
  bool isFlat = cast<MemRefType>(buffer.getType()).getLayout().isIdentity();
  for (size_t dim = indices.size(); dim-- > 0;) {
    indices[dim] = add(indices[dim], carry);
    if (dim == 0 || isFlat)
      break;
    Value size = memref::DimOp::create(b, buffer, dim);
    size = arith::MaxSIOp::create(b, size, constant(1));
    carry = arith::FloorDivSIOp::create(b, indices[dim], size);
    indices[dim] = arith::SubIOp::create(
        b, indices[dim], b.createOrFold<arith::MulIOp>(carry, size));
  }
  return indices;
}

std::pair<Values, Value> Lanes::locate(Operation *op, ArrayRef<Value> at) {
  using Place = std::pair<Values, Value>;
  auto shift = [&](Values indices) {
    for (auto [index, by] :
         llvm::zip(llvm::reverse(indices), llvm::reverse(at)))
      index = add(index, by);
    return indices;
  };
  return TypeSwitch<Operation *, Place>(op)
      .Case([&](VectorTransferOpInterface transfer) {
        return locateTransfer(transfer, at);
      })
      .Case<vector::LoadOp, vector::StoreOp>(
          [&](auto plain) { return Place(shift(plain.getIndices()), nullptr); })
      .Case<vector::MaskedLoadOp, vector::MaskedStoreOp>([&](auto masked) {
        Values indices = shift(masked.getIndices());
        return Place(indices, get(masked.getMask(), at));
      })
      .Case<vector::GatherOp, vector::ScatterOp>([&](auto indexed) {
        Values indices = locateIndexed(indexed.getBase(), indexed.getOffsets(),
                                       get(indexed.getIndices(), at));
        return Place(indices, get(indexed.getMask(), at));
      });
}

Value Lanes::read(Operation *op, ArrayRef<Value> at, Value otherwise) {
  std::pair<Values, Value> place = locate(op, at);
  return when(
      place.second, otherwise ? get(otherwise, at) : Value(), [&]() -> Value {
        return memref::LoadOp::create(b, op->getOperand(0), place.first);
      });
}

//===----------------------------------------------------------------------===//
// Ops that move lanes
//===----------------------------------------------------------------------===//

/// A position outside the vector gives poison, and must not leave its buffer.
Values Lanes::getPosition(ArrayRef<OpFoldResult> position, VectorType type) {
  Values at;
  for (auto [index, size] : llvm::zip(position, type.getShape())) {
    Value wanted = getValueOrCreateConstantIndexOp(b, b.getLoc(), index);
    at.push_back(b.createOrFold<arith::MinUIOp>(wanted, constant(size - 1)));
  }
  return at;
}

Value Lanes::insert(vector::InsertOp op, ArrayRef<Value> at) {
  Values position = getPosition(op.getMixedPosition(), op.getDestVectorType());
  Value isInserted;
  for (auto [index, coordinate] : llvm::zip(position, at))
    isInserted = both(isInserted, b.createOrFold<arith::CmpIOp>(
                                      CmpIPredicate::eq, index, coordinate));
  return when(isInserted, get(op.getDest(), at), [&] {
    return get(op.getValueToStore(), at.drop_front(position.size()));
  });
}

Value Lanes::insertSlice(vector::InsertStridedSliceOp op, ArrayRef<Value> at) {
  ArrayRef<int64_t> shape = op.getSourceVectorType().getShape();
  size_t leading = at.size() - shape.size();
  Values inSlice;
  Value isInserted;
  for (auto [dim, offset] : llvm::enumerate(getI64SubArray(op.getOffsets()))) {
    inSlice.push_back(add(at[dim], constant(-offset)));
    int64_t size = dim < leading ? 1 : shape[dim - leading];
    isInserted = both(isInserted, isBelow(inSlice.back(), constant(size)));
  }
  return when(isInserted, get(op.getDest(), at), [&] {
    return get(op.getValueToStore(), ArrayRef(inSlice).drop_front(leading));
  });
}

Value Lanes::shuffle(vector::ShuffleOp op, ArrayRef<Value> at) {
  Values from(at);
  from[0] = pick(llvm::map_to_vector(op.getMask(),
                                     [&](int64_t lane) {
                                       return constant(lane < 0 ? 0 : lane);
                                     }),
                 at[0]);
  ArrayRef<int64_t> shape = getLaneShape(op.getV1());
  int64_t size = shape.empty() ? 1 : shape[0];
  Value isSecond = isBelow(constant(size - 1), from[0]);
  Values inFirst = from;
  inFirst[0] = b.createOrFold<arith::MinUIOp>(from[0], constant(size - 1));
  from[0] = add(from[0], constant(-size));
  Value first = get(op.getV1(), ArrayRef(inFirst).take_front(shape.size()));
  return when(isSecond, first, [&] {
    return get(op.getV2(), ArrayRef(from).take_front(shape.size()));
  });
}

/// The lanes of the last dimension are one string of bits, the first lowest.
Value Lanes::bitcast(vector::BitCastOp op, ArrayRef<Value> at) {
  auto getWidth = [](Type type) -> int64_t {
    return type.isIndex() ? 64 : type.getIntOrFloatBitWidth();
  };
  auto reinterpret = [&](Value value, Type type) -> Value {
    if (value.getType().isIndex() || type.isIndex())
      return castInteger(value, type, /*isSigned=*/true);
    return b.createOrFold<arith::BitcastOp>(type, value);
  };
  Type type = op.getResultVectorType().getElementType();
  int64_t from = getWidth(op.getSourceVectorType().getElementType());
  int64_t to = getWidth(type);
  auto getBits = [&](ArrayRef<Value> lane) {
    return reinterpret(get(op.getSource(), lane), b.getIntegerType(from));
  };
  if (from == to)
    return reinterpret(getBits(at), type);

  int64_t piece = std::gcd(from, to);
  auto resize = [&](Value value, int64_t width) {
    return castInteger(value, b.getIntegerType(width), /*isSigned=*/false);
  };
  Value start = b.createOrFold<arith::MulIOp>(at.back(), constant(to));
  Value joined = fold(
      to / piece,
      arith::ConstantOp::create(b, b.getZeroAttr(b.getIntegerType(to))),
      [&](const Values &step, Value earlier) -> Value {
        Value shift = b.createOrFold<arith::MulIOp>(step[0], constant(piece));
        Value bit = add(start, shift);
        Values lane(at);
        lane.back() = b.createOrFold<arith::DivUIOp>(bit, constant(from));
        bit = resize(b.createOrFold<arith::RemUIOp>(bit, constant(from)), from);
        Value bits = arith::ShRUIOp::create(b, getBits(lane), bit);
        bits = resize(resize(bits, piece), to);
        bits = arith::ShLIOp::create(b, bits, resize(shift, to));
        return arith::OrIOp::create(b, earlier, bits);
      });
  return reinterpret(joined, type);
}

/// Null if the op does more than to take each lane from its first operand.
Value Lanes::rearrange(OpResult result, ArrayRef<Value> at) {
  Operation *op = result.getOwner();
  Value source = op->getOperand(0);
  ArrayRef<int64_t> shape = getLaneShape(source);
  Values from(at);
  if (isa<vector::BroadcastOp>(op)) {
    from = Values(at.take_back(shape.size()));
    for (auto [coordinate, size] : llvm::zip_equal(from, shape))
      coordinate = size == 1 ? constant(0) : coordinate;
  } else if (auto transpose = dyn_cast<vector::TransposeOp>(op)) {
    for (auto [dim, coordinate] : llvm::zip(transpose.getPermutation(), at))
      from[dim] = coordinate;
  } else if (isa<vector::ShapeCastOp>(op)) {
    from = delinearize(linearize(at, getLaneShape(result)), shape);
  } else if (isa<vector::ToElementsOp>(op)) {
    from = delinearize(constant(result.getResultNumber()), shape);
  } else if (auto extract = dyn_cast<vector::ExtractOp>(op)) {
    from =
        getPosition(extract.getMixedPosition(), extract.getSourceVectorType());
    llvm::append_range(from, at);
  } else if (auto slice = dyn_cast<vector::ExtractStridedSliceOp>(op)) {
    for (auto [dim, by] : llvm::enumerate(getI64SubArray(slice.getOffsets())))
      from[dim] = add(at[dim], constant(by));
  } else if (isa<vector::DeinterleaveOp>(op)) {
    from.back() =
        add(add(at.back(), at.back()), constant(result.getResultNumber()));
  } else {
    return nullptr;
  }
  return get(source, from);
}

//===----------------------------------------------------------------------===//
// Reductions
//===----------------------------------------------------------------------===//

/// Where the op's mask is off, the accumulator stays.
Value Lanes::accumulate(Operation *op, vector::CombiningKind kind,
                        ArrayRef<Value> point, Value value, Value accumulator) {
  Value next = combine(kind, value, accumulator);
  Value mask = masks.lookup(op);
  return mask ? b.createOrFold<arith::SelectOp>(get(mask, point), next,
                                                accumulator)
              : next;
}

Value Lanes::reduce(vector::ReductionOp op) {
  ArrayRef<int64_t> shape = getLaneShape(op.getVector());
  Value start = op.getAcc();
  if (!start)
    start = ub::PoisonOp::create(b, op.getType());
  return fold(shape, start, [&](const Values &at, Value earlier) -> Value {
    Value lane = get(op.getVector(), at);
    Value next = accumulate(op, op.getKind(), at, lane, earlier);
    if (op.getAcc())
      return next;
    Value position = linearize(at, shape);
    return b.createOrFold<arith::SelectOp>(isBelow(position, constant(1)), lane,
                                           next);
  });
}

Value Lanes::reduce(vector::MultiDimReductionOp op, ArrayRef<Value> at) {
  SmallVector<bool> isReduced = op.getReductionMask();
  SmallVector<int64_t> shape;
  for (auto [dim, size] : llvm::enumerate(getLaneShape(op.getSource())))
    if (isReduced[dim])
      shape.push_back(size);
  return fold(shape, get(op.getAcc(), at),
              [&](const Values &step, Value earlier) {
                const Value *next[] = {at.begin(), step.begin()};
                Values point;
                for (bool reduced : isReduced)
                  point.push_back(*next[reduced ? 1 : 0]++);
                return accumulate(op, op.getKind(), point,
                                  get(op.getSource(), point), earlier);
              });
}

Value Lanes::multiply(Value lhs, Value rhs, Type type) {
  auto widen = [&](Value factor) {
    return convertScalarToDtype(b, b.getLoc(), factor, type,
                                /*isUnsignedCast=*/false);
  };
  lhs = widen(lhs);
  return combine(vector::CombiningKind::MUL, widen(rhs), lhs);
}

Value Lanes::contract(vector::ContractionOp op, ArrayRef<Value> at) {
  SmallVector<AffineMap, 4> maps = op.getIndexingMapsArray();
  SmallVector<int64_t> bounds;
  op.getIterationBounds(bounds);
  Values point(bounds.size());
  for (auto [dim, coordinate] : llvm::enumerate(at))
    point[maps[2].getDimPosition(dim)] = coordinate;
  SmallVector<int64_t> reduced, shape;
  for (auto [dim, size] : llvm::enumerate(bounds)) {
    if (point[dim])
      continue;
    reduced.push_back(static_cast<int64_t>(dim));
    shape.push_back(size);
  }
  return fold(
      shape, get(op.getAcc(), at), [&](const Values &step, Value earlier) {
        for (auto [dim, coordinate] : llvm::zip_equal(reduced, step))
          point[dim] = coordinate;
        Value lhs =
            get(op.getLhs(), applyPermutationMap<Value>(maps[0], point));
        Value rhs =
            get(op.getRhs(), applyPermutationMap<Value>(maps[1], point));
        return accumulate(op, op.getKind(), point,
                          multiply(lhs, rhs, earlier.getType()), earlier);
      });
}

Value Lanes::multiplyOuter(vector::OuterProductOp op, ArrayRef<Value> at) {
  Value lhs = get(op.getLhs(), at.front());
  Value product = multiply(lhs, get(op.getRhs(), at.back()), lhs.getType());
  if (!op.getAcc())
    return product;
  return accumulate(op, op.getKind(), at, product, get(op.getAcc(), at));
}

//===----------------------------------------------------------------------===//
// Any op
//===----------------------------------------------------------------------===//

/// -1 if the lane is not a constant.
static int64_t getNumber(Value vector, ArrayRef<Value> at) {
  auto known = getConstantIntValues(getAsOpFoldResult(at));
  return known ? linearize(*known, computeStrides(getLaneShape(vector))) : -1;
}

void Lanes::set(Value vector, ArrayRef<Value> at, Value lane) {
  memref::StoreOp::create(b, lane, buffers.at(vector), at);
  if (int64_t number = getNumber(vector, at); number >= 0)
    registers[{vector, number}] = lane;
}

Value Lanes::get(Value value, ArrayRef<Value> at) {
  // A lane that is off may be a divisor, and LLVM takes a division by poison to
  // mean that the lane is never off.
  if (Type type = getElementTypeOrSelf(value);
      value.getDefiningOp<ub::PoisonOp>() && type.isIntOrIndex())
    return arith::ConstantOp::create(b, b.getZeroAttr(type));
  if (!isa<VectorType>(value.getType()))
    return value;
  if (Value lane = registers.lookup({value, getNumber(value, at)}))
    return lane;
  if (Value buffer = buffers.lookup(value))
    return memref::LoadOp::create(b, buffer, at);
  return compute(cast<OpResult>(value), at);
}

Value Lanes::compute(OpResult result, ArrayRef<Value> at) {
  Operation *op = result.getOwner();
  if (Value moved = op->getNumOperands() ? rearrange(result, at) : Value())
    return moved;
  Type type = getElementTypeOrSelf(result);
  auto isWithin = [&](ValueRange ends) {
    Value live;
    for (auto [dim, end] : llvm::enumerate(ends))
      live = both(live, b.createOrFold<arith::CmpIOp>(
                            CmpIPredicate::slt,
                            at.empty() ? constant(0) : at[dim], end));
    return live;
  };
  auto getOperands = [&] {
    return llvm::map_to_vector(op->getOperands(),
                               [&](Value operand) { return get(operand, at); });
  };

  return TypeSwitch<Operation *, Value>(op)
      .Case([&](arith::ConstantOp splat) {
        return arith::ConstantOp::create(
            b, cast<ElementsAttr>(splat.getValue()).getSplatValue<TypedAttr>());
      })
      .Case([&](ub::PoisonOp) { return ub::PoisonOp::create(b, type); })
      .Case([&](vector::StepOp) { return at.front(); })
      .Case([&](vector::CreateMaskOp) { return isWithin(op->getOperands()); })
      .Case([&](vector::ConstantMaskOp mask) {
        return isWithin(
            llvm::map_to_vector(mask.getMaskDimSizes(),
                                [&](int64_t end) { return constant(end); }));
      })
      .Case([&](vector::TransferReadOp transfer) {
        return read(op, at, transfer.getPadding());
      })
      .Case([&](vector::LoadOp) { return read(op, at, nullptr); })
      .Case<vector::MaskedLoadOp, vector::GatherOp>(
          [&](auto masked) { return read(op, at, masked.getPassThru()); })
      .Case([&](vector::InsertOp typed) { return insert(typed, at); })
      .Case([&](vector::InsertStridedSliceOp typed) {
        return insertSlice(typed, at);
      })
      .Case([&](vector::ShuffleOp typed) { return shuffle(typed, at); })
      .Case([&](vector::BitCastOp typed) { return bitcast(typed, at); })
      .Case([&](vector::InterleaveOp pair) {
        Values from(at);
        Value side = b.createOrFold<arith::RemUIOp>(at.back(), constant(2));
        from.back() = b.createOrFold<arith::DivUIOp>(at.back(), constant(2));
        from.resize(getLaneShape(pair.getLhs()).size());
        return pick({get(pair.getLhs(), from), get(pair.getRhs(), from)}, side);
      })
      .Case([&](vector::ReductionOp typed) { return reduce(typed); })
      .Case(
          [&](vector::MultiDimReductionOp typed) { return reduce(typed, at); })
      .Case([&](vector::ContractionOp typed) { return contract(typed, at); })
      .Case([&](vector::OuterProductOp typed) {
        return multiplyOuter(typed, at);
      })
      .Case([&](vector::FMAOp) {
        Values operands = getOperands();
        return math::FmaOp::create(b, operands[0], operands[1], operands[2]);
      })
      .Default([&](Operation *) {
        Values operands = getOperands();
        Operation *copy = b.clone(*op);
        copy->setOperands(operands);
        for (Value scalar : copy->getResults())
          scalar.setType(getElementTypeOrSelf(scalar));
        return copy->getResult(result.getResultNumber());
      });
}
