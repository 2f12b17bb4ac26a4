#include "Storage.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/Dialect/Utils/IndexingUtils.h"

using namespace mlir;
using namespace mlir::raddle;

/// Every so many places, a parent is searched for among all. The rest lie near.
constexpr int64_t kLandmarkGap = 32;

SparsePattern::SparsePattern(Code &b, const Format &format, ValueRange sizes,
                             ValueRange arrays)
    : format(format), sizes(sizes), anchor(b.index(0).value.getDefiningOp()) {
  size_t next = 0;
  for (Level level : format.levels) {
    positions.push_back(level.kind == Level::Compressed ? arrays[next++]
                                                        : Value());
    coordinates.push_back(level.kind != Level::Dense ? arrays[next++]
                                                     : Value());
  }
}

SparsePattern::~SparsePattern() { anchor->erase(); }

Values SparsePattern::getArrays() const {
  Values arrays;
  for (auto [starts, held] : llvm::zip_equal(positions, coordinates))
    for (Value array : {starts, held})
      if (array)
        arrays.push_back(array);
  return arrays;
}

Num SparsePattern::getLevelSize(Code &b, size_t level) const {
  return getKeySize(b, format.levels[level].key, sizes);
}

Num SparsePattern::countPlaces(Code &b, size_t depth) const {
  if (depth == 0)
    return b.index(1);
  if (Value held = coordinates[depth - 1])
    return b.of(b.getSizes(held)[0]);
  return getLevelSize(b, depth - 1) * countPlaces(b, depth - 1);
}

/// For each place of a compressed level, its place in the level above.
Value SparsePattern::findParents(Code &b, size_t level) const {
  Num count = countPlaces(b, level + 1);
  Num parents = countPlaces(b, level);
  auto findParent = [&](Num place, Num first, Num last) -> Values {
    return {b.search(first, last, [&](Num parent) {
      return b.at(positions[level], parent + 1) <= place;
    })};
  };
  Value landmarks =
      b.tabulate(divideUp(count, kLandmarkGap) + 1, [&](Num landmark) {
        return findParent(landmark * kLandmarkGap, b.index(0), parents);
      })[0];
  return b.tabulate(count, [&](Num place) {
    Num landmark = place / kLandmarkGap;
    return findParent(place, b.at(landmarks, landmark),
                      b.at(landmarks, landmark + 1));
  })[0];
}

const CoordinateLists &SparsePattern::getCoordinates() {
  if (listed)
    return *listed;
  Code b(anchor);
  size_t depth = format.levels.size();
  Values parents(depth), lists(sizes.size());
  for (size_t level = 1; level < depth; ++level)
    if (positions[level])
      parents[level] = findParents(b, level);

  // The innermost levels may already hold such lists.
  for (size_t level = depth; level-- > 0;) {
    if (!coordinates[level])
      break;
    Key key = format.levels[level].key;
    if (key == Key{key.dim})
      lists[key.dim] = coordinates[level];
    if (positions[level] && level == 1 && !coordinates[0] &&
        format.levels[0].key == Key{format.levels[0].key.dim})
      lists[format.levels[0].key.dim] = parents[level];
    if (positions[level])
      break;
  }
  Num count = countPlaces(b, depth);
  for (auto [dim, list] : llvm::enumerate(lists)) {
    if (list)
      continue;
    list = b.tabulate(count, [&](Num place) -> Values {
      Num coordinate = b.index(0);
      for (size_t level = depth; level-- > 0;) {
        Num part = place;
        if (coordinates[level]) {
          part = b.at(coordinates[level], place);
          if (parents[level])
            place = b.at(parents[level], place);
        } else if (level != 0) {
          Num size = greatest(getLevelSize(b, level), 1);
          part = place % size;
          place = place / size;
        }
        if (Key key = format.levels[level].key; key.dim == dim)
          coordinate = (part * key.divisor) + coordinate;
      }
      return {coordinate};
    })[0];
  }
  return listed.emplace(CoordinateLists{sizes, count, lists, format.getKeys()});
}

const SparsePattern::Sorted &SparsePattern::getSorted(ArrayRef<Key> keys) {
  for (const auto &[order, known] : sorted)
    if (keys == ArrayRef(order))
      return known;
  Sorted result{getCoordinates(), {}};
  Code b(anchor);
  result.places = sortBy(b, result.coordinates, keys);
  return sorted.emplace_back(keys, result).second;
}

bool raddle::haveSameLevels(const Format &lhs, const Format &rhs) {
  return lhs.levels == rhs.levels && lhs.positionType == rhs.positionType &&
         lhs.coordinateType == rhs.coordinateType;
}

void raddle::requireWholeBlocks(Code &b, const Format &format,
                                ValueRange sizes) {
  for (auto [dim, size] : llvm::enumerate(sizes))
    b.require(equal(b.of(size) % format.getBlockSize(dim), 0),
              "dimension " + Twine(dim) + " is no multiple of the block's " +
                  Twine(format.getBlockSize(dim)));
}

Num raddle::multiplySizes(Code &b, ValueRange sizes) {
  Num product = b.index(1);
  Num fits = b.truth(true);
  Num isEmpty = b.truth(false);
  for (Value size : sizes) {
    fits = fits & (product <= b.index(INT64_MAX) / greatest(b.of(size), 1));
    isEmpty = isEmpty | equal(b.of(size), 0);
    product = product * size;
  }
  b.require(fits | isEmpty, "a product of sizes overflows");
  return product;
}

static void requireWidth(Code &b, Num largest, Type type, StringRef what,
                         size_t level) {
  if (getLargestIndex(type) != INT64_MAX)
    b.require(largest <= getLargestIndex(type),
              "the " + what + " of level " + Twine(level) + " do not fit in " +
                  Twine(type.getIntOrFloatBitWidth()) + " bits");
}

Storage raddle::store(Code &b, const Entries &entries, const Format &format) {
  SmallVector<Key> keys = format.getKeys();
  requireWholeBlocks(b, format, entries.coordinates.sizes);
  Entries sorted = sortBy(b, entries, keys);
  const CoordinateLists &all = sorted.coordinates;
  Num total = b.of(all.count);

  // Each place of the latest level owns the entries from its start to the next.
  Num places = b.index(1);
  std::function<Num(Num)> getStart = [total](Num root) { return root * total; };
  Values arrays;
  for (auto [number, level] : llvm::enumerate(format.levels)) {
    auto getKey = [&](Num entry) {
      return b.of(readKeys(b, all, level.key, entry)[0]);
    };
    Num size = getKeySize(b, level.key, all.sizes);
    if (level.kind == Level::Dense) {
      Num parents = std::exchange(places, multiplySizes(b, {places, size}));
      Value starts = b.tabulate(places + 1, [&](Num place) -> Values {
        Values split = b.delinearize(place, {parents, size});
        Num parent = b.of(split[0]);
        return {b.search(getStart(parent), getStart(least(parent + 1, parents)),
                         [&](Num entry) { return getKey(entry) < split[1]; })};
      })[0];
      getStart = [&b, starts](Num place) { return b.at(starts, place); };
      continue;
    }
    if (level.kind == Level::Compressed) {
      size_t depth = format.skipSingletons(number);
      bool isInnermost = depth == keys.size() || all.isEmpty();
      Repeated runs = isInnermost
                          ? Repeated{total, {}, {}}
                          : findRuns(b, all, ArrayRef(keys).take_front(depth));
      requireWidth(b, runs.count, format.positionType, "positions", number);
      arrays.push_back(b.tabulate(places + 1, [&](Num parent) -> Values {
        Num start = getStart(parent);
        if (!isInnermost)
          start = b.search(b.index(0), runs.count, [&](Num run) {
            return b.at(runs.items, run) < start;
          });
        return {b.resize(start, format.positionType)};
      })[0]);
      places = runs.count;
      getStart = [&b, runs, total](Num run) {
        return runs.items ? getRunStart(b, runs, run, total) : run;
      };
    }
    if (!all.isEmpty())
      requireWidth(b, size - 1, format.coordinateType, "coordinates", number);
    arrays.push_back(b.tabulate(places, [&](Num place) -> Values {
      return {b.resize(getKey(getStart(place)), format.coordinateType)};
    })[0]);
  }

  bool storesZeros = format.levels.back().kind == Level::Dense;
  Value values = sorted.values;
  if (storesZeros)
    values = b.tabulate(places, [&](Num place) {
      Num start = getStart(place);
      return b.branch(
          start < getStart(place + 1),
          [&] { return Values{b.read(sorted.values, start.value)}; },
          [&] { return Values{b.zero(format.type.getElementType())}; });
    })[0];
  auto pattern = std::make_shared<SparsePattern>(b, format, all.sizes, arrays);
  if (!storesZeros || (all.isEmpty() && !arrays.empty()))
    pattern->setCoordinates({all.sizes, all.count, all.lists, keys});
  return {pattern, values};
}

//===----------------------------------------------------------------------===//
// Constants
//===----------------------------------------------------------------------===//

static bool isZero(Attribute element) {
  if (auto parts = dyn_cast<ArrayAttr>(element))
    return llvm::all_of(parts, isZero);
  auto integer = dyn_cast<IntegerAttr>(element);
  return integer ? integer.getValue().isZero()
                 : cast<FloatAttr>(element).getValue().isZero();
}

static Attribute getZero(Type type) {
  Builder builder(type.getContext());
  auto pair = dyn_cast<ComplexType>(type);
  if (!pair)
    return builder.getZeroAttr(type);
  Attribute part = getZero(pair.getElementType());
  return builder.getArrayAttr({part, part});
}

static Attribute add(Attribute lhs, Attribute rhs) {
  if (auto parts = dyn_cast<ArrayAttr>(lhs))
    return ArrayAttr::get(lhs.getContext(),
                          {add(parts[0], cast<ArrayAttr>(rhs)[0]),
                           add(parts[1], cast<ArrayAttr>(rhs)[1])});
  if (auto integer = dyn_cast<IntegerAttr>(lhs)) {
    APInt other = cast<IntegerAttr>(rhs).getValue();
    return IntegerAttr::get(integer.getType(),
                            other.getBitWidth() == 1
                                ? integer.getValue() | other
                                : integer.getValue() + other);
  }
  auto real = cast<FloatAttr>(lhs);
  return FloatAttr::get(real.getType(),
                        real.getValue() + cast<FloatAttr>(rhs).getValue());
}

template <typename Item>
static Value makeList(Code &b, ArrayRef<Item> items, Type element) {
  auto type = RankedTensorType::get(ShapedType::kDynamic, element);
  if (items.empty())
    return b.empty(b.index(0).value, type);
  Value list = arith::ConstantOp::create(
      b, DenseElementsAttr::get(
             type.clone({static_cast<int64_t>(items.size())}), items));
  return tensor::CastOp::create(b, type, list);
}

Value raddle::makeIndexList(Code &b, ArrayRef<APInt> items, Type element) {
  return makeList(b, items, element);
}

FailureOr<Storage> raddle::storeConstant(Code &b, ElementsAttr constant,
                                         const Format &format) {
  ArrayRef<int64_t> shape = constant.getShapedType().getShape();
  std::vector<int64_t> places;
  std::vector<Attribute> given;
  if (auto listed = dyn_cast<SparseElementsAttr>(constant)) {
    for (const APInt &coordinate : listed.getIndices())
      places.push_back(coordinate.getSExtValue());
    llvm::append_range(given, listed.getValues().getValues<Attribute>());
  } else if (auto dense = cast<DenseElementsAttr>(constant);
             !dense.isSplat() || !isZero(dense.getSplatValue<Attribute>())) {
    SmallVector<int64_t> strides = computeStrides(shape);
    for (auto [flat, element] : llvm::enumerate(dense.getValues<Attribute>())) {
      if (isZero(element))
        continue;
      llvm::append_range(places, delinearize(flat, strides));
      given.push_back(element);
    }
  }
  llvm::Expected<PackedEntries> packed = format.pack(shape, places);
  if (!packed)
    return b.emitError("cannot store this constant: " +
                       llvm::toString(packed.takeError()));

  Type element = constant.getElementType();
  Attribute zero = getZero(element);
  std::vector<Attribute> values(packed->slots, zero);
  for (auto [slot, value] : llvm::zip_equal(packed->slotOfEntry, given))
    values[slot] = values[slot] == zero ? value : add(values[slot], value);
  Values arrays;
  for (auto [array, type] :
       llvm::zip(packed->pattern.arrays, format.getArrayTypes())) {
    Type integer = getElementTypeOrSelf(type);
    unsigned bits = integer.isIndex() ? 64 : integer.getIntOrFloatBitWidth();
    auto items = llvm::map_to_vector(
        array, [&](int64_t item) { return APInt(bits, item); });
    arrays.push_back(makeList<APInt>(b, items, integer));
  }
  Value list = makeList<Attribute>(b, values, element);
  Values sizes = llvm::map_to_vector(
      shape, [&](int64_t size) { return b.index(size).value; });
  return Storage{std::make_shared<SparsePattern>(b, format, sizes, arrays),
                 list};
}

DenseElementsAttr raddle::spreadConstant(SparseElementsAttr constant) {
  auto type = cast<RankedTensorType>(constant.getType()).dropEncoding();
  Attribute zero = getZero(type.getElementType());
  std::vector<Attribute> values(type.getNumElements(), zero);
  auto coordinate = constant.getIndices().begin();
  for (Attribute value : constant.getValues().getValues<Attribute>()) {
    int64_t flat = 0;
    for (int64_t size : type.getShape())
      flat = (flat * size) + (*coordinate++).getSExtValue();
    values[flat] = values[flat] == zero ? value : add(values[flat], value);
  }
  return DenseElementsAttr::get(type, values);
}
