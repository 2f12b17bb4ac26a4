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
/// These bound the code: the operations of a thread on a tile that is not
/// resident, those of a stencil, and the variants for resident rows.
constexpr int64_t kMaxOperations = 1024;
constexpr int64_t kMaxStencilOperations = 2560;
constexpr size_t kMaxResidentVariants = 5;
/// The least share of the time that a variant must save.
constexpr double kWorthAVariant = 0.03;
/// The dynamic sizes that the model is asked about.
constexpr int64_t kManyRows = 1 << 16;
constexpr int64_t kLongestRow = 1 << 22;

static int64_t ceilToPowerOf2(int64_t value) {
  return static_cast<int64_t>(llvm::PowerOf2Ceil(std::max<int64_t>(value, 1)));
}

namespace {
class Chooser {
public:
  explicit Chooser(const Problem &problem)
      : problem(problem), model(problem),
        coalescing(problem.accesses.getMainCoalescing()),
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
    return {at(1, someLength), at(kManyRows, someLength)};
  }
  bool isCheaper(const Choice &choice, const Choice &other,
                 const Extents &extents) const {
    return model.estimate(choice, extents) < model.estimate(other, extents);
  }
  /// What a thread may take of a tile that is not resident, the most first.
  SmallVector<int64_t> listShares(int64_t most) const;
  Choices chooseForStencil();
  Choices listResident(int64_t columns) const;
  Choices listStreamed() const;
  Choices listAcrossRows() const;
  Choices chooseResidentVariants(const Choice &streamed) const;
  std::optional<Choice> chooseSplit(const Choice &whole, Choices tiles) const;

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

Choices Chooser::chooseForStencil() {
  int64_t columns = problem.cover(Column, kThreads * width);
  Choices tiles;
  for (int64_t count = 1; count <= std::min<int64_t>(rows.value_or(8), 8);
       ++count)
    if (count == 1 || (count * width <= kMaxHeld &&
                       count * width * nodes <= kMaxStencilOperations))
      tiles.push_back({Route::Map,
                       {count, columns},
                       std::max<int64_t>(columns / (kWarpSize * width), 1)});
  Choice best = model.findCheapest(tiles, at(kUsualSize, kManyRows));
  if (best.getSize(Row) > 1)
    problem.require(best, best.getSize(Row), problem.getExtent(Row));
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
  return {{Route::Map, {lines, problem.cover(Column, side * side / lines)}}};
}

/// The tiles that hold whole rows of `columns`, read along the row.
Choices Chooser::listResident(int64_t columns) const {
  Choices tiles;
  int64_t vectors = std::max<int64_t>(divideCeilSigned(columns, width), 1);
  int64_t most = std::min(ceilToPowerOf2(vectors), kMaxRowThreads);
  for (int64_t threads = std::min(kWarpSize, most); threads <= most;
       threads *= 2) {
    int64_t share = divideCeilSigned(vectors, threads) * width;
    for (int64_t each = 1;
         share <= kMaxHeld && (each == 1 || each * share <= 8); each *= 2) {
      int64_t count =
          problem.cover(Row, each * std::max<int64_t>(kThreads / threads, 1));
      tiles.push_back({.route = Route::Reduce,
                       .tile = {count, share * threads},
                       .warps = std::clamp<int64_t>(
                           count * threads / kWarpSize, 1,
                           std::max(threads, kThreads) / kWarpSize),
                       .resident = true});
    }
  }
  return tiles;
}

/// A block for each row.
Choices Chooser::listStreamed() const {
  Choices tiles;
  // A dynamic row may be far shorter than its tile, which is small for that.
  for (int64_t warps = 8; warps <= (length ? 16 : 8); warps *= 2)
    for (int64_t share : listShares(length ? kMaxHeld : 16))
      tiles.push_back({Route::Reduce, {1, warps * kWarpSize * share}, warps});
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
    for (int64_t share : {listShares(16).front(), kMaxHeld}) {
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

/// For a dynamic length, from the shortest rows up. Each power of two starts
/// with a tile of its own, and the one that is missed least goes, until few
/// enough are left.
Choices Chooser::chooseResidentVariants(const Choice &streamed) const {
  // A warp for each row needs no barrier, and takes rows of any length.
  int64_t count = problem.cover(Row, 4);
  Choice byWarps{
      Route::Reduce, {count, kWarpSize * std::max<int64_t>(width, 8)}, count};
  WalkPlan plan(problem.formula, problem.accesses);
  bool needsNoRow = plan.readsOnce() && !isOnline(plan.walks.front());

  SmallVector<int64_t> lengths;
  Choices tiles;
  for (int64_t most = 16; most <= kMaxHeld * kMaxRowThreads / 2; most *= 2) {
    lengths.push_back(most);
    tiles.push_back(model.findCheapest(
        needsNoRow && most > 16 ? Choices{byWarps} : listResident(most),
        atAnyRows(most)));
  }
  SmallVector<size_t> kept = llvm::to_vector(llvm::seq(tiles.size()));
  auto getLoss = [&](size_t at) {
    const Choice &next = at + 1 < kept.size() ? tiles[kept[at + 1]] : streamed;
    double loss = 0;
    for (size_t own = at == 0 ? 0 : kept[at - 1] + 1; own <= kept[at]; ++own)
      for (const Extents &extents : atAnyRows(lengths[own] / 2 + 1))
        loss += std::log(model.estimate(next, extents).total /
                         model.estimate(tiles[kept[at]], extents).total);
    return loss;
  };
  while (!kept.empty()) {
    auto losses = llvm::map_to_vector(llvm::seq(kept.size()), getLoss);
    const double *least = llvm::min_element(losses);
    if (kept.size() <= kMaxResidentVariants && *least > kWorthAVariant)
      break;
    kept.erase(kept.begin() + (least - losses.begin()));
  }
  return llvm::map_to_vector(kept, [&](size_t own) {
    problem.require(tiles[own], problem.getExtent(Column), lengths[own]);
    return tiles[own];
  });
}

/// Too few rows to fill the chip, and long enough to pay for more launches.
std::optional<Choice> Chooser::chooseSplit(const Choice &whole,
                                           Choices tiles) const {
  llvm::erase_if(tiles, [](const Choice &tile) { return tile.resident; });
  Choices splits;
  for (int64_t blocks : {4, 2, 8})
    for (const Choice &tile : tiles)
      splits.emplace_back(tile).split = blocks * problem.chip.multiprocessors;
  if (splits.empty())
    return std::nullopt;
  int64_t few = whole.getSize(Row);
  Choice split = model.findCheapest(splits, at(few, kLongestRow));
  if (!isCheaper(split, whole, at(few, kLongestRow)))
    return std::nullopt;
  if (!rows) {
    int64_t most = few;
    while (most < kManyRows &&
           isCheaper(split, whole, at(2 * most, kLongestRow)))
      most *= 2;
    problem.require(split, problem.getExtent(Row), most);
  }
  if (!length) {
    int64_t least = kLongestRow;
    while (least > 1 && isCheaper(split, whole, at(few, least * 7 / 8)))
      least = least * 7 / 8;
    problem.require(split, least, problem.getExtent(Column));
  }
  return split;
}

Choices Chooser::chooseForReduction() {
  bool isAlongRows = coalescing.axis == Column;
  Choices tiles = isAlongRows ? listStreamed() : listAcrossRows();
  if (isAlongRows && length)
    tiles.append(listResident(*length));
  // Along the rows, short ones get variants of their own.
  Choice whole = model.findCheapest(
      tiles, {at(isAlongRows ? kManyRows : 1, isAlongRows ? kManyRows : 1),
              at(kManyRows, kManyRows)});

  Choices choices;
  if (isAlongRows && !length)
    choices = chooseResidentVariants(whole);
  if (std::optional<Choice> split = chooseSplit(whole, tiles))
    choices.push_back(*split);
  choices.push_back(whole);
  return choices;
}

Choices raddle::chooseForMap(const Problem &problem) {
  return Chooser(problem).chooseForMap();
}

Choices raddle::chooseForReduction(const Problem &problem) {
  return Chooser(problem).chooseForReduction();
}
