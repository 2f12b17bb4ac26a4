// Schedules for attention. A tile holds whole heads, and a warp whole rows, so
// that the softmax needs no shared memory.

#include "raddle/Core/Schedule/Limits.h"
#include "raddle/Stages/Scheduled/Heuristics.h"

using namespace mlir;
using namespace mlir::raddle;

/// Fewer keys than this do not pay for a second launch.
constexpr int64_t kSplitKeys = 1024;
/// So few queries are a step of decoding.
constexpr int64_t kDecodeRows = 16;
/// Of an instruction, along any axis.
constexpr int64_t kStep = 16;
/// What `mma.sync` and FMAs leave of a thread's registers for the sums.
constexpr int64_t kMaxSynchronousSums = 160;
/// And for operands on their way to shared memory.
constexpr int64_t kMaxInTransit = 64;

namespace {
class AttentionChooser {
public:
  /// Dynamic heads are at most `maxHead`.
  AttentionChooser(const Problem &problem, const Products &products,
                   int64_t maxHead)
      : problem(problem), products(products), maxHead(maxHead) {}
  /// With `isBrief`, only the variants that matter most.
  void addChoices(Choices &choices, bool isBrief) const;

private:
  bool isCopied(const ProductOperand &operand) const;
  Route chooseRoute() const;
  int64_t countLoads(unsigned axes) const;
  bool hasLongBias() const;
  bool hasOwnLengths() const;
  bool fits(const Choice &choice) const;
  /// The most keys and stages that fit beside `rows` queries.
  Choice fit(Route route, int64_t rows) const;

  const Problem &problem;
  const Products &products;
  int64_t maxHead;
};
} // namespace

/// Whether the operand reaches shared memory without passing through registers.
bool AttentionChooser::isCopied(const ProductOperand &operand) const {
  return !(operand.getAxes() & bitOf(K)) ||
         (operand.node->kind == Node::Load &&
          problem.accesses.coalesce(operand).width > 1);
}

Route AttentionChooser::chooseRoute() const {
  if (llvm::all_of(
          products.getFetched(),
          [&](const ProductOperand &operand) { return isCopied(operand); }) &&
      canMultiply(Route::WGMMA, products, problem))
    return Route::WGMMA;
  return canMultiply(Route::MMA, products, problem) ? Route::MMA : Route::FMA;
}

/// Those of the weights that vary along just these of the rows and the keys.
int64_t AttentionChooser::countLoads(unsigned axes) const {
  DenseSet<const Node *> seen;
  for (const Product &scores : products.getScores())
    seen.insert(scores.node);
  int64_t count = 0;
  for (const Product &result : products.getResults())
    problem.formula.walk(result.lhs.node, seen, [&](const Node *node) {
      count += node->kind == Node::Load && (node->axes & ~bitOf(Batch)) == axes;
    });
  return count;
}

/// Whether each score needs so much work on indices, as T5's buckets do, that
/// only a few at a time fit in registers.
bool AttentionChooser::hasLongBias() const {
  constexpr unsigned kScoreAxes = bitOf(Row) | bitOf(K);
  constexpr int64_t kMostOps = 8;
  return llvm::count_if(problem.formula.collect(Node::Apply),
                        [](const Node *node) {
                          return (node->axes & kScoreAxes) == kScoreAxes &&
                                 node->type.isInteger(64);
                        }) > kMostOps;
}

/// Only the hardware's own order of blocks evens out lengths that it alone
/// sees.
bool AttentionChooser::hasOwnLengths() const {
  return llvm::any_of(products.attention->visible, [](const KeyLimit &limit) {
    return llvm::any_of(limit.data, [](const auto &term) {
      return term.first->axes & bitOf(Batch);
    });
  });
}

bool AttentionChooser::fits(const Choice &choice) const {
  Resources needs = Resources::estimate(choice, problem.formula, problem.chip);
  if (!needs.hasRoomForResult(problem.chip) ||
      !findExcess(choice, problem).empty())
    return false;
  int64_t keys = choice.getSize(K);
  int64_t inTransit = 0;
  for (const ProductOperand &operand : products.getFetched())
    if (!isCopied(operand))
      inTransit += choice.getSize(operand.across) *
                   choice.getSize(operand.along) / (choice.warps * kWarpSize);
  if (inTransit > kMaxInTransit && keys > kStep)
    return false;
  if (keys <= 2 * kStep)
    return true;
  if (choice.route != Route::WGMMA)
    return needs.heldElements <= kMaxSynchronousSums;
  // A thread has a value for every fourth key, such as a gradient's statistic.
  // They take turns in registers only where their loads are wide and unmasked.
  int64_t byKey = countLoads(bitOf(K)) * keys / 4;
  if (problem.getExtent(K).isMultipleOf(keys))
    byKey -= kOtherRegisters;
  if (needs.heldElements + byKey > needs.maxHeldElements)
    return false;
  // Narrower products would wait for shared memory, overlapped or not.
  return needs.canOverlap || keys <= 4 * kStep;
}

Choice AttentionChooser::fit(Route route, int64_t rows) const {
  if (route != Route::WGMMA)
    rows = std::max(problem.cover(Row, rows), kStep);
  Choice choice{.route = route,
                .tile = SmallVector<int64_t, 4>(
                    problem.formula.domain->getNumAxes() - 1, rows),
                .persistent = route != Route::WGMMA || !hasOwnLengths()};
  for (Axis axis : products.getHeadAxes()) {
    int64_t head =
        std::max(problem.getExtent(axis).asConstant().value_or(maxHead), kStep);
    choice.tile[axis - Row] =
        static_cast<int64_t>(route == Route::FMA ? llvm::PowerOf2Ceil(head)
                                                 : llvm::alignTo(head, kStep));
    if (!problem.getExtent(axis).asConstant() && maxHead < kMaxHead)
      problem.require(choice, problem.getExtent(axis), maxHead);
  }
  int64_t columns = choice.getSize(Column);
  choice.warps = rows > 64 || (route == Route::FMA && columns > 64) ? 8 : 4;

  int64_t most = route == Route::WGMMA ? 128 : 64;
  // A mask from memory, or a second result, takes the registers of half the
  // keys.
  if (route == Route::FMA ||
      (route == Route::WGMMA && products.getResults().size() > 1) ||
      countLoads(bitOf(Row) | bitOf(K)) != 0)
    most /= 2;
  // Ragged gradients mask each of their statistics.
  if (!products.attention->softmax &&
      !problem.getExtent(K).isMultipleOf(2 * kStep))
    most = std::min(most, 4 * kStep);
  if (hasLongBias())
    most = 2 * kStep;
  most = std::max(problem.cover(K, most), kStep);
  // `cp.async` needs a third stage, and so does a tile that two steps hold.
  int64_t wanted = problem.chip.hasAsyncCopy ? 3 : 2;
  int64_t least = route == Route::WGMMA && products.twins.empty() ? 2 : wanted;
  for (int64_t keys : {128, 96, 64, 48, 32, 16}) {
    if (keys > most || (keys % 3 == 0 && route != Route::WGMMA))
      continue;
    choice.tile[K - Row] = keys;
    if (keys <= (route == Route::WGMMA ? 2 : 1) * kStep)
      least = 2;
    for (choice.stages = wanted; choice.stages >= least; --choice.stages)
      if (fits(choice))
        return choice;
  }
  choice.stages = 2;
  if (rows > 64 || (route != Route::WGMMA && rows > kStep))
    return fit(route, rows / 2);
  return route == Route::WGMMA ? fit(Route::MMA, rows) : choice;
}

void AttentionChooser::addChoices(Choices &choices, bool isBrief) const {
  Route route = chooseRoute();
  int64_t multiprocessors = problem.chip.multiprocessors;
  const Poly &rows = problem.getExtent(Row);
  const Poly &batches = problem.getExtent(Batch);
  auto addSplit = [&](Choice choice, const Poly &work, int64_t most) {
    choice.split = multiprocessors * (choice.route == Route::WGMMA ? 1 : 2);
    problem.require(choice, work, most);
    problem.require(choice, kSplitKeys, problem.getExtent(K));
    choices.push_back(choice);
  };

  // The heads that share keys will be this variant's rows.
  int64_t heads = rows.asConstant() ? 1 : problem.formula.sharingHeads;
  int64_t decodeRows = std::clamp<int64_t>(
      static_cast<int64_t>(llvm::PowerOf2Ceil(heads)), kDecodeRows, 64);
  Choice decode = fit(route == Route::WGMMA ? Route::MMA : route, decodeRows);
  problem.require(decode, rows * heads, std::max(decodeRows, heads));
  if (rows.asConstant() || products.attention->softmax)
    addSplit(decode, batches, multiprocessors * heads);
  if (rows.asConstant() || (products.attention->softmax && !isBrief))
    choices.push_back(decode);

  Choice small = fit(route, 64);
  if (!isBrief)
    addSplit(small, batches * rows, 64 * multiprocessors / 2);
  if (route != Route::FMA) {
    Choice large = fit(route, 128);
    if (isBrief && !rows.asConstant())
      return choices.push_back(large);
    problem.require(large, 65, rows);
    // On `wgmma` a multiprocessor holds one block, so small tiles pay only
    // while they fit in one wave.
    problem.require(large,
                    route == Route::WGMMA ? 64 * multiprocessors + 1
                                          : 128 * multiprocessors,
                    batches * rows);
    choices.push_back(large);
  }
  choices.push_back(small);
}

Choices raddle::chooseForAttention(const Problem &problem,
                                   const Products &products) {
  bool isDynamic = llvm::any_of(products.getHeadAxes(), [&](Axis axis) {
    return !problem.getExtent(axis).asConstant();
  });
  Choices choices;
  if (isDynamic && !problem.isFallback)
    for (int64_t head : {64, 128})
      AttentionChooser(problem, products, head).addChoices(choices, true);
  AttentionChooser(problem, products, kMaxHead).addChoices(choices, isDynamic);
  return choices;
}
