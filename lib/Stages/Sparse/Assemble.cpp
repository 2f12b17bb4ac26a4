#include "Assemble.h"

#include "CheckPattern.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/IR/Matchers.h"
#include "raddle/Stages/Sparse/PatternArguments.h"
#include "llvm/Support/FormatVariadic.h"

using namespace mlir;
using namespace mlir::raddle;
using llvm::formatv;
namespace st = mlir::sparse_tensor;

/// On a function whose last argument says whether patterns are trusted.
constexpr StringLiteral kDistrustsAttr = "raddle.distrusts_patterns";

static Num getLength(Code &b, Value array) {
  return b.of(b.getSizes(array)[0]);
}

//===----------------------------------------------------------------------===//
// Arguments
//===----------------------------------------------------------------------===//

void raddle::distrustPatterns(func::FuncOp function) {
  function.getContext()->loadDialect<arith::ArithDialect>();
  Builder builder(function.getContext());
  (void)function.insertArgument(function.getNumArguments(), builder.getI1Type(),
                                {}, function.getLoc());
  function->setAttr(kDistrustsAttr, builder.getUnitAttr());
  function->getParentOp()->walk([&](func::CallOp call) {
    if (call.getCallee() == function.getName())
      call.getOperandsMutable().append(Code(call).truth(true).value);
  });
}

/// Null unless `array` is an argument of a function that has one.
static Value findTrust(Value array) {
  Block *block = array.getParentBlock();
  return isa<BlockArgument>(array) && block->isEntryBlock() &&
                 block->getParentOp()->hasAttr(kDistrustsAttr)
             ? block->getArguments().back()
             : Value();
}

/// The host checks these for nothing, so it does even for a caller it trusts.
static SmallVector<LevelGroup> checkLengths(Code &b, const Format &format,
                                            ValueRange arrays,
                                            ValueRange levelSizes) {
  SmallVector<LevelGroup> groups;
  Num places = b.index(1);
  auto take = [&](Num count, const Twine &name) -> Column {
    b.require(equal(getLength(b, arrays.front()), count),
              name + " do not have the length that the levels give");
    return {std::exchange(arrays, arrays.drop_front()).front(), 0, count};
  };
  Values shape = llvm::map_to_vector(format.type.getShape(), [&](int64_t size) {
    return b.index(size).value;
  });
  for (auto [number, level, given] :
       llvm::enumerate(format.levels, levelSizes)) {
    bool isOpen =
        level.key.modulus == 0 && format.type.isDynamicDim(level.key.dim);
    Num size = isOpen ? b.of(given) : getKeySize(b, level.key, shape);
    b.require(isOpen ? (size >= 0) & (size <= INT64_MAX / level.key.divisor)
                     : equal(size, given),
              formatv("the size of level {0} does not fit the type", number));
    if (level.kind == Level::Dense) {
      places = multiplySizes(b, {places, size});
      continue;
    }
    if (level.kind == Level::Compressed) {
      b.require(places < INT64_MAX, "a product of sizes overflows");
      groups.push_back(
          {number, places,
           take(places + 1, formatv("the positions of level {0}", number))});
      places = getLength(b, arrays.front());
    }
    groups.back().coordinates.push_back(
        take(places, formatv("the coordinates of level {0}", number)));
    groups.back().sizes.push_back(size);
  }
  take(places, "the values");
  return groups;
}

Values raddle::admitArrays(Code &b, const Format &format, ValueRange arrays,
                           ValueRange levelSizes) {
  Value isTrusted = findTrust(arrays.back());
  if (!isTrusted)
    return arrays.drop_back();
  SmallVector<LevelGroup> groups = checkLengths(b, format, arrays, levelSizes);
  ValueRange given = arrays.drop_back();
  if (given.empty())
    return {};
  // A kernel needs its caller in place, so this is no `branch`.
  auto choice = scf::IfOp::create(b, given.getTypes(), isTrusted,
                                  /*withElseRegion=*/true);
  OpBuilder::InsertionGuard guard(b);
  b.setInsertionPointToStart(choice.thenBlock());
  scf::YieldOp::create(b, given);
  b.setInsertionPointToStart(choice.elseBlock());
  scf::YieldOp::create(b, checkOnDevice(b, groups));
  return choice.getResults();
}

//===----------------------------------------------------------------------===//
// sparse_tensor.assemble
//===----------------------------------------------------------------------===//

/// The host waits for one that is no constant, since it is a size.
static Num readPosition(Code &b, Value positions, Num row) {
  DenseIntElementsAttr constant;
  if (!row.getConstant() || !matchPattern(positions, m_Constant(&constant)))
    return b.at(positions, row);
  return b.index(static_cast<int64_t>(
      constant.getValues<APInt>()[*row.getConstant()].getZExtValue()));
}

/// The arrays may be longer than what the positions use of them.
static LogicalResult requireRows(Code &b, Value array, Num count,
                                 const Twine &name) {
  Num fits = (count >= 0) & (count <= getLength(b, array));
  if (fits.getConstant() == 0)
    return b.emitError(name + " are too few");
  b.require(fits, name + " are too few");
  return success();
}

/// Whether the entries are then in order, and whether they are distinct.
static std::pair<bool, bool> setOrders(const Format &format,
                                       MutableArrayRef<LevelGroup> groups) {
  ArrayRef<st::LevelType> types =
      st::getSparseTensorEncoding(format.type).getLvlTypes();
  bool isSorted = true;
  for (LevelGroup &group : groups) {
    auto own = types.slice(group.first, group.sizes.size());
    group.isOrdered = llvm::all_of(own, st::isOrderedLT);
    group.isUnique = llvm::all_of(own, st::isUniqueLT);
    // What lies under two equal coordinates is in no order with each other.
    isSorted &= group.isOrdered &&
                (group.isUnique || group.first + own.size() == types.size());
  }
  return {isSorted, isSorted && llvm::all_of(types, st::isUniqueLT)};
}

FailureOr<Storage> raddle::assemble(Code &b, st::AssembleOp op) {
  Format format(op.getType());
  Values sizes = llvm::map_to_vector(format.type.getShape(), [&](int64_t size) {
    return b.index(size).value;
  });
  ValueRange given = op.getLevels();
  SmallVector<LevelGroup> groups;
  Num places = b.index(1);
  int64_t column = 0;
  for (auto [number, level] : llvm::enumerate(format.levels)) {
    Num size = getKeySize(b, level.key, sizes);
    if (level.kind == Level::Dense) {
      places = multiplySizes(b, {places, size});
      continue;
    }
    if (level.kind == Level::Compressed) {
      Value starts = std::exchange(given, given.drop_front()).front();
      if (failed(requireRows(b, starts, places + 1,
                             formatv("the positions of level {0}", number))))
        return failure();
      groups.push_back({number, places, {starts, 0, places + 1}});
      places = readPosition(b, starts, places);
    }
    // The coordinates of COO levels may be the columns of one array.
    Value held = given.front();
    if (failed(requireRows(b, held, places,
                           formatv("the coordinates of level {0}", number))))
      return failure();
    groups.back().coordinates.push_back({held, column++, places});
    groups.back().sizes.push_back(size);
    if (auto type = cast<ShapedType>(held.getType());
        type.getRank() == 1 || column == type.getShape().back()) {
      given = given.drop_front();
      column = 0;
    }
  }
  if (failed(requireRows(b, op.getValues(), places, "the values")))
    return failure();

  auto [isSorted, isDistinct] = setOrders(format, groups);
  bool isConstant = llvm::all_of(op.getLevels(), [](Value array) {
    DenseIntElementsAttr constant;
    return matchPattern(array, m_Constant(&constant));
  });
  FailureOr<Values> arrays =
      isConstant ? checkWhileCompiling(b, groups) : checkOnDevice(b, groups);
  if (failed(arrays))
    return failure();
  Value values = b.tabulate(places, [&](Num place) -> Values {
    return {b.read(op.getValues(), place.value)};
  })[0];
  Storage storage{std::make_shared<SparsePattern>(b, format, sizes, *arrays),
                  values};
  if (isDistinct)
    return storage;
  Entries entries = storage.getEntries();
  if (!isSorted)
    entries.coordinates.order.clear();
  return store(b, addDuplicates(b, sortBy(b, entries, format.getKeys())),
               format);
}
