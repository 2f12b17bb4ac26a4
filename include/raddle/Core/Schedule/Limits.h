// What a schedule must respect, whoever chose it.

#ifndef RADDLE_CORE_SCHEDULE_LIMITS_H
#define RADDLE_CORE_SCHEDULE_LIMITS_H

#include "raddle/Core/Schedule/Choice.h"

namespace mlir::raddle {

/// Says why the choice does not suit the kernel on any chip, or gives nothing.
StringRef findMismatch(const Choice &choice, Formula &formula);

/// Says which limit the choice breaks, a mismatch included, or gives nothing.
std::string findExcess(const Choice &choice, const Problem &problem);

/// Whether the chip multiplies these operands on that route.
bool canMultiply(Route route, const Products &products, const Problem &problem);

/// The shared memory of a product's staged tiles and of their barriers.
int64_t getStagedBytes(const Choice &choice, const Products &products);

/// A tensor core instruction is this deep.
constexpr int64_t kInstructionKBytes = 32;

} // namespace mlir::raddle

#endif // RADDLE_CORE_SCHEDULE_LIMITS_H
