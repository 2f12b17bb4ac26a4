// Chooses schedules from a kernel's sizes and the way that it touches memory.

#ifndef RADDLE_SCHEDULED_HEURISTICS_H
#define RADDLE_SCHEDULED_HEURISTICS_H

#include "raddle/Analysis/Accesses.h"
#include "raddle/Dialect/Raddle.h"
#include "raddle/Target/Chip.h"

namespace mlir::raddle {

/// The fields of a ScheduleAttr, and when to use it.
struct Choice {
  Route route;
  SmallVector<int64_t, 4> tile;
  int64_t warps = 4;
  int64_t stages = 1;
  int64_t split = 1;
  bool resident = false;
  bool repack = false;
  int64_t cluster = 1;
  /// Over the kernel's dynamic sizes.
  Bounds condition = {};

  static Choice of(ScheduleAttr schedule);
  ScheduleAttr toAttr(MLIRContext *context, int64_t indexBits = 32) const;
  int64_t getSize(Axis axis) const { return tile[axis - Row]; }
};

struct Problem {
  Formula &formula;
  Accesses &accesses;
  const Chip &chip;
  bool allowTF32;

  const Poly &getExtent(Axis axis) const {
    return formula.domain->getExtent(axis);
  }
  /// The power of two that covers an axis, but at most `most`.
  int64_t cover(Axis axis, int64_t most) const {
    int64_t extent = std::clamp<int64_t>(
        getExtent(axis).asConstant().value_or(most), 1, most);
    return static_cast<int64_t>(llvm::PowerOf2Ceil(extent));
  }
  /// Adds `value <= limit` to the choice's condition.
  void require(Choice &choice, const Poly &value, const Poly &limit) const {
    choice.condition.requireNonNegative(limit - value, formula.space);
  }
};

/// The first choice whose condition holds applies. The last has none.
using Choices = SmallVector<Choice>;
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

#endif // RADDLE_SCHEDULED_HEURISTICS_H
