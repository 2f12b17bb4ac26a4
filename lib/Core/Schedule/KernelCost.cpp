#include "raddle/Core/Schedule/KernelCost.h"
#include "raddle/Core/Formula/DeviceOps.h"
#include "raddle/Core/Layout/Layout.h"
#include "raddle/Core/Schedule/Resources.h"

using namespace mlir;
using namespace mlir::raddle;

/// A thread's instructions for each trip.
constexpr double kLoopInstructions = 6;
/// An access with its mask.
constexpr double kAccessInstructions = 2;
/// To rescale a running total.
constexpr double kMergeInstructions = 16;
/// To pass a value between warps.
constexpr double kExchangeInstructions = 16;

/// A 64-bit value takes two registers.
static double countWords(const Node *node) {
  return getStorageBytes(node->type) > 4 ? 2 : 1;
}

static double countInstructions(const Node *node) {
  return countWords(node) * getScalarCost(*node->name);
}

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

KernelCost::KernelCost(const Problem &problem, Coalescing coalescing)
    : problem(problem), coalescing(coalescing) {
  Formula &formula = problem.formula;
  if (formula.domain->getKind() == LoopNest::Contraction) {
    whole = profile({}, /*stores=*/true);
    // Pairs of narrow elements share most of their instructions.
    for (const auto &[operand, loads] : formula.products->packed) {
      double &cost = elementCosts[operand];
      for (const Node *node : formula.collect(Node::Apply, operand))
        cost += countInstructions(node) / 2;
    }
    return;
  }
  whole = profile(formula.collect(Node::Reduce), /*stores=*/true);
  if (formula.domain->getKind() != LoopNest::Reduction)
    return;
  plan.emplace(formula, problem.accesses);
  for (const Node *node : formula.getNodes())
    if (node->kind == Node::Apply && node->isReduced &&
        !(node->axes & bitOf(Column)))
      rowInstructions += countInstructions(node);
  rowInstructions += kLoopInstructions;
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
  Profile each;
  for (const Node *reduction : reductions)
    each.reductions += countWords(reduction);
  // Each term is masked, and then folded.
  each.instructions = 2 * each.reductions;
  SmallVector<const Node *> pending = llvm::map_to_vector(
      reductions, [](const Node *node) { return node->operands[0]; });
  for (const Store &store : formula.stores) {
    if (!stores || (store.axes & spanned) != spanned)
      continue;
    pending.push_back(store.value);
    ++each.stores;
    each.instructions += kAccessInstructions / width;
    each.storedBytes += static_cast<double>(getStorageBytes(store.value->type));
  }
  DenseSet<const Node *> seen;
  DenseSet<Value> streamed;
  while (!pending.empty()) {
    const Node *node = pending.pop_back_val();
    if ((node->axes & spanned) != spanned || node->kind == Node::Contract ||
        (formula.products && node == formula.products->groupSum) ||
        !seen.insert(node).second)
      continue;
    pending.append(formula.getInputs(node));
    double own = node->kind == Node::Load ? kAccessInstructions / width : 0;
    if (node->kind == Node::Apply)
      own = countInstructions(node);
    else if (node->kind == Node::Position)
      own = countWords(node);
    each.instructions += own;
    if (!(node->axes & bitOf(Row)))
      each.sharedByRows += own;
    if (node->kind != Node::Load)
      continue;
    ++each.loads;
    if (!node->isBroadcast && streamed.insert(node->value).second)
      each.loadedBytes += static_cast<double>(getStorageBytes(node->type));
  }
  each.streams = each.stores + streamed.size();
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

const KernelCost::Spread &KernelCost::getSpread(const Choice &choice) const {
  std::array<int64_t, 2> tile = {choice.getSize(Row), choice.getSize(Column)};
  auto [known, isNew] = spreads.try_emplace({tile[0], tile[1], choice.warps});
  if (!isNew)
    return known->second;
  // A stencil's rows are not dealt out.
  int64_t own =
      problem.formula.repeatedLoads != 0 ? std::exchange(tile[0], 1) : 1;
  Layout layout = Layout::blocked(tile, coalescing.axis == Column,
                                  coalescing.width, choice.warps);
  uint32_t columns = layout.shape.getDimBits(1);
  return known->second = {static_cast<double>(own * layout.getNumRegisters()),
                          static_cast<double>(
                              own * layout.inRegisters(1, 1).getNumRegisters()),
                          std::exp2(layout.lanes.getRank(columns)),
                          std::exp2(layout.warps.getRank(columns))};
}

Grid KernelCost::walk(const Choice &choice, const Profile &each,
                      const Extents &extents, double parts) const {
  const Spread &spread = getSpread(choice);
  auto width = static_cast<double>(coalescing.width);
  double steps = std::ceil(countTiles(choice, extents, Column) / parts);
  double blocks = countTiles(choice, extents, Row) * parts;
  double points = extents[Row] * extents[Column];

  // Where few lanes share a row, a request is scattered over many rows.
  double bytes =
      (each.loadedBytes + each.storedBytes) / std::max(each.streams, 1.0);
  double lines = std::max(1.0, kWarpSize * width * bytes / kLineBytes);
  double written = each.storedBytes;
  if (coalescing.axis == Column && spread.lanes * width < extents[Column]) {
    lines = std::max(lines,
                     kWarpSize / spread.lanes *
                         std::min(1.0, extents[Column] * bytes / kLineBytes));
    written =
        std::max(written, each.stores * kSectorBytes / (spread.lanes * width));
  }
  return {.blocks = blocks,
          .warps = choice.warps,
          .registers =
              std::min(24 + spread.elements * (each.reductions > 1 ? 1.5 : 1) *
                                std::min(each.loads, 2.0),
                       255.0),
          .instructions =
              kSetUpInstructions +
              steps * (kLoopInstructions + spread.elements * each.instructions),
          .trips = steps,
          .fetchedBytes = points * (each.loadedBytes + written) / blocks,
          .lines = static_cast<double>(choice.warps) * steps * spread.elements /
                   width *
                   (each.loads + each.stores + each.streams * (lines - 1)),
          .dramBytes = points * (each.loadedBytes + each.storedBytes)};
}

Cost KernelCost::estimateMap(const Choice &choice,
                             const Extents &extents) const {
  Profile each = whole;
  // Each of a stencil's rows but the first has the weights, and some loads.
  if (double repeated = problem.formula.repeatedLoads; repeated != 0) {
    double later = 1 - 1 / static_cast<double>(choice.getSize(Row));
    double load =
        1 + kAccessInstructions / static_cast<double>(coalescing.width);
    each.instructions -= later * (each.sharedByRows + repeated * load);
    each.loads -= later * repeated;
  }
  return Cost::of(
      walk(choice, each, extents, countTiles(choice, extents, Column)),
      problem.chip);
}

/// A thread folds each of its rows across the lanes, then across the warps.
double KernelCost::countFoldInstructions(const Choice &choice) const {
  const Spread &spread = getSpread(choice);
  return spread.rows *
         (2 * std::log2(spread.lanes) +
          (spread.warps > 1 ? kExchangeInstructions + spread.warps : 0));
}

Cost KernelCost::estimateReduction(const Choice &choice,
                                   const Extents &extents) const {
  double rows = getSpread(choice).rows;
  double fold = countFoldInstructions(choice);
  Grid grid = walk(choice, whole, extents, 1);
  if (choice.resident) {
    grid.instructions += rows * rowInstructions + whole.reductions * fold;
    return Cost::of(grid, problem.chip);
  }
  grid.instructions = rows * rowInstructions;
  grid.trips = grid.fetchedBytes = grid.lines = 0;
  for (auto [number, each] : llvm::enumerate(profiles)) {
    Grid one = walk(choice, each, extents, 1);
    bool foldsEachTile =
        number < plan->walks.size() && isOnline(plan->walks[number]);
    grid.instructions +=
        one.instructions +
        each.reductions * (foldsEachTile
                               ? one.trips * (fold + rows * kMergeInstructions)
                               : fold);
    grid.trips += one.trips;
    grid.fetchedBytes += one.fetchedBytes;
    grid.lines += one.lines;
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
    for (const Profile &before : ArrayRef(profiles).take_front(number)) {
      double totals =
          4 * before.reductions * static_cast<double>(choice.getSize(Row));
      grid.fetchedBytes += totals * (plan->refoldsParts(choice) ? parts : 1);
      if (plan->refoldsParts(choice))
        grid.instructions += before.reductions * (fold + kMergeInstructions);
    }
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

Cost KernelCost::estimate(const Choice &choice, const Extents &extents) const {
  if (choice.route == Route::Map)
    return estimateMap(choice, extents);
  if (choice.route != Route::Reduce)
    return estimateProducts(choice, extents, /*isCached=*/false);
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
