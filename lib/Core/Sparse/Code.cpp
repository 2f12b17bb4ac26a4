#include "raddle/Core/Sparse/Code.h"

#include "mlir/Dialect/Affine/Utils.h"
#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/Dialect/Complex/IR/Complex.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/Dialect/Utils/IndexingUtils.h"

using namespace mlir;
using namespace mlir::raddle;
using Predicate = arith::CmpIPredicate;

/// The items that one thread counts, and later walks through.
constexpr int64_t kChunk = 16;
/// A pass of a running sum adds two to this power of elements.
constexpr int64_t kBitsPerPass = 3;

//===----------------------------------------------------------------------===//
// Arithmetic
//===----------------------------------------------------------------------===//

std::optional<int64_t> Num::getConstant() const {
  return getConstantIntValue(value);
}

template <typename Op, typename... Leading>
static Num compute(Num lhs, Operand rhs, Leading... leading) {
  Code &b = *lhs.code;
  if (!rhs.value)
    rhs.value = arith::ConstantOp::create(
        b, b.getIntegerAttr(lhs.value.getType(), rhs.literal));
  return b.of(b.createOrFold<Op>(leading..., lhs.value, rhs.value));
}

namespace mlir::raddle {
Num operator+(Num lhs, Operand rhs) { return compute<arith::AddIOp>(lhs, rhs); }
Num operator-(Num lhs, Operand rhs) { return compute<arith::SubIOp>(lhs, rhs); }
Num operator*(Num lhs, Operand rhs) { return compute<arith::MulIOp>(lhs, rhs); }
Num operator/(Num lhs, Operand rhs) {
  return compute<arith::DivUIOp>(lhs, rhs);
}
Num operator%(Num lhs, Operand rhs) {
  return compute<arith::RemUIOp>(lhs, rhs);
}
Num operator&(Num lhs, Operand rhs) { return compute<arith::AndIOp>(lhs, rhs); }
Num operator|(Num lhs, Operand rhs) { return compute<arith::OrIOp>(lhs, rhs); }
Num operator<<(Num lhs, Operand rhs) {
  return compute<arith::ShLIOp>(lhs, rhs);
}
Num operator<(Num lhs, Operand rhs) {
  return compute<arith::CmpIOp>(lhs, rhs, Predicate::slt);
}
Num operator<=(Num lhs, Operand rhs) {
  return compute<arith::CmpIOp>(lhs, rhs, Predicate::sle);
}
Num operator>(Num lhs, Operand rhs) {
  return compute<arith::CmpIOp>(lhs, rhs, Predicate::sgt);
}
Num operator>=(Num lhs, Operand rhs) {
  return compute<arith::CmpIOp>(lhs, rhs, Predicate::sge);
}
Num operator!(Num truth) {
  return compute<arith::XOrIOp>(truth, truth.code->truth(true));
}
Num equal(Num lhs, Operand rhs) {
  return compute<arith::CmpIOp>(lhs, rhs, Predicate::eq);
}
Num least(Num lhs, Operand rhs) { return compute<arith::MinSIOp>(lhs, rhs); }
Num greatest(Num lhs, Operand rhs) { return compute<arith::MaxSIOp>(lhs, rhs); }
Num divideUp(Num lhs, Operand rhs) { return (lhs + rhs - 1) / rhs; }
Num choose(Num condition, Value yes, Value no) {
  return compute<arith::SelectOp>(condition.code->of(yes), no, condition.value);
}
} // namespace mlir::raddle

Num Code::index(int64_t value) {
  return of(arith::ConstantIndexOp::create(*this, value));
}

Num Code::truth(bool value) {
  return of(arith::ConstantOp::create(*this, getBoolAttr(value)));
}

Num Code::resize(Value integer, Type type) {
  if (integer.getType() == type)
    return of(integer);
  // A round trip through a narrow type must not fold away.
  return of(arith::IndexCastUIOp::create(*this, type, integer));
}

Num Code::product(ValueRange factors) {
  Num result = index(1);
  for (Value factor : factors)
    result = of(factor) * result;
  return result;
}

Values Code::delinearize(Num flat, ValueRange sizes) {
  Values place(sizes.size());
  for (size_t dim = sizes.size(); dim-- > 1;) {
    // A size may be zero where the code that divides by it never runs.
    Num size = greatest(of(sizes[dim]), 1);
    place[dim] = flat % size;
    flat = flat / size;
  }
  if (!place.empty())
    place[0] = flat;
  return place;
}

Num Code::linearize(ValueRange place, ValueRange sizes) {
  Num flat = index(0);
  for (auto [coordinate, size] : llvm::zip_equal(place, sizes))
    flat = of(coordinate) + (of(size) * flat);
  return flat;
}

Values Code::apply(AffineMap map, ValueRange loops) {
  return llvm::map_to_vector(map.getResults(), [&](AffineExpr expr) {
    return affine::expandAffineExpr(*this, getLoc(), expr, loops, {});
  });
}

Num Code::precedes(ValueRange lhs, ValueRange rhs) {
  Num result = truth(false);
  for (size_t key = lhs.size(); key-- > 0;)
    result =
        (of(lhs[key]) < rhs[key]) | (equal(of(lhs[key]), rhs[key]) & result);
  return result;
}

Num Code::allEqual(ValueRange lhs, ValueRange rhs) {
  Num result = truth(true);
  for (auto [left, right] : llvm::zip_equal(lhs, rhs))
    result = equal(of(left), right) & result;
  return result;
}

Value Code::zero(Type element) {
  auto pair = dyn_cast<ComplexType>(element);
  if (!pair)
    return arith::ConstantOp::create(*this, getZeroAttr(element));
  Value part = zero(pair.getElementType());
  return complex::CreateOp::create(*this, pair, part, part);
}

Num Code::isNonzero(Value element) {
  Value nothing = zero(element.getType());
  if (isa<ComplexType>(element.getType()))
    return of(complex::NotEqualOp::create(*this, element, nothing));
  if (isa<FloatType>(element.getType()))
    return of(arith::CmpFOp::create(*this, arith::CmpFPredicate::UNE, element,
                                    nothing));
  return !equal(of(element), nothing);
}

Value Code::add(Value lhs, Value rhs) {
  if (isa<ComplexType>(lhs.getType()))
    return complex::AddOp::create(*this, lhs, rhs);
  if (isa<FloatType>(lhs.getType()))
    return arith::AddFOp::create(*this, lhs, rhs);
  return lhs.getType().isInteger(1) ? of(lhs) | rhs : of(lhs) + rhs;
}

Value Code::convert(Value element, Type type) {
  Type own = element.getType();
  if (own == type)
    return element;
  if (own.isIndex() || type.isIndex()) {
    if (own.isInteger() || type.isInteger())
      return arith::IndexCastOp::create(*this, type, element);
    return convert(convert(element, getI64Type()), type);
  }
  if (isa<FloatType>(own) && isa<FloatType>(type) &&
      own.getIntOrFloatBitWidth() == type.getIntOrFloatBitWidth())
    element = convert(element, getF32Type());
  return convertScalarToDtype(*this, getLoc(), element, type,
                              /*isUnsignedCast=*/false);
}

void Code::require(Num condition, const Twine &message) {
  if (condition.getConstant().value_or(0) == 0)
    cf::AssertOp::create(*this, condition.value, message.str());
}

//===----------------------------------------------------------------------===//
// Control flow
//===----------------------------------------------------------------------===//

Values Code::loop(Value first, Value end, int64_t step, ValueRange inits,
                  function_ref<Values(Num, Values)> body) {
  Value stride =
      arith::ConstantOp::create(*this, getIntegerAttr(first.getType(), step));
  auto op = scf::ForOp::create(*this, first, end, stride, inits,
                               [](OpBuilder &, Location, Value, ValueRange) {});
  InsertionGuard guard(*this);
  setInsertionPointToStart(op.getBody());
  scf::YieldOp::create(*this,
                       body(of(op.getInductionVar()),
                            llvm::to_vector_of<Value>(op.getRegionIterArgs())));
  return op.getResults();
}

Values Code::loopWhile(ValueRange inits, function_ref<Num(Values)> condition,
                       function_ref<Values(Values)> body) {
  auto op =
      scf::WhileOp::create(*this, inits.getTypes(), inits, nullptr, nullptr);
  InsertionGuard guard(*this);
  setInsertionPointToStart(op.getBeforeBody());
  auto carried = llvm::to_vector_of<Value>(op.getBeforeArguments());
  scf::ConditionOp::create(*this, condition(carried).value, carried);
  setInsertionPointToStart(op.getAfterBody());
  scf::YieldOp::create(*this,
                       body(llvm::to_vector_of<Value>(op.getAfterArguments())));
  return op.getResults();
}

Values Code::branch(Num condition, function_ref<Values()> yes,
                    function_ref<Values()> no) {
  if (std::optional<int64_t> known = condition.getConstant())
    return *known != 0 ? yes() : no();
  auto side = [this](function_ref<Values()> build) {
    return [this, build](OpBuilder &nested, Location) {
      InsertionGuard guard(*this);
      setInsertionPointToEnd(nested.getInsertionBlock());
      scf::YieldOp::create(*this, build());
    };
  };
  return scf::IfOp::create(*this, condition.value, side(yes), side(no))
      .getResults();
}

void Code::when(Num condition, function_ref<void()> yes,
                function_ref<void()> no) {
  auto side = [](function_ref<void()> build) {
    return [build] {
      if (build)
        build();
      return Values();
    };
  };
  branch(condition, side(yes), side(no));
}

Num Code::search(Num first, Num end, function_ref<Num(Num)> isBefore) {
  return of(loopWhile(
      {first, end}, [&](Values range) { return of(range[0]) < range[1]; },
      [&](Values range) -> Values {
        Num middle = (of(range[0]) + range[1]) / 2;
        Num before = isBefore(middle);
        return {choose(before, middle + 1, range[0]),
                choose(before, range[1], middle)};
      })[0]);
}

//===----------------------------------------------------------------------===//
// Tensors
//===----------------------------------------------------------------------===//

Value Code::read(Value tensor, ValueRange place) {
  return tensor::ExtractOp::create(*this, tensor, place);
}

Num Code::at(Value list, Value place) {
  return resize(read(list, place), getIndexType());
}

Values Code::at(ValueRange lists, Value place) {
  return llvm::map_to_vector(lists, [&](Value list) {
    return list ? at(list, place).value : Value();
  });
}

Values Code::getSizes(Value tensor) {
  // Asking a result for its size would keep its op alive.
  while (auto op = tensor.getDefiningOp<linalg::GenericOp>())
    tensor = op.getTiedOpOperand(cast<OpResult>(tensor))->get();
  if (auto op = tensor.getDefiningOp<tensor::EmptyOp>())
    return getValueOrCreateConstantIndexOp(*this, getLoc(), op.getMixedSizes());
  return getValueOrCreateConstantIndexOp(
      *this, getLoc(), tensor::getMixedSizes(*this, getLoc(), tensor));
}

Value Code::empty(ValueRange sizes, RankedTensorType type) {
  Values dynamic;
  for (auto [dim, size] : llvm::enumerate(sizes))
    if (type.isDynamicDim(dim))
      dynamic.push_back(size);
  return tensor::EmptyOp::create(*this, type.dropEncoding(), dynamic);
}

static linalg::GenericOp buildMap(Code &b, ValueRange inputs, ValueRange inits,
                                  ArrayRef<AffineMap> maps, Block *body) {
  SmallVector<utils::IteratorType> loops(maps.front().getNumDims(),
                                         utils::IteratorType::parallel);
  auto op = linalg::GenericOp::create(b, inits.getTypes(), inputs, inits, maps,
                                      loops);
  op.getRegion().push_back(body);
  for (Value operand : op->getOperands())
    body->addArgument(getElementTypeOrSelf(operand), b.getLoc());
  return op;
}

static void yield(Code &b, Block *body, ValueRange elements) {
  OpBuilder atEnd(b.getContext());
  atEnd.setInsertionPointToEnd(body);
  linalg::YieldOp::create(atEnd, b.getLoc(), elements);
}

Value Code::fill(Value element, ValueRange sizes, RankedTensorType type) {
  auto op = buildMap(*this, {}, empty(sizes, type),
                     getMultiDimIdentityMap(sizes.size()), new Block);
  yield(*this, op.getBody(), element);
  return op.getResult(0);
}

Value Code::transpose(Value tensor, ArrayRef<int64_t> order) {
  auto type = cast<RankedTensorType>(tensor.getType());
  Value init = empty(applyPermutation(getSizes(tensor), order),
                     type.clone(applyPermutation(type.getShape(), order)));
  AffineMap source =
      inversePermutation(AffineMap::getPermutationMap(order, getContext()));
  auto op = buildMap(*this, tensor, init,
                     {source, getMultiDimIdentityMap(order.size())}, new Block);
  yield(*this, op.getBody(), op.getBody()->getArgument(0));
  return op.getResult(0);
}

//===----------------------------------------------------------------------===//
// Lists
//===----------------------------------------------------------------------===//

Values Code::tabulate(Num count, function_ref<Values(Num)> elements) {
  auto *body = new Block;
  Values yielded;
  {
    InsertionGuard guard(*this);
    setInsertionPointToEnd(body);
    yielded = elements(of(linalg::IndexOp::create(*this, 0)));
  }
  if (yielded.empty()) {
    delete body;
    return {};
  }
  yield(*this, body, yielded);
  Values inits = llvm::map_to_vector(yielded, [&](Value element) {
    return empty(count.value, RankedTensorType::get(ShapedType::kDynamic,
                                                    element.getType()));
  });
  SmallVector<AffineMap> maps(inits.size(), getDimIdentityMap());
  return buildMap(*this, {}, inits, maps, body).getResults();
}

Values Code::gather(ValueRange lists, Value places, Num count) {
  return tabulate(count, [&](Num item) {
    Value place = at(places, item);
    return llvm::map_to_vector(lists,
                               [&](Value list) { return read(list, place); });
  });
}

Num Code::countBits(Num number) {
  Value word = resize(number, getI64Type());
  return index(64) -
         resize(math::CountLeadingZerosOp::create(*this, word), getIndexType());
}

/// The running sum. Each pass adds up sums that are further apart.
Value Code::accumulate(Value list, Num count) {
  return loop(
      index(0), countBits(count - 1), kBitsPerPass, list,
      [&](Num bit, Values sums) {
        return tabulate(count, [&](Num item) {
          Num terms = least(item / (index(1) << bit) + 1, 1 << kBitsPerPass);
          return loop(index(0), terms, 1, index(0).value,
                      [&](Num term, Values sum) -> Values {
                        return {at(sums[0], item - (term << bit)) + sum[0]};
                      });
        });
      })[0];
}

Repeated Code::repeat(Num count, function_ref<Num(Num)> getCopies) {
  Num chunks = divideUp(count, kChunk);
  Value earlier = tabulate(chunks + 1, [&](Num chunk) {
    return loop(greatest(chunk - 1, 0) * kChunk, least(chunk * kChunk, count),
                1, index(0).value, [&](Num item, Values sum) -> Values {
                  return {getCopies(item) + sum[0]};
                });
  })[0];
  earlier = accumulate(earlier, chunks + 1);
  Num total = at(earlier, chunks);
  Values found = tabulate(total, [&](Num copy) {
    Num chunk = search(index(0), chunks, [&](Num other) {
      return at(earlier, other + 1) <= copy;
    });
    return loopWhile(
        {chunk * kChunk, copy - at(earlier, chunk)},
        [&](Values place) { return getCopies(of(place[0])) <= place[1]; },
        [&](Values place) -> Values {
          return {of(place[0]) + 1, of(place[1]) - getCopies(of(place[0]))};
        });
  });
  return {total, found[0], found[1]};
}

Repeated Code::filter(Num count, function_ref<Num(Num)> isKept) {
  return repeat(count,
                [&](Num item) { return resize(isKept(item), getIndexType()); });
}

/// A merge sort, in which each place searches for the item that it gets.
Value Code::sort(Num count, function_ref<Values(Num)> getKeys) {
  Values unsorted = tabulate(count, [&](Num item) {
    Values keys = getKeys(item);
    keys.push_back(item);
    return keys;
  });
  auto merge = [&](Num bit, const Values &lists) {
    ValueRange keys = ValueRange(lists).drop_back();
    auto isLess = [&](Num lhs, Num rhs) {
      return precedes(at(keys, lhs), at(keys, rhs));
    };
    return tabulate(count, [&](Num place) {
      Num run = index(1) << bit;
      Num first = place & (index(0) - (run * 2));
      Num middle = least(first + run, count);
      Num end = least(middle + run, count);
      // The two runs' cursors add up to this.
      Num sum = place + middle;
      Num left = search(greatest(sum - end, first), least(place, middle),
                        [&](Num at) { return !isLess(sum - at - 1, at); });
      Num right = sum - left;
      Num takesRight =
          (right < end) & ((left >= middle) |
                           isLess(least(right, end - 1), least(left, end - 1)));
      return at(lists, choose(takesRight, right, left));
    });
  };
  return loop(index(0), countBits(greatest(count - 1, 0)), 1, unsorted, merge)
      .back();
}

Value Code::scatter(Value values, ValueRange places, Num count, Value dest) {
  auto op = scf::ForallOp::create(*this, ArrayRef<OpFoldResult>(count.value),
                                  dest, std::nullopt);
  InsertionGuard guard(*this);
  setInsertionPointToStart(op.getBody());
  Value item = op.getInductionVar(0);
  OpFoldResult one = getIndexAttr(1);
  Value element = tensor::ExtractSliceOp::create(
      *this, RankedTensorType::get({}, getElementTypeOrSelf(values)), values,
      ArrayRef<OpFoldResult>(item), ArrayRef(one), ArrayRef(one));
  auto place = llvm::to_vector_of<OpFoldResult>(at(places, item));
  SmallVector<OpFoldResult> ones(places.size(), one);
  setInsertionPointToStart(op.getTerminator().getBody());
  tensor::ParallelInsertSliceOp::create(
      *this, element, op.getRegionOutArgs()[0], place, ones, ones);
  return op.getResult(0);
}
