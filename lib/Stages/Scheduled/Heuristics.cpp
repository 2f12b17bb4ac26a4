#include "raddle/Stages/Scheduled/Heuristics.h"

#include "raddle/Core/Schedule/Limits.h"

using namespace mlir;
using namespace mlir::raddle;

/// A block takes as many elements, or as many rows, as the program gave it,
/// where that keeps a warp's accesses wide.
static Choices followBlockTile(Choices choices, const Problem &problem) {
  std::optional<BlockTile> given = BlockTile::find(problem);
  if (!given || problem.formula.repeatedLoads != 0)
    return choices;
  int64_t warpElements = kWarpSize * problem.accesses.getMainCoalescing().width;
  for (Choice &choice : choices) {
    Choice wanted = choice;
    if (choice.route == Route::Map)
      wanted.tile = {given->rows, given->columns};
    else
      wanted.tile[0] = given->rows;
    int64_t elements = wanted.tile[0] * wanted.tile[1];
    // Each thread keeps its share of the work.
    wanted.warps = std::clamp<int64_t>(
        choice.warps * elements / (choice.tile[0] * choice.tile[1]), 1, 16);
    wanted.warps =
        static_cast<int64_t>(llvm::bit_floor<uint64_t>(wanted.warps));
    if (elements >= warpElements && elements <= wanted.warps * kWarpSize * 64 &&
        findExcess(wanted, problem).empty())
      choice = wanted;
  }
  return choices;
}

Choices raddle::choose(const Problem &problem) {
  LoopNest::Kind kind = problem.formula.domain->getKind();
  if (kind == LoopNest::Elementwise)
    return followBlockTile(chooseForMap(problem), problem);
  if (kind == LoopNest::Reduction)
    return followBlockTile(chooseForReduction(problem), problem);
  const Products &products = *problem.formula.products;
  return products.attention ? chooseForAttention(problem, products)
                            : chooseForContraction(problem, products);
}

Accesses raddle::assuming(Formula &formula, const Divisors &divisors) {
  std::map<AtomId, Poly> assumed;
  for (auto [leaf, divisor] : divisors)
    assumed[leaf] =
        divisor * formula.space.addLeaf(formula.space.getAtom(leaf).range);
  return Accesses(formula, assumed);
}

Divisors raddle::findUsefulDivisors(Formula &formula) {
  Divisors divisors;
  for (const auto &[leaf, source] : formula.sizes.getSources())
    if (isa<BlockArgument>(source.value) &&
        formula.sizes.resolve(Poly::of(leaf)) == Poly::of(leaf))
      divisors[leaf] = kMaxAccessBytes;
  if (divisors.empty())
    return divisors;
  int64_t best = assuming(formula, divisors).getScore();
  // Each trial scores every access. Among many sizes, those of one dimension
  // are tried together, as are all scalars.
  constexpr size_t kMaxSingleTrials = 16;
  std::map<int64_t, SmallVector<AtomId>> trials;
  for (AtomId leaf : llvm::make_first_range(divisors)) {
    const Sizes::Source &source = formula.sizes.getSources().at(leaf);
    int64_t dim = isa<TensorType>(source.value.getType()) ? source.dim : -1;
    trials[divisors.size() > kMaxSingleTrials ? dim : leaf].push_back(leaf);
  }
  for (ArrayRef<AtomId> leaves : llvm::make_second_range(trials)) {
    for (int64_t divisor = 1; divisor <= kMaxAccessBytes; divisor *= 2) {
      for (AtomId leaf : leaves)
        divisors[leaf] = divisor;
      if (divisor < kMaxAccessBytes &&
          assuming(formula, divisors).getScore() >= best)
        break;
    }
  }
  std::erase_if(divisors, [](const auto &entry) { return entry.second == 1; });
  return divisors;
}
