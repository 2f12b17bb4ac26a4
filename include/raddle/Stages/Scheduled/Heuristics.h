// Chooses schedules from a kernel's sizes and the way that it touches memory.

#ifndef RADDLE_STAGES_SCHEDULED_HEURISTICS_H
#define RADDLE_STAGES_SCHEDULED_HEURISTICS_H

#include "raddle/Core/Schedule/Choice.h"

namespace mlir::raddle {

/// The first choice whose condition holds applies. The last has none.
using Choices = SmallVector<Choice>;
/// What the program's own loop over blocks gave each one.
struct BlockTile {
  /// Nothing if the kernel has no such loop, or a size is not known.
  static std::optional<BlockTile> find(const Problem &problem);

  /// Powers of two.
  int64_t rows, columns;
  /// 0 unless the program has chosen them too.
  int64_t warps;
};

Choices chooseForMap(const Problem &problem);
Choices chooseForReduction(const Problem &problem);
Choices chooseForContraction(const Problem &problem, const Products &products);
Choices chooseForAttention(const Problem &problem, const Products &products);
Choices choose(const Problem &problem);

/// The least that must be known of the dynamic sizes for the widest accesses:
/// for some of them, a divisor.
using Divisors = std::map<AtomId, int64_t>;
Divisors findUsefulDivisors(Formula &formula);
Accesses assuming(Formula &formula, const Divisors &divisors);

} // namespace mlir::raddle

#endif // RADDLE_STAGES_SCHEDULED_HEURISTICS_H
