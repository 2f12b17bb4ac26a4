// A schedule that is being chosen, and the kernel that it is for.

#ifndef RADDLE_CORE_SCHEDULE_CHOICE_H
#define RADDLE_CORE_SCHEDULE_CHOICE_H

#include "raddle/Core/Chips/Chip.h"
#include "raddle/Core/Dialect/Raddle.h"
#include "raddle/Core/Formula/Accesses.h"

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
  bool swap = false;
  int64_t parts = 1;
  int64_t turns = 1;
  bool prefetch = true;
  bool early = true;
  bool persistent = true;
  bool overlap = true;
  bool pingPong = true;
  /// Over the kernel's dynamic sizes.
  Bounds condition = {};

  static Choice of(ScheduleAttr schedule);
  ScheduleAttr toAttr(MLIRContext *context, int64_t indexBits = 32) const;
  /// Whether its fields go together.
  bool isValid(MLIRContext *context) const;
  int64_t getSize(Axis axis) const { return tile[axis - Row]; }
  /// Of a contraction's result, as its tensor cores see it.
  int64_t getLeftSize() const { return tile[swap]; }
  int64_t getRightSize() const { return tile[!swap]; }
};

struct Problem {
  Formula &formula;
  Accesses &accesses;
  const Chip &chip;
  bool allowTF32;
  /// Whether other variants take the sizes that are common.
  bool isFallback = false;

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

} // namespace mlir::raddle

#endif // RADDLE_CORE_SCHEDULE_CHOICE_H
