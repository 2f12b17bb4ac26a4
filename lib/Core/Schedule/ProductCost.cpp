// What a contraction costs. Its operands are fetched some steps ahead.

#include "raddle/Core/Formula/DeviceOps.h"
#include "raddle/Core/Layout/Layout.h"
#include "raddle/Core/Schedule/KernelCost.h"
#include "raddle/Core/Schedule/Resources.h"

using namespace mlir;
using namespace mlir::raddle;

/// A step waits, synchronizes and moves on to the next stage.
constexpr double kStepInstructions = 24;
/// To copy a vector to shared memory, with its address and mask.
constexpr double kCopyInstructions = 4;
constexpr double kVectorBytes = 16;
/// A lane's products in an `mma.sync`, times an operand's bytes.
constexpr double kMMABytesPerLane = 128;
/// The lanes that read the same operand, and share one access.
constexpr double kBroadcastLanes = 2;
/// How many 16-bit operations a product of two `f64` is worth.
constexpr double kF64Flops = 28;
/// A warp that has its scheduler to itself also waits for its own results.
constexpr double kCyclesPerInstruction = 1.5;
/// From a warpgroup's last product to its result.
constexpr double kDrainCycles = 100;
/// What a long formula takes beyond an ordinary one.
constexpr double kLongInstructions = 24;
/// For the barriers around a slice of a result, and for those of a cluster.
constexpr double kSliceCycles = 80;
constexpr double kClusterCycles = 600;
/// What a block reads from the others of its cluster in a cycle.
constexpr double kRemoteBytes = 32;

/// The first wave's blocks start one after another, and all ask for the same
/// operands. So the least tile does not win where another is nearly as fast.
constexpr double kBlockTime = 0.003;

/// What a block does for one tile of K.
struct KernelCost::Step {
  double tensorFlops = 0, fmas = 0;
  /// Of each thread, and those of them that its products wait for.
  double instructions = kStepInstructions, serial = 0;
  /// Of shared memory, and from L2.
  double lines = 0, fetchedBytes = 0;
  /// Of the epilogue that follows.
  double sliceWidth = 0;
};

static double getBytes(const ProductOperand &operand) {
  return static_cast<double>(getStorageBytes(operand.node->type));
}

/// How many times the threads read each operand, the left one and the right.
static std::array<double, 2> countReads(const Choice &choice,
                                        const Product &product) {
  int64_t sizes[] = {choice.getSize(product.lhs.across),
                     choice.getSize(product.rhs.across)};
  auto [left, right] = std::pair<double, double>(sizes[0], sizes[1]);
  if (choice.route == Route::WGMMA)
    return {1, left / 64};
  if (choice.route == Route::FMA) {
    auto threads = static_cast<double>(choice.warps * kWarpSize);
    return {std::sqrt(threads * right / left),
            std::sqrt(threads * left / right)};
  }
  Layout layout = Layout::mmaAccumulator(sizes, choice.warps);
  auto countSharers = [&](unsigned dim) {
    return static_cast<double>(
        choice.warps >> layout.warps.getRank(layout.shape.getDimBits(dim)));
  };
  return {countSharers(0), countSharers(1)};
}

KernelCost::Step KernelCost::describeStep(const Choice &choice,
                                          const Products &products) const {
  auto size = [&](Axis axis) {
    return static_cast<double>(choice.getSize(axis));
  };
  auto threads = static_cast<double>(choice.warps * kWarpSize);
  bool isAsync = choice.route == Route::WGMMA;
  bool isFMA = choice.route == Route::FMA;
  Step step;
  if (isAsync)
    step.sliceWidth =
        static_cast<double>(Slicing::plan(choice, products).width);
  for (const Product &product : products.list) {
    double area = size(product.lhs.across) * size(product.rhs.across);
    double volume = area * size(product.lhs.along);
    double bytes = getBytes(product.lhs);
    if (isFMA)
      step.fmas += volume;
    else
      step.tensorFlops += volume * (bytes == 8 ? kF64Flops : bytes);
    if (!isAsync)
      step.instructions +=
          (isFMA ? volume : volume * bytes / kMMABytesPerLane) / threads;
    if (const MmaInstruction *instruction =
            findInstruction(problem.chip, choice.route, product);
        instruction && instruction->hasShortSums && !products.groupSum)
      step.serial += area / threads;

    for (auto [operand, reads] :
         llvm::zip_equal(std::array{product.lhs, product.rhs},
                         countReads(choice, product))) {
      double elements = reads * size(operand.across) * size(operand.along);
      double read = elements * getBytes(operand);
      step.lines += read / (isFMA ? kBroadcastLanes : 1) / kLineBytes;
      if (!isAsync)
        step.instructions += read / kVectorBytes / threads;
      if (!planFeeds(choice, products, operand).empty())
        step.serial += elements / threads * elementCosts.at(operand.node);
      else if (isAsync && elementCosts.contains(operand.node))
        // The producer widens it, an element at a time.
        step.serial += 2 * size(operand.across) * size(operand.along) /
                       (kWarpgroupWarps * kWarpSize) *
                       elementCosts.at(operand.node);
    }
  }
  for (auto [node, grains] : products.scaling) {
    double count =
        static_cast<double>(countDistinct(choice, grains)) * size(K) /
        static_cast<double>(problem.formula.domain->getGroupLength());
    bool isLoad = node->kind == Node::Load;
    step.serial +=
        count * (isLoad ? kCopyInstructions : getScalarCost(*node->name));
    step.lines += isLoad ? count * threads / kBroadcastLanes / 2 : 0;
  }
  step.instructions += step.serial;

  for (const ProductOperand &operand : products.getFetched()) {
    if (!(operand.getAxes() & bitOf(K)))
      continue;
    double bytes =
        getBytes(operand) * size(operand.across) * size(operand.along);
    if (SmallVector<Feed> feeds = planFeeds(choice, products, operand);
        !feeds.empty()) {
      bytes = 0;
      // Each lane reads by itself what is not staged.
      for (const Feed &feed : feeds) {
        bytes += static_cast<double>(feed.bytes);
        step.lines += feed.isStaged ? 0 : static_cast<double>(feed.bytes) / 4;
      }
    }
    step.lines += bytes / kLineBytes;
    step.fetchedBytes +=
        bytes / static_cast<double>(operand.isLeft ? 1 : choice.cluster);
    if (!isAsync)
      step.instructions += kCopyInstructions * bytes / kVectorBytes / threads;
  }
  return step;
}

double KernelCost::timeTile(const Choice &choice, const Step &step,
                            double steps, double tiles) const {
  const Chip &chip = problem.chip;
  double cycles = getCycles(chip);
  auto warpgroups = static_cast<double>(choice.warps) / kWarpgroupWarps;
  auto issue = [&](double instructions) {
    return instructions * std::max(kCyclesPerInstruction, warpgroups) / cycles;
  };
  double tensor = getTensorTime(chip, step.tensorFlops);
  // Only another warpgroup keeps the tensor cores busy while this one computes.
  double own = step.serial == 0
                   ? 0
                   : tensor / warpgroups + issue(step.instructions) +
                         kDrainCycles / cycles;
  double walk = steps * std::max({tensor, own, step.lines / cycles,
                                  step.fetchedBytes / kFetchedPerCycle / cycles,
                                  (kMemoryLatency + tensor) /
                                      static_cast<double>(choice.stages - 1)});

  auto left = static_cast<double>(choice.getLeftSize());
  auto width = static_cast<double>(getShareWidth(choice));
  // A swapped thread's neighbours lie in different rows.
  double each =
      whole.instructions + (choice.swap ? whole.loads + 0.25 : 0) +
      (problem.formula.products->hasLongEpilogue ? kLongInstructions : 0);
  double epilogue =
      issue(each * left * width /
            static_cast<double>(choice.warps * kWarpSize)) +
      (kDrainCycles + kSliceCycles * std::ceil(width / step.sliceWidth)) /
          cycles;
  double start =
      kMemoryLatency +
      (choice.cluster * choice.parts > 1 ? kClusterCycles / cycles : 0);
  if (choice.parts > 1)
    return start + walk + epilogue +
           (kClusterCycles + 4 * left *
                                 static_cast<double>(choice.getRightSize()) /
                                 kRemoteBytes) /
               cycles;
  if (choice.turns == 1)
    return start / tiles + walk + epilogue;
  return (start + walk + epilogue +
          (tiles - 1) * std::max(walk, (walk + epilogue) / 2)) /
         tiles;
}

Cost KernelCost::estimateProducts(const Choice &choice, const Extents &extents,
                                  bool isCached) const {
  Chip chip = problem.chip;
  Products products = problem.formula.products->arrange(choice.swap);
  Step step = describeStep(choice, products);
  auto cluster = static_cast<double>(choice.cluster);
  double tiles =
      extents[Batch] * countTiles(choice, extents, products.getRightAxis()) *
      cluster *
      std::ceil(countTiles(choice, extents, products.getLeftAxis()) / cluster);
  double steps = countTiles(choice, extents, K);
  // A causal mask hides about half of its square.
  if (products.attention && products.attention->laterRowsSeeMore)
    steps -= std::min(extents[Row] / static_cast<double>(choice.getSize(K)),
                      steps - 1) /
             2;
  double parts =
      std::max(static_cast<double>(choice.parts),
               std::floor(std::min(static_cast<double>(choice.split) / tiles,
                                   steps / 4)));
  steps = std::ceil(steps / parts);
  double outputs = extents[Batch] * extents[Row] * extents[Column];
  auto area = static_cast<double>(choice.getSize(Row) * choice.getSize(Column));
  auto threads = static_cast<double>(choice.warps * kWarpSize);

  Resources needs = Resources::estimate(choice, problem.formula, chip);
  Grid grid{.blocks = tiles * parts,
            .warps = choice.warps,
            .registers =
                std::min(64 + static_cast<double>(needs.heldElements), 255.0),
            .sharedBytes = needs.getSharedBytes(),
            .instructions = steps * step.instructions +
                            std::ceil(area / threads) * whole.instructions,
            .trips = 1 + std::max(1.0, steps / static_cast<double>(
                                                   choice.stages - 1)),
            .tensorFlops = steps * step.tensorFlops,
            .fmas = steps * step.fmas,
            .fetchedBytes =
                steps * step.fetchedBytes + (choice.split > 1 ? 4 * area : 0),
            .lines = steps * step.lines,
            .dramBytes = outputs * (whole.loadedBytes + whole.storedBytes)};
  for (const ProductOperand &operand : products.getFetched()) {
    double bytes =
        products.getPackedLoads(operand).empty() ? getBytes(operand) : 0;
    for (const PackedLoad &load : products.getPackedLoads(operand))
      bytes += load.getBytes();
    grid.dramBytes += bytes * extents[Batch] * extents[operand.across] *
                      extents[operand.along];
  }
  if (isCached)
    grid.dramBytes = 0;
  if (choice.route == Route::WGMMA) {
    int64_t usable = countUsableMultiprocessors(choice, chip);
    chip.rates.tensorTeraflops *=
        static_cast<double>(usable) / static_cast<double>(chip.multiprocessors);
    chip.multiprocessors = usable;
    grid.sharedBytes = chip.sharedBytes;
    grid.microseconds = timeTile(
        choice, step, steps,
        std::ceil(grid.blocks / static_cast<double>(chip.multiprocessors)));
  }
  Cost cost = Cost::of(grid, chip);
  cost.total +=
      kBlockTime *
      std::min(grid.blocks, static_cast<double>(chip.multiprocessors));
  if (choice.split == 1)
    return cost;
  double blocks = std::ceil(outputs / 512);
  return cost += Cost::of({.blocks = blocks,
                           .instructions = kSetUpInstructions + 8 * parts,
                           .fetchedBytes = 4 * parts * outputs / blocks},
                          chip);
}
