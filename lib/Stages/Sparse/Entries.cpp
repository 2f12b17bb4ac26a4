#include "Entries.h"

#include "mlir/IR/TypeUtilities.h"

using namespace mlir;
using namespace mlir::raddle;

SmallVector<Key> raddle::getWholeKeys(ArrayRef<unsigned> dims) {
  return llvm::map_to_vector(dims, [](unsigned dim) { return Key{dim}; });
}

SmallVector<Key> raddle::getRowMajorKeys(unsigned rank) {
  return getWholeKeys(llvm::to_vector(llvm::seq(rank)));
}

Num raddle::getKeySize(Code &b, Key key, ValueRange sizes) {
  return key.modulus != 0 ? b.index(key.modulus)
                          : b.of(sizes[key.dim]) / key.divisor;
}

Values raddle::applyKeys(Code &b, ArrayRef<Key> keys, ValueRange place) {
  return llvm::map_to_vector(keys, [&](Key key) -> Value {
    Num part = b.of(place[key.dim]) / key.divisor;
    return key.modulus != 0 ? part % key.modulus : part;
  });
}

Values raddle::readKeys(Code &b, const CoordinateLists &coordinates,
                        ArrayRef<Key> keys, Value entry) {
  return applyKeys(b, keys, b.at(coordinates.lists, entry));
}

/// The order after a stable sort by `keys`.
static SmallVector<Key> refine(ArrayRef<Key> keys, ArrayRef<Key> order) {
  SmallVector<Key> result(keys);
  for (Key key : order)
    if (!llvm::is_contained(result, key))
      result.push_back(key);
  return result;
}

Value raddle::sortBy(Code &b, CoordinateLists &coordinates,
                     ArrayRef<Key> keys) {
  size_t needed = 0;
  while (ArrayRef(refine(keys.take_front(needed), coordinates.order))
             .take_front(keys.size()) != keys)
    ++needed;
  keys = keys.take_front(needed);
  coordinates.order = refine(keys, coordinates.order);
  if (keys.empty() || coordinates.isEmpty())
    return {};
  Num count = b.of(coordinates.count);
  Value places = b.sort(
      count, [&](Num entry) { return readKeys(b, coordinates, keys, entry); });
  coordinates.lists = b.gather(coordinates.lists, places, count);
  return places;
}

Entries raddle::sortBy(Code &b, Entries entries, ArrayRef<Key> keys) {
  if (Value places = sortBy(b, entries.coordinates, keys))
    entries.values =
        b.gather(entries.values, places, b.of(entries.coordinates.count))[0];
  return entries;
}

Repeated raddle::findRuns(Code &b, const CoordinateLists &sorted,
                          ArrayRef<Key> keys) {
  return b.filter(b.of(sorted.count), [&](Num entry) {
    Values previous = readKeys(b, sorted, keys, greatest(entry - 1, 0));
    return equal(entry, 0) |
           !b.allEqual(previous, readKeys(b, sorted, keys, entry));
  });
}

Num raddle::getRunStart(Code &b, const Repeated &runs, Num run, Value end) {
  return b.of(b.branch(
      run < runs.count, [&] { return Values{b.at(runs.items, run)}; },
      [&] { return Values{end}; })[0]);
}

Entries raddle::makeEmptyEntries(Code &b, ValueRange sizes, Type element) {
  Value none = b.index(0);
  auto makeList = [&](Type type) {
    return b.empty(none, RankedTensorType::get(ShapedType::kDynamic, type));
  };
  return {{sizes, none, Values(sizes.size(), makeList(b.getIndexType())),
           getRowMajorKeys(sizes.size())},
          makeList(element)};
}

static Values getLists(const Entries &entries) {
  Values lists = entries.coordinates.lists;
  lists.push_back(entries.values);
  return lists;
}

static Entries replaceLists(Entries entries, Value count, Values lists) {
  entries.values = lists.pop_back_val();
  entries.coordinates.lists = lists;
  entries.coordinates.count = count;
  return entries;
}

Entries raddle::pickEntries(Code &b, const Entries &entries,
                            const Repeated &picked) {
  return replaceLists(entries, picked.count,
                      b.gather(getLists(entries), picked.items, picked.count));
}

Values raddle::joinLists(Code &b, ValueRange first, Num firstCount,
                         ValueRange second, Num secondCount) {
  return b.tabulate(firstCount + secondCount, [&](Num item) {
    // Coordinates of two widths meet as indices.
    auto readFrom = [&](ValueRange lists, Value place) {
      Values elements;
      for (auto [list, lhs, rhs] : llvm::zip_equal(lists, first, second))
        elements.push_back(lhs.getType() == rhs.getType()
                               ? b.read(list, place)
                               : b.at(list, place).value);
      return elements;
    };
    return b.branch(
        item < firstCount, [&] { return readFrom(first, item); },
        [&] { return readFrom(second, item - firstCount); });
  });
}

Entries raddle::joinEntries(Code &b, const Entries &first,
                            const Entries &second) {
  Num firstCount = b.of(first.coordinates.count);
  Num secondCount = b.of(second.coordinates.count);
  Entries joined = replaceLists(
      first, firstCount + secondCount,
      joinLists(b, getLists(first), firstCount, getLists(second), secondCount));
  joined.coordinates.order.clear();
  return joined;
}

Entries raddle::addDuplicates(Code &b, const Entries &sorted) {
  Repeated runs = findRuns(b, sorted.coordinates, sorted.coordinates.order);
  Entries unique = pickEntries(b, sorted, runs);
  unique.values = b.tabulate(runs.count, [&](Num run) {
    Num first = b.at(runs.items, run);
    return b.loop(first + 1,
                  getRunStart(b, runs, run + 1, sorted.coordinates.count), 1,
                  b.read(sorted.values, first.value),
                  [&](Num entry, Values sum) -> Values {
                    return {b.add(sum[0], b.read(sorted.values, entry.value))};
                  });
  })[0];
  return unique;
}

CoordinateLists raddle::permute(const CoordinateLists &coordinates,
                                ArrayRef<unsigned> dims) {
  CoordinateLists result = coordinates;
  for (auto [dim, from] : llvm::enumerate(dims)) {
    result.sizes[dim] = coordinates.sizes[from];
    result.lists[dim] = coordinates.lists[from];
  }
  for (Key &key : result.order)
    key.dim = llvm::find(dims, key.dim) - dims.begin();
  return result;
}

Element raddle::lookUp(Code &b, const Entries &entries, ValueRange place) {
  const CoordinateLists &all = entries.coordinates;
  Value zero = b.zero(getElementTypeOrSelf(entries.values));
  if (all.isEmpty())
    return {zero, b.truth(false)};
  Values wanted = applyKeys(b, all.order, place);
  Num found = b.search(b.index(0), b.of(all.count), [&](Num entry) {
    return b.precedes(readKeys(b, all, all.order, entry), wanted);
  });
  Values element = b.branch(
      found < all.count,
      [&]() -> Values {
        Num isIt = b.allEqual(b.at(all.lists, found), place);
        return {choose(isIt, b.read(entries.values, found.value), zero), isIt};
      },
      [&]() -> Values { return {zero, b.truth(false)}; });
  return {element[0], element[1]};
}

Entries raddle::listElements(Code &b, Value dense, ArrayRef<Key> keys,
                             bool keepZeros) {
  Values sizes = b.getSizes(dense);
  Values extents = llvm::map_to_vector(
      keys, [&](Key key) -> Value { return getKeySize(b, key, sizes); });
  auto getPlace = [&](Num flat) {
    Values place(sizes.size(), b.index(0));
    for (auto [key, part] : llvm::zip(keys, b.delinearize(flat, extents)))
      place[key.dim] = (b.of(part) * key.divisor) + place[key.dim];
    return place;
  };
  Repeated kept{b.product(extents), {}, {}};
  if (!keepZeros)
    kept = b.filter(kept.count, [&](Num flat) {
      return b.isNonzero(b.read(dense, getPlace(flat)));
    });
  Values lists = b.tabulate(kept.count, [&](Num entry) {
    Values place = getPlace(keepZeros ? entry : b.at(kept.items, entry));
    place.push_back(b.read(dense, place));
    return place;
  });
  return replaceLists({{sizes, {}, {}, llvm::to_vector(keys)}, {}}, kept.count,
                      lists);
}

Value raddle::makeDense(Code &b, const Entries &entries,
                        RankedTensorType type) {
  const CoordinateLists &all = entries.coordinates;
  Value zeros = b.fill(b.zero(type.getElementType()), all.sizes, type);
  return all.isEmpty()
             ? zeros
             : b.scatter(entries.values, all.lists, b.of(all.count), zeros);
}
