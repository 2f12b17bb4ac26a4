// Schedules for maps and reductions. The candidates are the tiles that take
// whole sectors, and the cost model chooses among them. With dynamic sizes, its
// crossovers become the variants' conditions.

#include "raddle/Core/Schedule/KernelCost.h"
#include "raddle/Stages/Scheduled/Heuristics.h"

using namespace mlir;
using namespace mlir::raddle;
using llvm::divideCeilSigned;

constexpr int64_t kThreads = 128;
/// The most elements of a tile that one thread holds.
constexpr int64_t kMaxHeld = 32;
constexpr int64_t kMaxRowThreads = 512;
constexpr int64_t kThinSide = 8;
/// These bound the code: the operations of a thread on a tile that is not
/// resident, those of a stencil, and the variants by a row's length.
constexpr int64_t kMaxOperations = 1024;
constexpr int64_t kMaxStencilOperations = 2560;
constexpr size_t kMaxVariants = 8;
constexpr int64_t kLongestVariant = 8192;
/// The least loss that a variant must avoid: that of a tenth in three cases.
constexpr double kWorthAVariant = 0.03;
/// A lone row that is read once loses only a microsecond to a short tile.
constexpr double kLoneWalkWeight = 0.25;
/// Idle lanes that make instructions outlast memory are the surest loss, and
/// the model counts fewer instructions than a kernel has.
constexpr double kIdleLanesWeight = 4;
constexpr double kIssueMargin = 1.3;
constexpr double kRereadGain = 1.6;
/// The dynamic sizes that the model is asked about.
constexpr int64_t kManyRows = 1 << 16;
constexpr int64_t kManyElements = 1 << 26;
constexpr int64_t kLongestRow = 1 << 22;

static int64_t ceilToPowerOf2(int64_t value) {
  return static_cast<int64_t>(llvm::PowerOf2Ceil(std::max<int64_t>(value, 1)));
}

namespace {
class Chooser {
public:
  explicit Chooser(const Problem &problem)
      : Chooser(problem, problem.accesses.getMainCoalescing()) {}
  Chooser(const Problem &problem, Coalescing coalescing)
      : problem(problem), model(problem, coalescing), coalescing(coalescing),
        width(coalescing.width),
        nodes(static_cast<int64_t>(problem.formula.getNodes().size())),
        rows(problem.getExtent(Row).asConstant()),
        length(problem.getExtent(Column).asConstant()) {}

  Choices chooseForMap();
  Choices chooseForReduction();

private:
  /// The kernel's own sizes, and these where they are dynamic.
  Extents at(int64_t someRows, int64_t someLength) const {
    return {
        1, static_cast<double>(std::max<int64_t>(rows.value_or(someRows), 1)),
        static_cast<double>(std::max<int64_t>(length.value_or(someLength), 1)),
        1};
  }
  SmallVector<Extents, 2> atAnyRows(int64_t someLength) const {
    return {at(1, someLength),
            at(kManyElements / std::max<int64_t>(someLength, 1), someLength)};
  }
  /// What a thread may take of a tile that is not resident, the most first.
  SmallVector<int64_t> listShares(int64_t most) const;
  void addThin(Choices &choices, Choice choice, Axis axis) const;
  Choices chooseForStencil();
  Choice spreadRows(int64_t threads, int64_t share, int64_t each,
                    bool isResident) const;
  Choices listResident(int64_t columns) const;
  Choices listShortWalks() const;
  Choices listStreamed() const;
  Choices listAcrossRows() const;
  Choices chooseByLength(const Choice &longest) const;
  Choices listTiles() const;
  Choice chooseWhole() const;
  std::optional<Choice> chooseSplit(int64_t few) const;
  std::optional<Bounds> findWhereSplitPays() const;

  const Problem &problem;
  KernelCost model;
  Coalescing coalescing;
  int64_t width, nodes;
  std::optional<int64_t> rows, length;
};
} // namespace

SmallVector<int64_t> Chooser::listShares(int64_t most) const {
  SmallVector<int64_t> shares;
  for (int64_t share = std::max(most, width); share >= width; share /= 2)
    if (share == width || share * nodes <= kMaxOperations)
      shares.push_back(share);
  return shares;
}

/// A dynamic size may be far less than the tile, which idles most lanes. Whole
/// vectors take too few instructions for that to matter.
void Chooser::addThin(Choices &choices, Choice choice, Axis axis) const {
  const Poly &extent = problem.getExtent(axis);
  int64_t &own = choice.tile[axis == Column];
  if (width != 1 || extent.asConstant() || own <= 2 * kThinSide)
    return;
  int64_t &other = choice.tile[axis != Column];
  int64_t longer =
      problem.cover(axis == Row ? Column : Row, other * own / kThinSide);
  if (longer == other)
    return;
  own = kThinSide;
  other = longer;
  problem.require(choice, extent, 2 * kThinSide);
  choices.push_back(choice);
}

/// A tile of one row makes the stencil one long row, which suits any sizes.
Choices Chooser::chooseForStencil() {
  int64_t columns = problem.cover(Column, kThreads * width / (length ? 1 : 2));
  Choices tiles = {{Route::Map, {1, kThreads * width}}};
  for (int64_t count = 2; count <= std::min<int64_t>(rows.value_or(8), 8);
       ++count)
    if (count * width <= kMaxHeld &&
        count * width * nodes <= kMaxStencilOperations)
      tiles.push_back({Route::Map,
                       {count, columns},
                       std::max<int64_t>(columns / (kWarpSize * width), 1)});
  if (tiles.size() == 1)
    return tiles;
  Choice best = model.findCheapest(ArrayRef(tiles).drop_front(),
                                   at(kUsualSize, kManyRows));
  problem.require(best, best.getSize(Row), problem.getExtent(Row));
  // Shorter rows would idle too many lanes of their last tile.
  problem.require(best,
                  length ? std::max(columns, kWarpSize) / 2 : columns * 5 / 4,
                  problem.getExtent(Column));
  return {best, tiles.front()};
}

Choices Chooser::chooseForMap() {
  if (problem.formula.repeatedLoads != 0)
    return chooseForStencil();
  if (rows == 1) {
    Choices tiles;
    for (int64_t share : listShares(std::clamp<int64_t>(2 * width, 8, 16))) {
      int64_t size = problem.cover(Column, kThreads * share);
      tiles.push_back({Route::Map,
                       {1, size},
                       std::clamp<int64_t>(size / (kWarpSize * width), 1, 4)});
    }
    return {model.findCheapest(tiles, at(1, kLongestRow * kUsualSize))};
  }

  // A transpose: both the reads and the writes take lines of 128 bytes.
  int64_t narrowest = 8;
  for (const Node *load : problem.formula.collect(Node::Load))
    if (problem.accesses.coalesce(load))
      narrowest = std::min(narrowest, getStorageBytes(load->type));
  int64_t side = narrowest < 4 ? 64 : 32;
  int64_t lines = problem.cover(Row, side * side / problem.cover(Column, side));
  Choice square{Route::Map,
                {lines, problem.cover(Column, side * side / lines)}};
  Choices tiles;
  for (Axis axis : {Row, Column})
    addThin(tiles, square, axis);
  tiles.push_back(square);
  return tiles;
}

/// `threads` share a row, and each takes `share` elements of `each` rows.
Choice Chooser::spreadRows(int64_t threads, int64_t share, int64_t each,
                           bool isResident) const {
  int64_t count =
      problem.cover(Row, each * std::max<int64_t>(kThreads / threads, 1));
  return {.route = Route::Reduce,
          .tile = {count, share * threads},
          .warps = std::clamp<int64_t>(count * threads / kWarpSize, 1,
                                       std::max(threads, kThreads) / kWarpSize),
          .resident = isResident};
}

/// The tiles that hold whole rows of `columns`, read along the row.
Choices Chooser::listResident(int64_t columns) const {
  Choices tiles;
  int64_t vectors = std::max<int64_t>(divideCeilSigned(columns, width), 1);
  int64_t most = std::min(ceilToPowerOf2(vectors), kMaxRowThreads);
  for (int64_t threads = most; threads >= 1; threads /= 2) {
    int64_t share = divideCeilSigned(vectors, threads);
    // A layout gives lanes all of a tile's factors of two.
    share = (threads < std::min(kWarpSize, most) ? share | 1 : share) * width;
    for (int64_t each = 1;
         share <= kMaxHeld && (each == 1 || each * share <= 8); each *= 2)
      tiles.push_back(spreadRows(threads, share, each, /*isResident=*/true));
  }
  return tiles;
}

/// Walks with small tiles, which waste little of the last one.
Choices Chooser::listShortWalks() const {
  Choices tiles;
  for (int64_t lanes = kThreads; lanes >= 1; lanes /= 2)
    for (int64_t vectors : {1, 3, 5, 9})
      if (vectors == 1 || (vectors * width <= kMaxHeld / 2 &&
                           vectors * width * nodes <= kMaxOperations))
        tiles.push_back(
            spreadRows(lanes, vectors * width, 1, /*isResident=*/false));
  return tiles;
}

/// A block for each row.
Choices Chooser::listStreamed() const {
  Choices tiles;
  auto add = [&](int64_t warps, int64_t share) {
    tiles.push_back({Route::Reduce, {1, warps * kWarpSize * share}, warps});
  };
  // A dynamic row may be far shorter than its tile, which is small for that.
  for (int64_t warps = 8; warps <= (length ? 16 : 8); warps *= 2)
    for (int64_t share : listShares(length ? kMaxHeld : 16))
      add(warps, share);
  if (width == 1 && 9 * nodes <= kMaxOperations)
    add(8, 9);
  return tiles;
}

/// Memory runs across the rows: threads take rows, and walk down the columns.
Choices Chooser::listAcrossRows() const {
  Choices tiles;
  if (length && *length * width <= 2 * kMaxHeld) {
    int64_t count = problem.cover(Row, kThreads * width);
    return {{.route = Route::Reduce,
             .tile = {count, std::max<int64_t>(*length, 1)},
             .warps = std::max<int64_t>(count / (kWarpSize * width), 1),
             .resident = true}};
  }
  // From a warp's worth of vectors down to a line of 128 bytes.
  for (int64_t lanes = kWarpSize; lanes * width >= kWarpSize; lanes /= 2) {
    int64_t count = problem.cover(Row, lanes * width);
    for (int64_t share :
         {listShares(16).front(), listShares(8).front(), kMaxHeld}) {
      int64_t columns = problem.cover(Column, 256 * share / count);
      bool isResident = length && *length <= columns;
      if (isResident || share != kMaxHeld)
        tiles.push_back({.route = Route::Reduce,
                         .tile = {count, columns},
                         .warps = 8,
                         .resident = isResident});
    }
  }
  return tiles;
}

/// The variants for a dynamic length, from the shortest rows up. The lengths
/// up to each of `ends` form a class, and each variant serves a
/// run of classes. This finds the runs that lose least against each class's
/// best tile. Losses are squared, since a large one is a cliff.
Choices Chooser::chooseByLength(const Choice &longest) const {
  const WalkPlan &plan = model.getPlan();
  Choices tiles = {longest};
  SmallVector<int64_t> ends;
  size_t mostVariants = 1;
  for (int64_t end = coalescing.axis == Column ? std::max<int64_t>(width, 2)
                                               : 2;
       end <= kLongestVariant; end *= 2) {
    if (end > 2 && width == 1 && coalescing.axis == Column && !plan.readsOnce())
      ends.push_back(end / 4 * 3);
    ends.push_back(end);
  }
  if (coalescing.axis == Column) {
    // One plain walk wastes little on rows of other lengths, and so do vectors.
    bool isPlain = plan.readsOnce() && !isOnline(plan.walks.front());
    mostVariants = kMaxVariants - (width == 1 ? 0 : 1);
    if (isPlain)
      mostVariants = (mostVariants + 1) / 2;
    for (int64_t end : ends)
      tiles.append(listResident(end));
    // A row that can be held is not read twice.
    if (plan.readsOnce())
      tiles.append(listShortWalks());
  } else {
    int64_t count = problem.cover(Row, kThreads * width);
    for (int64_t columns = 2; columns * width <= kMaxHeld / 2; columns *= 2)
      tiles.push_back({Route::Reduce,
                       {count, columns},
                       std::max<int64_t>(count / (kWarpSize * width), 1)});
  }

  // For each number of variants and each last tile: the cheapest runs so far.
  struct Runs {
    double cost = INFINITY;
    /// A tile, and the length at which it ends.
    SmallVector<std::pair<size_t, int64_t>, kMaxVariants> closed = {};
  };
  SmallVector<std::vector<Runs>> best(mostVariants + 1,
                                      std::vector<Runs>(tiles.size()));
  best[0].assign(tiles.size(), {0});
  auto closeCheapest = [&](size_t count, int64_t end) {
    auto last = std::ranges::min_element(best[count], {}, &Runs::cost);
    Runs runs{last->cost + kWorthAVariant, last->closed};
    runs.closed.emplace_back(last - best[count].begin(), end);
    return runs;
  };
  int64_t start = ends.front() / 2;
  for (int64_t end : ends) {
    for (int64_t some :
         {std::min(std::exchange(start, end) + width, end), end}) {
      auto addLosses = [&](const Extents &extents, double weight,
                           function_ref<double(const Cost &)> measure) {
        auto times = llvm::map_to_vector(tiles, [&](const Choice &tile) {
          return tile.resident && tile.getSize(Column) < end
                     ? INFINITY
                     : measure(model.estimate(tile, extents));
        });
        double least = *llvm::min_element(times);
        for (auto [number, time] : llvm::enumerate(times))
          for (std::vector<Runs> &row : best)
            row[number].cost += weight * std::pow(std::log(time / least), 2);
      };
      auto total = [](const Cost &cost) { return cost.total; };
      addLosses(atAnyRows(some).front(), plan.readsOnce() ? kLoneWalkWeight : 1,
                total);
      addLosses(atAnyRows(some).back(), 1, total);
      addLosses(atAnyRows(some).back(), kIdleLanesWeight, [](const Cost &cost) {
        return kLaunchTime + std::max(kIssueMargin * cost.issue, cost.dram);
      });
    }
    for (size_t count = mostVariants; count-- > 0;) {
      Runs closed = closeCheapest(count, end);
      for (Runs &runs : best[count + 1])
        if (closed.cost < runs.cost)
          runs = closed;
    }
  }

  auto cheapest = std::ranges::min_element(
      best, {}, [](const std::vector<Runs> &row) { return row.front().cost; });
  Choices variants;
  for (auto [number, end] : cheapest->front().closed)
    problem.require(variants.emplace_back(tiles[number]),
                    problem.getExtent(Column),
                    std::max(end, tiles[number].getSize(Column)));
  return variants;
}

Choices Chooser::listTiles() const {
  if (coalescing.axis == Row)
    return listAcrossRows();
  Choices tiles = listStreamed();
  if (length)
    tiles.append(listResident(*length));
  return tiles;
}

/// The shortest rows that no variant takes waste most of their last tile.
Choice Chooser::chooseWhole() const {
  return model.findCheapest(
      listTiles(),
      {atAnyRows(length.value_or(kManyRows)).back(),
       atAnyRows(length.value_or(kLongestVariant / 2 + 1)).back()});
}

std::optional<Choice> Chooser::chooseSplit(int64_t few) const {
  Choices tiles = listTiles();
  llvm::erase_if(tiles, [](const Choice &tile) { return tile.resident; });
  Choices splits;
  for (int64_t blocks : {4, 2, 8})
    for (const Choice &tile : tiles)
      splits.emplace_back(tile).split = blocks * problem.chip.multiprocessors;
  if (splits.empty())
    return std::nullopt;
  return model.findCheapest(splits,
                            {at(few, kUsualSize), at(few, kLongestRow)});
}

/// Too few rows to fill the chip, and long enough to pay for more launches.
std::optional<Bounds> Chooser::findWhereSplitPays() const {
  Choice whole = chooseWhole();
  int64_t few = whole.getSize(Row);
  std::optional<Choice> split = chooseSplit(few);
  // A block's later walks find their row in its L1, which the model leaves out.
  double margin = model.getPlan().readsOnce() ? 1 : kRereadGain;
  auto pays = [&](int64_t someRows, int64_t someLength) {
    Extents extents = at(someRows, someLength);
    auto tileRows = static_cast<double>(split->getSize(Row));
    return 2 * extents[Row] <= tileRows * static_cast<double>(split->split) &&
           margin * model.estimate(*split, extents).total <
               model.estimate(whole, extents).total;
  };
  if (!split || !pays(few, kLongestRow))
    return std::nullopt;
  int64_t most = few;
  while (!rows && most < kManyRows && pays(2 * most, kLongestRow))
    most *= 2;
  if (!rows)
    problem.require(*split, problem.getExtent(Row), most);
  if (length)
    return split->condition;
  auto findShortest = [&](int64_t someRows) {
    int64_t least = kLongestRow;
    while (least > 1 && pays(someRows, least * 7 / 8))
      least = least * 7 / 8;
    return least;
  };
  // The more rows, the longer they must be.
  int64_t least = findShortest(few);
  int64_t slope = std::max<int64_t>(findShortest(most) - least, 0) / most;
  problem.require(*split,
                  problem.getExtent(Row) * slope + (least - slope * few),
                  problem.getExtent(Column));
  return split->condition;
}

Choices Chooser::chooseForReduction() {
  Choice whole = chooseWhole();
  Choices choices;
  if (!length)
    choices = chooseByLength(whole);

  // Rows are judged as if aligned, so that one more element adds no launch.
  Coalescing aligned = coalescing;
  int64_t widest = 0;
  for (const Node *load : problem.formula.collect(Node::Load))
    if (problem.accesses.coalesce(load))
      widest = std::max(widest, getStorageBytes(load->type));
  if (widest != 0 && coalescing.axis == Column)
    aligned.width = std::max(width, kMaxAccessBytes / widest);
  std::optional<Bounds> pays = Chooser(problem, aligned).findWhereSplitPays();
  std::optional<Choice> split = chooseSplit(whole.getSize(Row));
  if (pays && split) {
    split->condition = *pays;
    addThin(choices, *split, Row);
    choices.push_back(*split);
  }
  choices.push_back(whole);
  return choices;
}

Choices raddle::chooseForMap(const Problem &problem) {
  return Chooser(problem).chooseForMap();
}

Choices raddle::chooseForReduction(const Problem &problem) {
  return Chooser(problem).chooseForReduction();
}
