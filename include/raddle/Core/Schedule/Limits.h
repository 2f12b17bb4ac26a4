// What a schedule must respect, whoever chose it.

#ifndef RADDLE_CORE_SCHEDULE_LIMITS_H
#define RADDLE_CORE_SCHEDULE_LIMITS_H

#include "raddle/Core/Schedule/Resources.h"

namespace mlir::raddle {

/// Says why the choice does not suit the kernel on any chip, or gives nothing.
StringRef findMismatch(const Choice &choice, Formula &formula);

/// Says which limit the choice breaks, a mismatch included, or gives nothing.
std::string findExcess(const Choice &choice, const Problem &problem);

/// Whether the chip multiplies these operands on that route.
bool hasInstructions(const Chip &chip, Route route, const Products &products);
/// The same, but with TF32 only where that is allowed.
bool canMultiply(Route route, const Products &products, const Problem &problem);

} // namespace mlir::raddle

#endif // RADDLE_CORE_SCHEDULE_LIMITS_H
