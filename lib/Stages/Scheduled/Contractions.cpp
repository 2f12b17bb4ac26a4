// Schedules for contractions: the cheapest tile, or for dynamic sizes the
// largest that still fills the chip.

#include "raddle/Core/Schedule/KernelCost.h"
#include "raddle/Core/Schedule/Limits.h"
#include "raddle/Stages/Scheduled/Heuristics.h"

using namespace mlir;
using namespace mlir::raddle;
using llvm::divideCeilSigned;

namespace {
struct Tile {
  int64_t rows, columns, kBytes, warps, stages;
  /// How many of them each multiprocessor should get.
  int64_t waves;
};
} // namespace

// Largest first. The last one takes what is too small for the others. On
// `wgmma` the stages are the most that are worth having.
constexpr Tile kWarpgroupTiles[] = {
    {128, 256, 128, 8, 4, 1}, {256, 128, 128, 8, 4, 1},
    {128, 128, 128, 8, 6, 1}, {128, 64, 128, 8, 6, 1},
    {64, 128, 128, 4, 6, 1},  {64, 64, 128, 4, 8, 0}};
constexpr Tile kTensorCoreTiles[] = {{128, 256, 128, 8, 3, 4},
                                     {128, 128, 64, 4, 4, 1},
                                     {128, 64, 128, 4, 3, 1},
                                     {64, 64, 128, 4, 3, 0}};
/// Operands that pass through registers need more threads to carry them.
constexpr Tile kNarrowTensorCoreTiles[] = {{128, 128, 64, 8, 3, 1},
                                           {64, 64, 64, 4, 3, 0}};
constexpr Tile kFMATiles[] = {
    {128, 128, 32, 8, 3, 1}, {64, 64, 64, 4, 3, 1}, {32, 32, 64, 4, 3, 0}};
constexpr Tile kWideFMATiles[] = {{64, 64, 64, 4, 3, 1}, {32, 32, 64, 4, 3, 0}};

/// Copying an operand pays once each of its elements is used this often.
constexpr int64_t kRepackReuse = 1024;
/// A shorter K does not pay for a second launch.
constexpr int64_t kLeastSplitK = 2048;
/// Fewer multiplications than this are over before barriers are set up.
constexpr int64_t kWarpgroupVolume = 1 << 18;

namespace {
class ContractionChooser {
public:
  ContractionChooser(const Problem &problem, const Products &products)
      : problem(problem), products(products),
        bytes(std::max(getStorageBytes(products.list[0].lhs.node->type),
                       getStorageBytes(products.list[0].rhs.node->type))),
        outputs(problem.getExtent(Batch) * problem.getExtent(Row) *
                problem.getExtent(Column)) {}
  Choices run();

private:
  bool isNarrow(const ProductOperand &operand) const {
    return problem.accesses.coalesce(operand).width *
               getStorageBytes(operand.node->type) <
           4;
  }
  /// As many blocks as the chip runs at a time.
  int64_t getSplit(Route route) const {
    return problem.chip.multiprocessors * (route == Route::WGMMA ? 1 : 2);
  }
  bool suitsWarpgroups(const ProductOperand &operand) const;
  std::optional<Choice> fit(Route route, const Tile &tile, bool repack) const;
  void addTiles(Route route, ArrayRef<Tile> tiles, bool repack);
  void addCheapest(Route route, ArrayRef<Tile> tiles, bool repack);
  void addByWaves(Route route, ArrayRef<Tile> tiles, bool repack);
  void add(Choice choice);
  std::optional<Choice> follow(const BlockTile &given) const;

  const Problem &problem;
  const Products &products;
  int64_t bytes;
  Poly outputs;
  Choices choices;
};
} // namespace

/// The producer's warps copy it without touching it. `wgmma` transposes only
/// elements of 16 bits.
bool ContractionChooser::suitsWarpgroups(const ProductOperand &operand) const {
  return operand.node->kind == Node::Load && !isNarrow(operand) &&
         (bytes == 2 || problem.accesses.coalesce(operand).axis == K);
}

std::optional<Choice> ContractionChooser::fit(Route route, const Tile &tile,
                                              bool repack) const {
  bool isFMA = route == Route::FMA;
  int64_t rows = std::max<int64_t>(problem.cover(Row, tile.rows),
                                   route == Route::WGMMA ? 64 : 16);
  int64_t columns = std::max<int64_t>(problem.cover(Column, tile.columns), 16);
  int64_t length = std::max(problem.cover(K, tile.kBytes / (isFMA ? 4 : bytes)),
                            isFMA ? 4 : kInstructionKBytes / bytes);
  Choice choice{.route = route,
                .tile = {rows, columns, length},
                .warps = std::clamp<int64_t>(
                    route == Route::WGMMA ? rows / 16 : rows * columns / 256, 1,
                    tile.warps),
                .stages = problem.chip.hasAsyncCopy ? tile.stages : 2,
                .repack = repack};
  while (route == Route::WGMMA && choice.stages > 3 &&
         !Resources::estimate(choice, problem.formula, problem.chip)
              .hasRoomForResult(problem.chip))
    --choice.stages;
  if (!findExcess(choice, problem).empty())
    return std::nullopt;
  return choice;
}

void ContractionChooser::add(Choice choice) {
  if (choice.repack) {
    problem.require(choice, kRepackReuse, problem.getExtent(Row));
    problem.require(choice, kRepackReuse, problem.getExtent(Column));
  }
  if (choice.split > 1)
    problem.require(choice, kLeastSplitK, problem.getExtent(K));
  // Two rows of tiles share the columns' operand, if that idles few blocks.
  int64_t rowTiles = divideCeilSigned(
      problem.getExtent(Row).asConstant().value_or(0), choice.tile[0]);
  if (choice.route == Route::WGMMA && choice.split == 1 &&
      choice.tile[0] * choice.tile[1] >= 128 * 128 && rowTiles != 0 &&
      (rowTiles % 2 == 0 || rowTiles > 32) &&
      (choice.repack || problem.accesses.findBox(products.list[0].rhs)))
    choice.cluster = 2;
  choices.push_back(choice);
}

void ContractionChooser::addCheapest(Route route, ArrayRef<Tile> tiles,
                                     bool repack) {
  Choices wholes;
  Choices splits;
  for (const Tile &tile : tiles) {
    if (std::optional<Choice> choice = fit(route, tile, repack)) {
      wholes.push_back(*choice);
      splits.emplace_back(*choice).split = getSplit(route);
    }
  }
  if (wholes.empty())
    return;
  KernelCost model(problem);
  Extents extents = model.getUsualExtents();
  if (!problem.getExtent(K).asConstant())
    extents[K] = kLeastSplitK;
  const Choice &whole = model.findCheapest(wholes, extents);
  const Choice &split = model.findCheapest(splits, extents);
  if (model.estimate(split, extents) < model.estimate(whole, extents))
    add(split);
  add(whole);
}

void ContractionChooser::addByWaves(Route route, ArrayRef<Tile> tiles,
                                    bool repack) {
  int64_t multiprocessors = problem.chip.multiprocessors;
  bool hasLarge = false;
  for (const Tile &tile : tiles) {
    std::optional<Choice> choice = fit(route, tile, repack);
    // One large tile keeps the code small.
    if (!choice ||
        (tile.waves != 0 && (tile.waves > 1 || std::exchange(hasLarge, true))))
      continue;
    int64_t area = choice->tile[0] * choice->tile[1];
    if (tile.waves == 0 && !repack) {
      Choice split = *choice;
      split.split = getSplit(route);
      problem.require(split, outputs, area * multiprocessors / 2);
      add(split);
    }
    problem.require(*choice, area * tile.waves * multiprocessors, outputs);
    add(*choice);
  }
}

void ContractionChooser::addTiles(Route route, ArrayRef<Tile> tiles,
                                  bool repack) {
  if (outputs.asConstant())
    return addCheapest(route, tiles, repack);
  // An operand is not worth repacking for the last tile, which takes any size.
  addByWaves(route, tiles.drop_back(repack), repack);
}

/// The program's tile, on the best route that takes it as it is.
std::optional<Choice> ContractionChooser::follow(const BlockTile &given) const {
  // Less than this leaves a warp no operand to reuse.
  constexpr int64_t kLeastSide = 32;
  int64_t rows = std::max(given.rows, kLeastSide);
  int64_t columns = std::max(given.columns, kLeastSide);
  int64_t warps = llvm::isPowerOf2_64(given.warps) ? given.warps : 0;
  auto orOwn = [&](int64_t outputsPerWarp) {
    return warps != 0
               ? warps
               : std::clamp<int64_t>(rows * columns / outputsPerWarp, 1, 8);
  };
  if (canMultiply(Route::WGMMA, products, problem) && given.rows >= 64 &&
      llvm::all_of(products.getOperands(), [&](const ProductOperand &operand) {
        return suitsWarpgroups(operand);
      }))
    if (std::optional<Choice> choice =
            fit(Route::WGMMA,
                {rows, columns, 128, warps != 0 ? warps : 8, 6, 0}, false))
      return choice;
  for (int64_t kBytes : {128, 64, 32})
    if (std::optional<Choice> choice =
            canMultiply(Route::MMA, products, problem)
                ? fit(Route::MMA, {rows, columns, kBytes, orOwn(1024), 3, 0},
                      false)
                : fit(Route::FMA, {rows, columns, kBytes / 2, orOwn(512), 3, 0},
                      false))
      return choice;
  return std::nullopt;
}

Choices ContractionChooser::run() {
  if (std::optional<BlockTile> given = BlockTile::find(problem))
    if (std::optional<Choice> choice = follow(*given))
      return {*choice};

  auto allOperands = [&](function_ref<bool(const ProductOperand &)> holds) {
    return llvm::all_of(products.getOperands(), holds);
  };
  auto canRepack = [&](const ProductOperand &operand) {
    return problem.accesses.canRepack(operand);
  };
  bool hasMMA = canMultiply(Route::MMA, products, problem);
  Poly volume = outputs * problem.getExtent(K);
  if (canMultiply(Route::WGMMA, products, problem) &&
      volume.asConstant().value_or(kWarpgroupVolume) >= kWarpgroupVolume) {
    auto suits = [&](const ProductOperand &operand) {
      return suitsWarpgroups(operand);
    };
    if (!allOperands(suits) && allOperands([&](const ProductOperand &operand) {
          return suits(operand) || canRepack(operand);
        }))
      addTiles(Route::WGMMA, kWarpgroupTiles, true);
    if (allOperands(suits) || !hasMMA) {
      addTiles(Route::WGMMA, kWarpgroupTiles, false);
      return choices;
    }
  }

  if (!hasMMA) {
    addTiles(Route::FMA,
             getStorageBytes(products.getRoot()->type) > 4
                 ? ArrayRef(kWideFMATiles)
                 : ArrayRef(kFMATiles),
             false);
  } else if (allOperands([&](const ProductOperand &operand) {
               return operand.node->kind == Node::Load && !isNarrow(operand);
             })) {
    addTiles(Route::MMA, kTensorCoreTiles, false);
  } else {
    if (choices.empty() && allOperands(canRepack))
      addTiles(Route::MMA, kTensorCoreTiles, true);
    addTiles(Route::MMA, kNarrowTensorCoreTiles, false);
  }
  return choices;
}

Choices raddle::chooseForContraction(const Problem &problem,
                                     const Products &products) {
  return ContractionChooser(problem, products).run();
}
