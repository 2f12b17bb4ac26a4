// The route for any op, whatever its sparse operands and its body.
//
// The phases: find the least sets of operands that must be present for a point
// to matter; list the points of each set, by joining its operands' entries;
// sort the points by their element of the result; and let one thread run each
// element's points in the order of the loops.

#include "Routes.h"

#include "mlir/Dialect/Tensor/IR/Tensor.h"

using namespace mlir;
using namespace mlir::raddle;

/// With more operands, only the sets of one or of all are tried.
constexpr unsigned kMaxSearchedOperands = 10;

namespace {
struct Points {
  Num count;
  /// By loop. Null for one that has no value yet.
  Values lists;
};

class Merger {
public:
  Merger(Code &b, const Body &body, ArrayRef<Entries> operands);
  Outcome run();

private:
  SmallVector<BitVector> findLeastSets() const;
  bool keepsZeros() const;
  Outcome runDense();

  bool isBound(const Points &points, AffineExpr expr) const;
  Points extend(const Points &points, Num count,
                function_ref<Values(Num)> getLoops, ArrayRef<unsigned> added);
  Points spread(const Points &points, unsigned loop);
  SmallVector<std::pair<unsigned, unsigned>> planJoin(Points &points,
                                                      AffineMap map);
  Points join(Points points, unsigned operand);
  Points listPoints(ArrayRef<BitVector> sets);

  Element getStart(ValueRange place);
  Values runPoint(ValueRange loops, Values state);
  Entries foldPoints(const Points &points, bool hasDuplicates);

  Code &b;
  const Body &body;
  ArrayRef<Entries> operands;
  unsigned init;
  RankedTensorType type;
  Values sizes, extents;
  /// The operands that are asked whether they are present.
  BitVector sparse;
  /// What a point does to the result if it can be left out.
  Effect idle = Effect::Unchanged;
};
} // namespace

Merger::Merger(Code &b, const Body &body, ArrayRef<Entries> operands)
    : b(b), body(body), operands(operands),
      init(body.getInit().getOperandNumber()),
      type(cast<RankedTensorType>(body.getInit().get().getType())),
      sparse(body.findSources(body.getYielded()).first) {
  extents = getExtents(b, body.op, [&](unsigned operand) {
    return operands[operand].coordinates.sizes;
  });
  sizes = isSparse(type) ? operands[init].coordinates.sizes
                         : b.getSizes(body.getInit().get());
  for (auto [number, entries] : llvm::enumerate(operands))
    if (!entries.values || (number == init && !body.isElementwise()))
      sparse.reset(number);
  if (body.isElementwise() &&
      body.getEffect(body.getYielded(), sparse) == Effect::Absent)
    idle = Effect::Absent;
}

SmallVector<BitVector> Merger::findLeastSets() const {
  SmallVector<unsigned> candidates;
  for (unsigned operand : sparse.set_bits())
    if (!operands[operand].coordinates.isEmpty())
      candidates.push_back(operand);
  SmallVector<BitVector> sets;
  auto consider = [&](const BitVector &present, bool isNeeded) {
    BitVector absent = sparse;
    absent.reset(present);
    if (llvm::all_of(sets,
                     [&](const BitVector &set) { return set.test(present); }) &&
        (isNeeded || body.getEffect(body.getYielded(), absent) != idle))
      sets.push_back(present);
  };
  BitVector none(sparse.size());
  if (candidates.size() > kMaxSearchedOperands) {
    consider(none, false);
    for (unsigned operand : candidates)
      consider(BitVector(none).set(operand), true);
    return sets;
  }
  for (unsigned mask = 0; mask < 1U << candidates.size(); ++mask) {
    BitVector present = none;
    for (auto [bit, operand] : llvm::enumerate(candidates))
      present[operand] = (mask >> bit & 1) != 0;
    consider(present, false);
  }
  return sets;
}

/// As in upstream's sparsifier, a zero that was computed is an entry, unless an
/// elementwise op computed it from dense operands alone.
bool Merger::keepsZeros() const {
  return !body.isElementwise() ||
         llvm::any_of(sparse.set_bits(), [&](unsigned operand) {
           return operand != init || !operands[init].coordinates.isEmpty();
         });
}

/// Every point matters, so the op may as well be a dense one.
Outcome Merger::runDense() {
  Values dense = body.op->getOperands();
  for (auto [operand, entries] : llvm::zip_equal(dense, operands))
    if (entries.values)
      operand =
          makeDense(b, entries, cast<RankedTensorType>(operand.getType()));
  Operation *copy = b.clone(*body.op);
  copy->setOperands(dense);
  for (Value result : copy->getResults())
    result.setType(cast<RankedTensorType>(result.getType()).dropEncoding());
  Value result = copy->getResult(body.result);
  if (!isSparse(type))
    return {result};
  return {{}, listElements(b, result, Format(type).getKeys(), keepsZeros())};
}

//===----------------------------------------------------------------------===//
// Listing points
//===----------------------------------------------------------------------===//

bool Merger::isBound(const Points &points, AffineExpr expr) const {
  return llvm::all_of(llvm::enumerate(points.lists), [&](auto loop) {
    return loop.value() || !expr.isFunctionOfDim(loop.index());
  });
}

/// New points, which have the loops of `points` and those `added`.
Points Merger::extend(const Points &points, Num count,
                      function_ref<Values(Num)> getLoops,
                      ArrayRef<unsigned> added) {
  SmallVector<unsigned> bound(added);
  for (auto [loop, list] : llvm::enumerate(points.lists))
    if (list)
      bound.push_back(loop);
  Values lists = b.tabulate(count, [&](Num point) {
    Values loops = getLoops(point);
    return llvm::map_to_vector(bound,
                               [&](unsigned loop) { return loops[loop]; });
  });
  Points result{count, Values(points.lists.size())};
  for (auto [loop, list] : llvm::zip_equal(bound, lists))
    result.lists[loop] = list;
  return result;
}

Points Merger::spread(const Points &points, unsigned loop) {
  auto getLoops = [&](Num point) {
    Values split = b.delinearize(point, {points.count, extents[loop]});
    Values loops = b.at(points.lists, split[0]);
    loops[loop] = split[1];
    return loops;
  };
  return extend(points, multiplySizes(b, {points.count, extents[loop]}),
                getLoops, loop);
}

/// How much `expr` grows with `loop`, or zero if that is not one number.
static int64_t getSlope(AffineExpr expr, unsigned loop, unsigned loops) {
  AffineExpr own = getAffineDimExpr(loop, expr.getContext());
  auto slope = dyn_cast<AffineConstantExpr>(
      simplifyAffineExpr(expr.replace(own, own + 1) - expr, loops, 0));
  return slope ? slope.getValue() : 0;
}

/// Pairs each loop that an entry determines with the dimension that does so.
/// The points are spread along the other loops of `map`.
SmallVector<std::pair<unsigned, unsigned>> Merger::planJoin(Points &points,
                                                            AffineMap map) {
  SmallVector<std::pair<unsigned, unsigned>> solved;
  auto isOpen = [&](unsigned loop) {
    return !points.lists[loop] &&
           !llvm::is_contained(llvm::make_first_range(solved), loop);
  };
  for (auto [dim, expr] : llvm::enumerate(map.getResults()))
    if (auto loop = dyn_cast<AffineDimExpr>(expr);
        loop && isOpen(loop.getPosition()))
      solved.emplace_back(loop.getPosition(), dim);

  unsigned loops = map.getNumDims();
  for (auto [dim, expr] : llvm::enumerate(map.getResults())) {
    // In a convolution this is the output's loop rather than the window's.
    std::optional<unsigned> longest;
    auto getRank = [&](unsigned loop) {
      return std::pair(b.of(extents[loop]).getConstant().value_or(INT64_MAX),
                       body.getMap(init).isFunctionOfDim(loop));
    };
    for (unsigned loop = 0; loop < loops; ++loop)
      if (isOpen(loop) && getSlope(expr, loop, loops) != 0 &&
          (!longest || getRank(loop) > getRank(*longest)))
        longest = loop;
    if (longest)
      solved.emplace_back(*longest, dim);
    for (unsigned loop = 0; loop < loops; ++loop)
      if (isOpen(loop) && expr.isFunctionOfDim(loop))
        points = spread(points, loop);
  }
  return solved;
}

Points Merger::join(Points points, unsigned operand) {
  AffineMap map = body.getMap(operand);
  auto solved = planJoin(points, map);
  SmallVector<unsigned> matched;
  for (auto [dim, expr] : llvm::enumerate(map.getResults()))
    if (isBound(points, expr))
      matched.push_back(dim);
  SmallVector<Key> keys = getWholeKeys(matched);
  CoordinateLists entries = operands[operand].coordinates;
  if (ArrayRef<Key> own = ArrayRef(entries.order).take_front(keys.size());
      std::ranges::is_permutation(own, keys))
    keys.assign(own);
  sortBy(b, entries, keys);

  // Each point meets the run of entries that agree with it.
  Repeated pairs{points.count * entries.count, {}, {}};
  Values runs;
  if (!keys.empty()) {
    runs = b.tabulate(points.count, [&](Num point) -> Values {
      Values loops = b.at(points.lists, point);
      llvm::replace(loops, Value(), b.index(0).value);
      Values wanted = applyKeys(b, keys, b.apply(map, loops));
      Num first = b.search(b.index(0), b.of(entries.count), [&](Num entry) {
        return b.precedes(readKeys(b, entries, keys, entry), wanted);
      });
      Num end = b.search(first, b.of(entries.count), [&](Num entry) {
        return b.allEqual(readKeys(b, entries, keys, entry), wanted);
      });
      return {first, end - first};
    });
    pairs =
        b.repeat(points.count, [&](Num point) { return b.at(runs[1], point); });
  }
  // Gives the loops, and then whether the entry lies on a point at all.
  auto solve = [&](Num pair) {
    Values met = {b.index(0), pair};
    if (!keys.empty()) {
      met[0] = b.at(pairs.items, pair);
      met[1] = b.at(runs[0], met[0]) + b.at(pairs.ranks, pair);
    } else if (points.count.getConstant() != 1) {
      met = b.delinearize(pair, {points.count, entries.count});
    }
    Values loops = b.at(points.lists, met[0]);
    llvm::replace(loops, Value(), b.index(0).value);
    Values place = b.at(entries.lists, met[1]);
    Num isPoint = b.truth(true);
    for (auto [loop, dim] : solved) {
      int64_t slope = getSlope(map.getResult(dim), loop, map.getNumDims());
      Num rest = b.of(place[dim]) - b.apply(map.getSubMap(dim), loops)[0];
      rest = rest * (slope < 0 ? -1 : 1);
      loops[loop] = rest / std::abs(slope);
      isPoint = isPoint & (rest >= 0) & (b.of(loops[loop]) < extents[loop]);
    }
    loops.push_back(isPoint & b.allEqual(b.apply(map, loops), place));
    return loops;
  };
  auto added = llvm::to_vector(llvm::make_first_range(solved));
  if (map.isProjectedPermutation())
    return extend(points, pairs.count, solve, added);
  Repeated kept =
      b.filter(pairs.count, [&](Num pair) { return b.of(solve(pair).back()); });
  return extend(
      points, kept.count,
      [&](Num point) { return solve(b.at(kept.items, point)); }, added);
}

Points Merger::listPoints(ArrayRef<BitVector> sets) {
  std::optional<Points> all;
  for (const BitVector &set : sets) {
    Points points{b.index(1), Values(extents.size())};
    for (unsigned operand : set.set_bits())
      points = join(points, operand);
    for (unsigned loop = 0; loop < extents.size(); ++loop)
      if (!points.lists[loop])
        points = spread(points, loop);
    all = all ? Points{all->count + points.count,
                       joinLists(b, all->lists, all->count, points.lists,
                                 points.count)}
              : points;
  }
  return *all;
}

//===----------------------------------------------------------------------===//
// Running points
//===----------------------------------------------------------------------===//

Element Merger::getStart(ValueRange place) {
  Element start = isSparse(type) ? lookUp(b, operands[init], place)
                                 : Element{{}, b.truth(true)};
  if (!body.findSources(body.getYielded()).first[init])
    start.value = b.zero(type.getElementType());
  else if (!start.value)
    start.value = b.read(body.getInit().get(), place);
  return start;
}

/// The state is the result's element, and whether it is an entry yet.
Values Merger::runPoint(ValueRange loops, Values state) {
  Element next =
      body.emit(b, body.getYielded(), loops, [&](unsigned operand) -> Element {
        if (operand == init)
          return {state[0], state[1]};
        Values place = b.apply(body.getMap(operand), loops);
        if (operands[operand].values)
          return lookUp(b, operands[operand], place);
        return {b.read(body.op->getOperand(operand), place)};
      });
  if (!next.isPresent)
    return {next.value, b.truth(true)};
  if (body.isElementwise())
    return {next.value, next.isPresent};
  Num isPresent = b.of(next.isPresent);
  return {choose(isPresent, next.value, state[0]), isPresent | state[1]};
}

Entries Merger::foldPoints(const Points &points, bool hasDuplicates) {
  // The lists of the result's place come first, and the loops' after them.
  AffineMap map = body.getMap(init);
  unsigned rank = map.getNumResults();
  CoordinateLists table{sizes, points.count, {}};
  if (map.isProjectedPermutation())
    table.lists = b.apply(map, points.lists);
  else
    table.lists = b.tabulate(points.count, [&](Num point) {
      return b.apply(map, b.at(points.lists, point));
    });
  llvm::append_range(table.lists, points.lists);
  SmallVector<Key> keys =
      isSparse(type) ? Format(type).getKeys() : getRowMajorKeys(rank);
  SmallVector<Key> order = keys;
  for (unsigned loop = 0; loop < extents.size(); ++loop)
    if (!map.getResultPosition(b.getAffineDimExpr(loop)))
      order.push_back({rank + loop});
  sortBy(b, table, order);
  ValueRange places = ValueRange(table.lists).take_front(rank);
  ValueRange loops = ValueRange(table.lists).drop_front(rank);

  Repeated runs = findRuns(b, table, keys);
  // A thread that fails a check stores nothing, so it must not owe a place.
  Values lists = b.tabulate(
      runs.count, [&](Num run) { return b.at(places, b.at(runs.items, run)); });
  Values folded = b.tabulate(runs.count, [&](Num run) {
    Num first = b.at(runs.items, run);
    Element start = getStart(b.at(places, first));
    auto step = [&](Num point, const Values &state) {
      Values own = b.at(loops, point);
      Num isNew = b.truth(true);
      if (hasDuplicates)
        isNew = equal(point, first) |
                !b.allEqual(own, b.at(loops, greatest(point - 1, first)));
      return b.branch(
          isNew, [&] { return runPoint(own, state); }, [&] { return state; });
    };
    return b.loop(first, getRunStart(b, runs, run + 1, points.count), 1,
                  {start.value, start.isPresent}, step);
  });
  Value values = folded[0];
  Value isEntry = folded[1];
  Entries result{{sizes, runs.count, lists, keys}, values};
  if (!isSparse(type) || !body.seesPresence())
    return result;
  return pickEntries(b, result, b.filter(runs.count, [&](Num entry) {
    Num isKept = b.of(b.read(isEntry, entry.value));
    return keepsZeros() ? isKept
                        : isKept & b.isNonzero(b.read(values, entry.value));
  }));
}

Outcome Merger::run() {
  SmallVector<BitVector> sets = findLeastSets();
  // A reduction may only ever change the entries that its result has.
  BitVector start = BitVector(sparse.size()).set(init);
  if (isSparse(type) && !body.isElementwise() &&
      body.getEffect(body.getYielded(), start) == Effect::Absent)
    for (BitVector &set : sets)
      set |= start;
  bool isEverywhere = !sets.empty() && sets.front().none();
  // Elements that no point reaches get no entry.
  if (isSparse(type) && !body.getMap(init).isProjectedPermutation())
    isEverywhere = false;
  if (!body.seesPresence() &&
      (isEverywhere || !body.standsAlone() ||
       (!isSparse(type) && body.isElementwise() && !body.mayFail())))
    return runDense();

  Entries changed = sets.empty()
                        ? makeEmptyEntries(b, sizes, type.getElementType())
                        : foldPoints(listPoints(sets), sets.size() > 1);
  if (!isSparse(type)) {
    Value start = body.getInit().get();
    if (idle == Effect::Absent)
      return {makeDense(b, changed, type)};
    return {b.scatter(changed.values, changed.coordinates.lists,
                      b.of(changed.coordinates.count), start)};
  }
  if (body.isElementwise() || operands[init].coordinates.isEmpty())
    return {{}, changed};
  // The entries that no point reached stay.
  SmallVector<Key> keys = Format(type).getKeys();
  Entries both = sortBy(b, joinEntries(b, changed, operands[init]), keys);
  return {{}, pickEntries(b, both, findRuns(b, both.coordinates, keys))};
}

Outcome raddle::mergeEntries(Code &b, const Body &body,
                             ArrayRef<Entries> operands) {
  return Merger(b, body, operands).run();
}
