// The schedules that are worth timing for a kernel.

#ifndef RADDLE_STAGES_SCHEDULED_CANDIDATES_H
#define RADDLE_STAGES_SCHEDULED_CANDIDATES_H

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "raddle/Core/Chips/Chip.h"
#include "raddle/Core/Dialect/Raddle.h"

namespace mlir::raddle {

/// For a kernel as fusion left it: the heuristics' own choices, then others by
/// their distance from the first. Each is right for any sizes. A kernel on the
/// plain route has none.
SmallVector<ScheduleAttr> listCandidates(func::FuncOp kernel, const Chip &chip,
                                         bool allowTF32);

} // namespace mlir::raddle

#endif // RADDLE_STAGES_SCHEDULED_CANDIDATES_H
