#include "raddle/Stages/Scheduled/Heuristics.h"

using namespace mlir;
using namespace mlir::raddle;

Choices raddle::choose(const Problem &problem) {
  LoopNest::Kind kind = problem.formula.domain->getKind();
  if (kind == LoopNest::Elementwise)
    return chooseForMap(problem);
  if (kind == LoopNest::Reduction)
    return chooseForReduction(problem);
  Products products = *Products::match(problem.formula);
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
