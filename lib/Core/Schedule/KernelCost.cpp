#include "raddle/Core/Schedule/KernelCost.h"
#include "raddle/Core/Formula/DeviceOps.h"
#include "raddle/Core/Schedule/Resources.h"

using namespace mlir;
using namespace mlir::raddle;

/// A thread's instructions before its first access, and for each trip.
constexpr double kSetUpInstructions = 24;
constexpr double kLoopInstructions = 6;
/// L1 takes one request in the time that four instructions issue.
constexpr double kAccessInstructions = 4;
/// To pass a value between warps.
constexpr double kExchangeInstructions = 16;

WalkPlan::WalkPlan(const Formula &formula, Accesses &accesses)
    : coalescing(accesses.getMainCoalescing()),
      // An online walk folds each tile, which is dear across many rows.
      walks(planWalks(formula, /*mayBeOnline=*/coalescing.axis == Column)) {
  bool waits = false;
  for (const Store &store : formula.stores) {
    if (!(store.axes & bitOf(Column)))
      continue;
    waits |= store.value->isReduced ||
             store.columns != formula.domain->getRootColumns();
    storedColumns = storedColumns.value_or(store.columns) == store.columns
                        ? store.columns
                        : formula.domain->getExtent(Column);
  }
  if (!waits && !walks.empty())
    storesEarly = std::exchange(storedColumns, {}).has_value();
}

std::array<int64_t, 2> WalkPlan::getPartsTile(const Choice &choice) const {
  // A sector's worth of rows spreads a launch of its own the furthest.
  int64_t rows = choice.getSize(Row);
  if (!refoldsParts(choice))
    rows = std::min<int64_t>(rows & -rows, 8);
  int64_t each = coalescing.axis == Row ? 8 : 1;
  return {rows, static_cast<int64_t>(llvm::PowerOf2Ceil(std::clamp<int64_t>(
                    each * choice.warps * kWarpSize / rows, 1, choice.split)))};
}

KernelCost::KernelCost(const Problem &problem)
    : problem(problem), coalescing(problem.accesses.getMainCoalescing()) {
  Formula &formula = problem.formula;
  if (formula.domain->getKind() == LoopNest::Contraction) {
    whole = profile({}, /*stores=*/true);
    return;
  }
  whole = profile(formula.collect(Node::Reduce), /*stores=*/true);
  if (formula.domain->getKind() != LoopNest::Reduction)
    return;
  plan.emplace(formula, problem.accesses);
  for (const Walk &walk : plan->walks)
    profiles.push_back(
        profile(llvm::map_to_vector(
                    walk, [](const Fold &fold) { return fold.reduction; }),
                plan->storesEarly && profiles.empty()));
  if (plan->storedColumns)
    profiles.push_back(profile({}, /*stores=*/true));
}

KernelCost::Profile KernelCost::profile(ArrayRef<const Node *> reductions,
                                        bool stores) const {
  Formula &formula = problem.formula;
  auto width = static_cast<double>(coalescing.width);
  unsigned spanned = formula.getProperAxes(bitOf(Column));
  Profile each{.reductions = static_cast<double>(reductions.size())};
  each.instructions = each.reductions;
  SmallVector<const Node *> pending = llvm::map_to_vector(
      reductions, [](const Node *node) { return node->operands[0]; });
  for (const Store &store : formula.stores) {
    if (!stores || (store.axes & spanned) != spanned)
      continue;
    pending.push_back(store.value);
    each.instructions += kAccessInstructions / width;
    each.storedBytes += static_cast<double>(getStorageBytes(store.value->type));
  }
  DenseSet<const Node *> seen;
  DenseSet<Value> streamed;
  while (!pending.empty()) {
    const Node *node = pending.pop_back_val();
    if ((node->axes & spanned) != spanned || node->kind == Node::Contract ||
        !seen.insert(node).second)
      continue;
    pending.append(formula.getInputs(node));
    double own = node->kind == Node::Load ? kAccessInstructions / width : 0;
    if (node->kind == Node::Apply)
      own = getScalarCost(*node->name);
    each.instructions += own;
    if (!(node->axes & bitOf(Row)))
      each.sharedByRows += own;
    if (node->kind != Node::Load)
      continue;
    ++each.loads;
    if (!node->isBroadcast && streamed.insert(node->value).second)
      each.loadedBytes += static_cast<double>(getStorageBytes(node->type));
  }
  return each;
}

Extents KernelCost::getUsualExtents() const {
  Formula &formula = problem.formula;
  Extents extents;
  for (Axis axis : formula.domain->getAxes()) {
    const Poly &extent = problem.getExtent(axis);
    auto size = static_cast<double>(extent.getConstant());
    for (const Poly::Term &term : extent.getTerms())
      size += static_cast<double>(term.coefficient) *
              std::pow(kUsualSize, term.factors.size());
    extents.push_back(std::max(size, 1.0));
  }
  return extents;
}

static double countTiles(const Choice &choice, const Extents &extents,
                         Axis axis) {
  return std::ceil(extents[axis] / static_cast<double>(choice.getSize(axis)));
}

static double countThreadElements(const Choice &choice) {
  return std::ceil(
      static_cast<double>(choice.getSize(Row) * choice.getSize(Column)) /
      static_cast<double>(choice.warps * kWarpSize));
}

Grid KernelCost::walk(const Choice &choice, const Profile &each,
                      const Extents &extents, double parts) const {
  double elements = countThreadElements(choice);
  double steps = std::ceil(countTiles(choice, extents, Column) / parts);
  double blocks = countTiles(choice, extents, Row) * parts;
  double bytes =
      extents[Row] * extents[Column] * (each.loadedBytes + each.storedBytes);
  return {.blocks = blocks,
          .warps = choice.warps,
          .registers =
              std::min(24 + elements * (each.reductions > 1 ? 1.5 : 1) *
                                std::min(each.loads, 2.0),
                       255.0),
          .instructions =
              kSetUpInstructions +
              steps * (kLoopInstructions + elements * each.instructions),
          .trips = steps,
          .fetchedBytes = bytes / blocks,
          .dramBytes = bytes};
}

Cost KernelCost::estimateMap(const Choice &choice,
                             const Extents &extents) const {
  Profile each = whole;
  // Each of a stencil's rows but the first has the weights, and some loads.
  if (unsigned repeated = problem.formula.repeatedLoads) {
    double load =
        1 + kAccessInstructions / static_cast<double>(coalescing.width);
    each.instructions -= (each.sharedByRows + repeated * load) *
                         (1 - 1 / static_cast<double>(choice.getSize(Row)));
  }
  return Cost::of(
      walk(choice, each, extents, countTiles(choice, extents, Column)),
      problem.chip);
}

/// A thread folds each of its rows across the lanes, then across the warps.
double KernelCost::countFoldInstructions(const Choice &choice) const {
  int64_t threads = choice.warps * kWarpSize;
  int64_t rowThreads =
      coalescing.axis == Row
          ? choice.getSize(Row) / coalescing.width
          : std::min(choice.getSize(Row),
                     threads * coalescing.width /
                         std::min(choice.getSize(Column),
                                  kWarpSize * coalescing.width));
  rowThreads = std::clamp<int64_t>(rowThreads, 1, threads);
  if (coalescing.axis == Column &&
      choice.getSize(Column) >= kWarpSize * coalescing.width)
    rowThreads = std::min(rowThreads, choice.warps);
  int64_t sharing = threads / rowThreads;
  double rows = std::ceil(static_cast<double>(choice.getSize(Row)) /
                          static_cast<double>(rowThreads));
  bool spansWarps = coalescing.axis == Row ? sharing > 1 : sharing > kWarpSize;
  return rows *
         (2 * std::log2(sharing) + (spansWarps ? kExchangeInstructions : 0));
}

Cost KernelCost::estimateReduction(const Choice &choice,
                                   const Extents &extents) const {
  double fold = countFoldInstructions(choice);
  if (choice.resident) {
    Grid grid = walk(choice, whole, extents, 1);
    grid.instructions += whole.reductions * fold;
    return Cost::of(grid, problem.chip);
  }
  Grid grid = walk(choice, whole, extents, 1);
  grid.instructions = grid.trips = grid.fetchedBytes = 0;
  for (auto [number, each] : llvm::enumerate(profiles)) {
    Grid one = walk(choice, each, extents, 1);
    bool foldsEachTile =
        number < plan->walks.size() && isOnline(plan->walks[number]);
    grid.instructions += one.instructions + each.reductions * fold *
                                                (foldsEachTile ? one.trips : 1);
    grid.trips += one.trips;
    grid.fetchedBytes += one.fetchedBytes;
  }
  return Cost::of(grid, problem.chip);
}

Cost KernelCost::estimateSplit(const Choice &choice,
                               const Extents &extents) const {
  const Chip &chip = problem.chip;
  double parts = std::max(
      1.0, std::min(std::floor(static_cast<double>(choice.split) /
                               countTiles(choice, extents, Row)),
                    std::ceil(countTiles(choice, extents, Column) / 2)));
  double fold = countFoldInstructions(choice);
  auto [rows, columns] = plan->getPartsTile(choice);
  bool staysInL2 = extents[Row] * extents[Column] * whole.loadedBytes <
                   chip.rates.l2Megabytes * 1e6;

  Cost cost;
  for (auto [number, each] : llvm::enumerate(profiles)) {
    Grid grid = walk(choice, each, extents, parts);
    grid.instructions += each.reductions * fold;
    if (number != 0 && staysInL2)
      grid.dramBytes = extents[Row] * extents[Column] * each.storedBytes;
    grid.trips += number != 0;
    for (const Profile &before : ArrayRef(profiles).take_front(number))
      grid.fetchedBytes += 4 * before.reductions *
                           static_cast<double>(choice.getSize(Row)) *
                           (plan->refoldsParts(choice) ? parts : 1);
    cost += Cost::of(grid, chip);
    if (number == plan->walks.size() ||
        (plan->refoldsParts(choice) && number + 1 < profiles.size()))
      continue;
    cost +=
        Cost::of({.blocks = std::ceil(extents[Row] / static_cast<double>(rows)),
                  .warps = choice.warps,
                  .instructions = kSetUpInstructions + each.reductions * fold,
                  .trips = std::ceil(parts / static_cast<double>(columns)),
                  .fetchedBytes =
                      4 * each.reductions * static_cast<double>(rows) * parts},
                 chip);
  }
  return cost;
}

/// Operands are fetched ahead, so only a block's first trip and its epilogue
/// wait for memory.
Cost KernelCost::estimateProducts(const Choice &choice,
                                  const Extents &extents) const {
  const Chip &chip = problem.chip;
  Products products = *Products::match(problem.formula);
  auto size = [&](Axis axis) {
    return static_cast<double>(choice.getSize(axis));
  };
  double tiles = extents[Batch] * countTiles(choice, extents, Row) *
                 countTiles(choice, extents, Column);
  double steps = countTiles(choice, extents, K);
  double parts =
      std::max(1.0, std::floor(std::min(
                        static_cast<double>(choice.split) / tiles, steps / 4)));
  steps = std::ceil(steps / parts);
  double outputs = extents[Batch] * extents[Row] * extents[Column];

  Grid grid{
      .blocks = tiles * parts,
      .warps = choice.warps,
      .registers = std::min(64 + countThreadElements(choice), 255.0),
      .sharedBytes =
          Resources::estimate(choice, problem.formula, chip).getSharedBytes(),
      .instructions = countThreadElements(choice) * whole.instructions,
      .trips = 2,
      .dramBytes = outputs * (whole.loadedBytes + whole.storedBytes)};
  for (const Product &product : products.list) {
    double volume = steps * size(product.lhs.across) *
                    size(product.rhs.across) * size(product.lhs.along);
    auto bytes = static_cast<double>(getStorageBytes(product.lhs.node->type));
    if (choice.route == Route::FMA)
      grid.fmas += volume;
    else
      grid.tensorFlops += volume * bytes;
  }
  for (const ProductOperand &operand : products.getFetched()) {
    auto bytes = static_cast<double>(getStorageBytes(operand.node->type));
    grid.fetchedBytes += (operand.getAxes() & bitOf(K) ? steps : 1) * bytes *
                         size(operand.across) * size(operand.along);
    grid.dramBytes += bytes * extents[Batch] * extents[operand.across] *
                      extents[operand.along];
  }
  if (choice.split == 1)
    return Cost::of(grid, chip);

  double partialBytes = 4 * size(Row) * size(Column);
  grid.fetchedBytes += partialBytes;
  Cost cost = Cost::of(grid, chip);
  double blocks = std::ceil(outputs / 512);
  return cost += Cost::of({.blocks = blocks,
                           .instructions = kSetUpInstructions + 8 * parts,
                           .fetchedBytes = 4 * parts * outputs / blocks},
                          chip);
}

Cost KernelCost::estimate(const Choice &choice, const Extents &extents) const {
  if (choice.route == Route::Map)
    return estimateMap(choice, extents);
  if (choice.route != Route::Reduce)
    return estimateProducts(choice, extents);
  return choice.split > 1 ? estimateSplit(choice, extents)
                          : estimateReduction(choice, extents);
}

const Choice &KernelCost::findCheapest(ArrayRef<Choice> choices,
                                       ArrayRef<Extents> cases) const {
  auto costs = llvm::map_to_vector(choices, [&](const Choice &choice) {
    double product = 1;
    for (const Extents &extents : cases)
      product *= estimate(choice, extents).total;
    return product;
  });
  return choices[llvm::min_element(costs) - costs.begin()];
}
