// Picks a contraction's variants, and the sizes at which each applies.

#ifndef RADDLE_LIB_STAGES_SCHEDULED_CROSSOVERS_H
#define RADDLE_LIB_STAGES_SCHEDULED_CROSSOVERS_H

#include "raddle/Stages/Scheduled/Heuristics.h"

namespace mlir::raddle {

/// Of static sizes, the cheapest candidate. Else at most `most` of them, whose
/// conditions have the host compare the model's times. The last has none. The
/// rows and the columns are known to be at least `leastSide`.
Choices pickVariants(const Problem &problem, ArrayRef<Choice> candidates,
                     size_t most, double leastSide);

} // namespace mlir::raddle

#endif // RADDLE_LIB_STAGES_SCHEDULED_CROSSOVERS_H
