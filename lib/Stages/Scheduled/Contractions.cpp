// Schedules for contractions: the route, and the tiles on it that are worth
// asking the cost model about.

#include "Crossovers.h"
#include "raddle/Core/Schedule/Limits.h"

#include <numeric>

using namespace mlir;
using namespace mlir::raddle;
using llvm::divideCeilSigned;

namespace {
struct Tile {
  int64_t rows, columns, kBytes, warps, stages;
};
/// The rows of `wgmma`'s left operand, and who multiplies them.
struct Team {
  int64_t size, warps, turns;
};
} // namespace

constexpr Team kTeams[] = {{128, 8, 1}, {256, 8, 1}, {192, 12, 1},
                           {128, 4, 2}, {64, 4, 1},  {64, 4, 2}};
/// Past the stages that hide memory's latency, more only take room.
constexpr int64_t kMostStages = 8;
/// What a thread of `mma.sync` accumulates beside its operands and addresses.
constexpr int64_t kMostSums = 128;
/// Operands that pass through registers need more threads to carry them.
constexpr Tile kNarrowTensorCoreTiles[] = {{128, 128, 64, 8, 3},
                                           {64, 64, 64, 4, 3}};
constexpr Tile kFMATiles[] = {
    {128, 128, 32, 8, 3}, {64, 64, 64, 4, 3}, {32, 32, 64, 4, 3}};

/// Copying an operand pays once each of its elements is used this often.
constexpr int64_t kRepackReuse = 1024;
/// Fewer multiplications than this are over before barriers are set up.
constexpr int64_t kWarpgroupVolume = 1 << 18;
/// TMA moves shorter lines no faster than threads do.
constexpr int64_t kLeastLineBytes = 64;

namespace {
class ContractionChooser {
public:
  ContractionChooser(const Problem &problem, const Products &products)
      : problem(problem), products(products),
        bytes(std::max(getStorageBytes(products.list[0].lhs.node->type),
                       getStorageBytes(products.list[0].rhs.node->type))) {}
  Choices run();

private:
  bool isNarrow(const ProductOperand &operand) const {
    return problem.accesses.coalesce(operand).width *
               getStorageBytes(operand.node->type) <
           4;
  }
  bool isPacked(const ProductOperand &operand) const {
    return !products.getPackedLoads(operand).empty();
  }
  bool suitsWarpgroups(const ProductOperand &operand) const;
  SmallVector<int64_t> getSizes(Axis axis, int64_t step) const;
  SmallVector<int64_t> getDepths(Route route) const;
  int64_t fitDepth(Route route, int64_t kBytes) const;
  /// With as many stages as leave room for the result, if that is three.
  std::optional<Choice> fitStages(Choice choice) const;
  std::optional<Choice> fit(Route route, const Tile &tile) const;

  Choices listWarpgroupTiles(bool repack) const;
  Choices listTensorCoreTiles() const;
  Choices listTiles(Route route, ArrayRef<Tile> tiles) const;
  /// Says whether one of those that it adds takes every size.
  bool add(function_ref<Choices()> list, size_t most, bool repack);
  std::optional<Choice> follow(const BlockTile &given) const;

  const Problem &problem;
  const Products &products;
  int64_t bytes;
  Choices choices;
};
} // namespace

/// The producer's warps copy it without touching it. `wgmma` transposes only
/// elements of 16 bits.
bool ContractionChooser::suitsWarpgroups(const ProductOperand &operand) const {
  return operand.node->kind == Node::Load && !isNarrow(operand) &&
         (bytes == 2 || problem.accesses.coalesce(operand).axis == K);
}

/// Largest first. Of those that cut a static extent into equally many tiles,
/// only the least.
SmallVector<int64_t> ContractionChooser::getSizes(Axis axis,
                                                  int64_t step) const {
  std::optional<int64_t> extent = problem.getExtent(axis).asConstant();
  SmallVector<int64_t> sizes;
  for (int64_t size = 256 / step * step; size > 0; size -= step)
    if (size == step ||
        (extent ? divideCeilSigned(*extent, size) !=
                      divideCeilSigned(*extent, size - step)
                : size % (size > 128 ? 16 : 32) == 0 || size == 16))
      sizes.push_back(size);
  return sizes;
}

int64_t ContractionChooser::fitDepth(Route route, int64_t kBytes) const {
  bool isFMA = route == Route::FMA;
  int64_t depth = std::max(problem.cover(K, kBytes / (isFMA ? 4 : bytes)),
                           isFMA ? 4 : kInstructionKBytes / bytes);
  return std::gcd(depth, problem.formula.domain->getGroupLength());
}

/// A line of 128 bytes, or more where that makes longer lines of packed weights
/// or takes a whole group.
SmallVector<int64_t> ContractionChooser::getDepths(Route route) const {
  SetVector<int64_t, SmallVector<int64_t>> depths;
  int64_t most = products.groupSum ? 256 : 128;
  if (llvm::any_of(products.getOperands(),
                   [&](const ProductOperand &one) { return isPacked(one); }))
    most = 512;
  for (int64_t kBytes = 128; kBytes <= most; kBytes *= 2) {
    int64_t depth = fitDepth(route, kBytes);
    if (route == Route::WGMMA)
      if (std::optional<Box> box =
              problem.accesses.findBox(products.list[0].lhs);
          box && box->run * bytes >= kLeastLineBytes)
        depth = std::gcd(depth, box->run);
    depths.insert(depth);
  }
  return depths.takeVector();
}

std::optional<Choice> ContractionChooser::fitStages(Choice choice) const {
  if (!findMismatch(choice, problem.formula).empty())
    return std::nullopt;
  // The least tile serves whatever the epilogue needs.
  if (choice.getLeftSize() * choice.getRightSize() > 64 * 64 &&
      Slicing::plan(choice, products.arrange(choice.swap)).spills)
    return std::nullopt;
  // Also where the producer keeps registers for addresses of its own.
  int64_t mostHeld =
      RegisterBudget::plan(choice.warps * choice.turns, /*byThreads=*/true)
          .consumer -
      kOtherRegisters;
  for (; choice.stages >= 3; --choice.stages) {
    Resources needs =
        Resources::estimate(choice, problem.formula, problem.chip);
    if (needs.heldElements > std::min(needs.maxHeldElements, mostHeld))
      break;
    if (needs.hasRoomForResult(problem.chip))
      return choice;
  }
  return std::nullopt;
}

std::optional<Choice> ContractionChooser::fit(Route route,
                                              const Tile &tile) const {
  int64_t rows = std::max<int64_t>(problem.cover(Row, tile.rows),
                                   route == Route::WGMMA ? 64 : 16);
  int64_t columns = std::max<int64_t>(problem.cover(Column, tile.columns), 16);
  Choice choice{.route = route,
                .tile = {rows, columns, fitDepth(route, tile.kBytes)},
                .warps = std::clamp<int64_t>(
                    route == Route::WGMMA ? rows / 16 : rows * columns / 256, 1,
                    tile.warps),
                .stages = problem.chip.hasAsyncCopy ? tile.stages : 2};
  if (route == Route::WGMMA)
    return fitStages(choice);
  if (!findExcess(choice, problem).empty())
    return std::nullopt;
  return choice;
}

Choices ContractionChooser::listWarpgroupTiles(bool repack) const {
  Choices listed;
  auto offer = [&](const Choice &choice) {
    if (std::optional<Choice> fitted = fitStages(choice))
      listed.push_back(*fitted);
  };
  SmallVector<int64_t> depths = getDepths(Route::WGMMA);
  for (bool swap : {false, true}) {
    Product product = products.arrange(swap).list.front();
    if (isPacked(product.rhs) && !isPacked(product.lhs))
      continue;
    std::optional<Box> box = problem.accesses.findBox(product.rhs);
    bool canShare = repack || (box && box->windows.empty());
    // Lines that run across are as long as the width's power of two.
    int64_t step = swap ? 8 : 16;
    if (bytes == 2 && problem.accesses.coalesce(product.rhs).axis != K &&
        problem.cover(product.rhs.across, 32) == 32)
      step = 32;
    else if (products.getRoot()->type.isInteger())
      step = 16;
    int64_t extent =
        problem.getExtent(product.lhs.across).asConstant().value_or(INT64_MAX);
    for (const Team &team : kTeams) {
      if (team.size - 64 >= std::max<int64_t>(extent, 1))
        continue;
      for (int64_t width : getSizes(product.rhs.across, step)) {
        // Scales change at powers of two.
        if (products.groupSum && !llvm::isPowerOf2_64(width))
          continue;
        for (int64_t depth : depths) {
          Choice choice{.route = Route::WGMMA,
                        .tile = {swap ? width : team.size,
                                 swap ? team.size : width, depth},
                        .warps = team.warps,
                        .stages = kMostStages,
                        .swap = swap,
                        .turns = team.turns};
          offer(choice);
          if (Choice pair = choice; canShare && extent > team.size) {
            pair.cluster = 2;
            offer(pair);
          }
          for (choice.parts = 2; team.turns == 1 && choice.parts <= 8;
               choice.parts *= 2)
            if (problem.cover(K, 4 * depth * choice.parts) ==
                4 * depth * choice.parts)
              offer(choice);
        }
      }
    }
  }
  return listed;
}

Choices ContractionChooser::listTensorCoreTiles() const {
  auto getSides = [&](Axis axis) {
    SmallVector<int64_t> sizes = getSizes(axis, 32);
    llvm::erase_if(sizes, [&](int64_t size) {
      return size % 32 != 0 ||
             (products.groupSum && !llvm::isPowerOf2_64(size));
    });
    if (problem.getExtent(axis).asConstant().value_or(0) <= 16)
      sizes.push_back(16);
    return sizes;
  };
  SmallVector<int64_t> heights = getSides(Row);
  if (problem.getExtent(Row).asConstant().value_or(INT64_MAX) <= 8)
    heights.push_back(8);
  SmallVector<int64_t> depths = getDepths(Route::MMA);
  int64_t words =
      std::max<int64_t>(getStorageBytes(products.getRoot()->type) / 4, 1);
  int64_t mostSums = kMostSums / (products.hasLongEpilogue ? 2 : 1);
  Choices listed;
  for (int64_t rows : heights)
    for (int64_t columns : getSides(Column))
      for (int64_t depth : depths) {
        Choice choice{.route = Route::MMA,
                      .tile = {rows, columns, depth},
                      .warps = static_cast<int64_t>(llvm::bit_floor<uint64_t>(
                          std::clamp<int64_t>(rows * columns / 128, 1, 4))),
                      .stages = 3,
                      .swap = rows == 8};
        auto countSums = [&] {
          return words *
                 Resources::estimate(choice, problem.formula, problem.chip)
                     .heldElements;
        };
        if (countSums() > mostSums) {
          choice.warps = 8;
        } else if (depths.size() == 1 && !products.groupSum &&
                   rows + columns > 192) {
          // Two such blocks share a multiprocessor.
          choice.tile[2] = fitDepth(Route::MMA, 64);
          choice.stages = 4;
        } else if (rows + columns < 128) {
          choice.stages = 4;
        }
        if (!problem.chip.hasAsyncCopy)
          choice.stages = 2;
        if (countSums() <= mostSums && findExcess(choice, problem).empty())
          listed.push_back(choice);
      }
  return listed;
}

Choices ContractionChooser::listTiles(Route route, ArrayRef<Tile> tiles) const {
  // Wide sums leave no room for the largest.
  if (getStorageBytes(products.getRoot()->type) > 4 || products.groupSum ||
      products.list.size() > 1)
    tiles = tiles.drop_front();
  Choices listed;
  for (const Tile &tile : tiles)
    if (std::optional<Choice> choice = fit(route, tile))
      listed.push_back(*choice);
  return listed;
}

bool ContractionChooser::add(function_ref<Choices()> list, size_t most,
                             bool repack) {
  Choice any;
  for (Axis axis : {Row, Column})
    if (repack)
      problem.require(any, kRepackReuse, problem.getExtent(axis));
  if (any.condition.isNever())
    return false;
  Choices listed = list();
  for (size_t number : llvm::seq(listed.size())) {
    listed[number].repack = repack;
    // As many blocks as the chip runs at a time.
    if (Choice split = listed[number];
        split.cluster * split.parts * split.turns == 1) {
      split.split =
          problem.chip.multiprocessors * (split.route == Route::WGMMA ? 1 : 2);
      listed.push_back(split);
    }
  }
  if (listed.empty())
    return false;
  if (repack || problem.isFallback)
    most = repack ? 1 : std::min<size_t>(most, 3);
  for (Choice &choice :
       pickVariants(problem, listed, most, repack ? kRepackReuse : 4)) {
    choice.condition.intersect(any.condition);
    choices.push_back(choice);
  }
  return any.condition.isAlways();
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
            fit(Route::WGMMA, {rows, columns, 128, warps != 0 ? warps : 8, 6}))
      return choice;
  for (int64_t kBytes : {128, 64, 32})
    if (std::optional<Choice> choice =
            canMultiply(Route::MMA, products, problem)
                ? fit(Route::MMA, {rows, columns, kBytes, orOwn(1024), 3})
                : fit(Route::FMA, {rows, columns, kBytes / 2, orOwn(512), 3}))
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
  Poly volume = 1;
  for (Axis axis : {Batch, Row, Column, K})
    volume = volume * problem.getExtent(axis);
  if (canMultiply(Route::WGMMA, products, problem) &&
      volume.asConstant().value_or(kWarpgroupVolume) >= kWarpgroupVolume) {
    // Those of one side can be widened in registers.
    Axis widened = isPacked(products.list[0].rhs) ? Column : Row;
    auto suits = [&](const ProductOperand &operand) {
      return suitsWarpgroups(operand) ||
             (operand.across == widened && isPacked(operand));
    };
    if (!allOperands(suits) && allOperands([&](const ProductOperand &operand) {
          return suits(operand) || canRepack(operand);
        }) &&
        add([&] { return listWarpgroupTiles(true); }, 1, true))
      return choices;
    if ((allOperands(suits) || !hasMMA) &&
        add([&] { return listWarpgroupTiles(false); }, 7, false))
      return choices;
  }

  if (hasMMA) {
    bool isCopied = allOperands([&](const ProductOperand &operand) {
      return isPacked(operand) ||
             (operand.node->kind == Node::Load && !isNarrow(operand));
    });
    if ((isCopied || (choices.empty() && allOperands(canRepack))) &&
        add([&] { return listTensorCoreTiles(); }, 4, !isCopied))
      return choices;
    if (add([&] { return listTiles(Route::MMA, kNarrowTensorCoreTiles); }, 3,
            false))
      return choices;
  }
  add([&] { return listTiles(Route::FMA, kFMATiles); }, 3, false);
  return choices;
}

Choices raddle::chooseForContraction(const Problem &problem,
                                     const Products &products) {
  return ContractionChooser(problem, products).run();
}
