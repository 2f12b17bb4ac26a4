#include "raddle/Scheduled/Heuristics.h"

using namespace mlir;
using namespace mlir::raddle;

Choice Choice::of(ScheduleAttr schedule) {
  return {schedule.getRoute(),  llvm::to_vector<4>(schedule.getTile()),
          schedule.getWarps(),  schedule.getStages(),
          schedule.getSplit(),  schedule.getResident(),
          schedule.getRepack(), schedule.getCluster()};
}

ScheduleAttr Choice::toAttr(MLIRContext *context, int64_t indexBits) const {
  return ScheduleAttr::get(context, route, tile, warps, stages, split, resident,
                           repack, indexBits, cluster);
}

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
    if (formula.sizes.resolve(Poly::of(leaf)) == Poly::of(leaf))
      divisors[leaf] = kMaxAccessBytes;
  if (divisors.empty())
    return divisors;
  int64_t best = assuming(formula, divisors).getScore();
  for (auto &[leaf, divisor] : divisors) {
    for (divisor = 1; divisor < kMaxAccessBytes; divisor *= 2)
      if (assuming(formula, divisors).getScore() >= best)
        break;
  }
  std::erase_if(divisors, [](const auto &entry) { return entry.second == 1; });
  return divisors;
}
