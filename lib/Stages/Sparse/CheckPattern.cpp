#include "CheckPattern.h"

#include "Kernel.h"
#include "Storage.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/IR/Matchers.h"
#include "llvm/Support/FormatVariadic.h"

using namespace mlir;
using namespace mlir::raddle;
using llvm::formatv;

constexpr const char *kLateStart =
    "the positions of level {0} do not start at zero";
constexpr const char *kDecrease = "the positions of level {0} decrease";
constexpr const char *kWrongEnd =
    "the positions of level {0} do not end at the number of its coordinates";
constexpr const char *kOutside = "a coordinate of level {0} is out of range";
constexpr const char *kUnsorted = "the coordinates of level {0} are not sorted";
constexpr const char *kDuplicate =
    "the coordinates of level {0} have a duplicate";

Values Column::getPlace(Num row) const {
  Values place = {row};
  if (cast<ShapedType>(array.getType()).getRank() == 2)
    place.push_back(row.code->index(column));
  return place;
}

//===----------------------------------------------------------------------===//
// The verdict
//===----------------------------------------------------------------------===//

namespace {
/// Its launches leave a word that is not zero if the pattern is wrong.
class Inspector {
public:
  explicit Inspector(Code &b)
      : b(b), kernel(b, b.empty(b.index(1).value,
                                RankedTensorType::get(1, b.getI32Type()))) {}
  Value run(ArrayRef<LevelGroup> groups);

private:
  Num read(const Column &list, Num row) {
    return b.resize(kernel.load(list.array, list.getPlace(row), 1)[0],
                    b.getIndexType());
  }
  void expect(Num holds, const char *message, size_t level);
  void inspectPosition(const LevelGroup &group, Num parent);
  void inspectEntry(const LevelGroup &group, Num entry);

  Code &b;
  Kernel kernel;
};
} // namespace

/// A failed assertion ends its thread, so the word is set first. Only the
/// thread that sets it goes on to fail.
void Inspector::expect(Num holds, const char *message, size_t level) {
  b.when(!holds, [&] {
    Value before = memref::AtomicRMWOp::create(
        b, arith::AtomicRMWKind::ori, b.resize(b.index(1), b.getI32Type()),
        kernel.getDest(), b.index(0).value);
    b.require(b.isNonzero(before), formatv(message, level));
  });
}

void Inspector::inspectPosition(const LevelGroup &group, Num parent) {
  Num own = read(group.positions, parent);
  expect((parent > 0) | equal(own, 0), kLateStart, group.first);
  expect(read(group.positions, greatest(parent - 1, 0)) <= own, kDecrease,
         group.first);
  expect((parent < group.parents) | equal(own, group.coordinates[0].count),
         kWrongEnd, group.first);
}

void Inspector::inspectEntry(const LevelGroup &group, Num entry) {
  Values own, previous;
  Num areComparable = entry > 0;
  for (auto [number, list, size] :
       llvm::enumerate(group.coordinates, group.sizes)) {
    auto isInside = [&](Value x) { return (b.of(x) >= 0) & (b.of(x) < size); };
    own.push_back(read(list, entry));
    previous.push_back(read(list, greatest(entry - 1, 0)));
    expect(isInside(own.back()), kOutside, group.first + number);
    areComparable =
        areComparable & isInside(own.back()) & isInside(previous.back());
  }
  if (!group.isOrdered)
    return;
  Num falls = b.precedes(own, previous);
  Num repeats = b.allEqual(own, previous) & b.truth(group.isUnique);
  // That may happen only where a stretch begins.
  b.when(areComparable & (falls | repeats), [&] {
    Num parent = b.search(b.index(0), group.parents, [&](Num other) {
      return read(group.positions, other) < entry;
    });
    Num begins = equal(read(group.positions, parent), entry);
    expect(begins | !falls, kUnsorted, group.first);
    expect(begins | !repeats, kDuplicate, group.first);
  });
}

Value Inspector::run(ArrayRef<LevelGroup> groups) {
  kernel.launchThreads(b.index(1), [&](Num first) {
    kernel.store(b.zero(b.getI32Type()), kernel.getDest(), first.value);
  });
  for (const LevelGroup &group : groups) {
    kernel.launchThreads(group.positions.count,
                         [&](Num parent) { inspectPosition(group, parent); });
    kernel.launchThreads(group.coordinates[0].count,
                         [&](Num entry) { inspectEntry(group, entry); });
  }
  return kernel.call("sparse_check", "it checks a sparse pattern");
}

//===----------------------------------------------------------------------===//
// The copy
//===----------------------------------------------------------------------===//

/// The made-up pattern fills its parents one after another. The host refuses
/// lengths that no valid pattern has.
static void copyOrMakeUp(Code &b, const LevelGroup &group, Value verdict,
                         Values &arrays) {
  Num count = group.coordinates[0].count;
  // A part of each level that is large enough, so that no product overflows.
  Values sizes = group.sizes;
  Num room = b.index(1);
  for (auto [size, list] :
       llvm::reverse(llvm::zip_equal(sizes, group.coordinates))) {
    Num part = least(b.of(size), divideUp(count, greatest(room, 1)));
    int64_t largest = getLargestIndex(getElementTypeOrSelf(list.array));
    size = largest == INT64_MAX ? part : least(part, largest + 1);
    room = room * size;
  }
  bool mayRepeat = !group.isOrdered || !group.isUnique;
  Num stretch = greatest(mayRepeat ? count : room, 1);
  Num filled = divideUp(count, stretch);
  b.require(equal(count, 0) | ((room > 0) & (filled <= group.parents)),
            formatv("level {0} has more coordinates than it has places",
                    group.first));
  b.require(count <=
                getLargestIndex(getElementTypeOrSelf(group.positions.array)),
            formatv(kWrongEnd, group.first));

  auto copy = [&](const Column &list, function_ref<Num(Num)> makeUp) {
    arrays.push_back(b.tabulate(list.count, [&](Num row) -> Values {
      Value given = b.read(list.array, list.getPlace(row));
      return {choose(b.isNonzero(b.read(verdict, b.index(0).value)),
                     b.resize(makeUp(row), given.getType()), given)};
    })[0]);
  };
  copy(group.positions, [&](Num parent) {
    return least(least(parent, filled) * stretch, count);
  });
  for (auto [number, list] : llvm::enumerate(group.coordinates))
    copy(list, [&](Num entry) {
      return mayRepeat ? b.index(0)
                       : b.of(b.delinearize(entry % stretch, sizes)[number]);
    });
}

Values raddle::checkOnDevice(Code &b, ArrayRef<LevelGroup> groups) {
  Values arrays;
  if (groups.empty())
    return arrays;
  Value verdict = Inspector(b).run(groups);
  for (const LevelGroup &group : groups)
    copyOrMakeUp(b, group, verdict, arrays);
  return arrays;
}

//===----------------------------------------------------------------------===//
// Constants
//===----------------------------------------------------------------------===//

static SmallVector<APInt> readConstant(const Column &list) {
  DenseIntElementsAttr constant;
  matchPattern(list.array, m_Constant(&constant));
  ShapedType type = constant.getType();
  int64_t width = type.getRank() == 2 ? type.getDimSize(1) : 1;
  return llvm::map_to_vector(
      llvm::seq(*list.count.getConstant()), [&](int64_t row) -> APInt {
        return constant.getValues<APInt>()[(row * width) + list.column];
      });
}

/// Empty if there is none. `lists` has the positions first.
static std::string findFault(const LevelGroup &group,
                             ArrayRef<SmallVector<APInt>> lists) {
  auto isLess = [](const APInt &lhs, const APInt &rhs) { return lhs.ult(rhs); };
  ArrayRef<APInt> positions = lists.consume_front();
  if (!positions.front().isZero())
    return formatv(kLateStart, group.first);
  if (!llvm::is_sorted(positions, isLess))
    return formatv(kDecrease, group.first);
  for (auto [number, list, size] : llvm::enumerate(lists, group.sizes))
    for (const APInt &coordinate : list)
      if (coordinate.uge(*getConstantIntValue(size)))
        return formatv(kOutside, group.first + number);
  if (!group.isOrdered)
    return {};
  for (auto [first, end] : llvm::zip(positions, positions.drop_front()))
    for (uint64_t entry = first.getZExtValue() + 1; end.ugt(entry); ++entry) {
      const auto *differing = llvm::find_if(
          lists, [&](auto &list) { return list[entry - 1] != list[entry]; });
      if (differing == lists.end() && group.isUnique)
        return formatv(kDuplicate, group.first);
      if (differing != lists.end() &&
          isLess((*differing)[entry], (*differing)[entry - 1]))
        return formatv(kUnsorted, group.first);
    }
  return {};
}

FailureOr<Values> raddle::checkWhileCompiling(Code &b,
                                              ArrayRef<LevelGroup> groups) {
  Values arrays;
  for (const LevelGroup &group : groups) {
    SmallVector<Column> columns = {group.positions};
    llvm::append_range(columns, group.coordinates);
    auto lists = llvm::map_to_vector<3>(columns, readConstant);
    if (std::string fault = findFault(group, lists); !fault.empty())
      return b.emitError(fault);
    for (auto [list, column] : llvm::zip_equal(lists, columns))
      arrays.push_back(
          makeIndexList(b, list, getElementTypeOrSelf(column.array)));
  }
  return arrays;
}
