// The blocks of a cluster add up their accumulators through each other's shared
// memory. A thread meets only its own number in the other blocks.

#ifndef RADDLE_LIB_STAGES_DISTRIBUTED_SUMPARTS_H
#define RADDLE_LIB_STAGES_DISTRIBUTED_SUMPARTS_H

#include "Collectives.h"

namespace mlir::raddle {

/// Gives the registers of each tile's slice number `share`, which has the
/// layout `slice`, one tile after another.
SmallVector<Value> sumParts(Thread &thread, SharedMemory &shared,
                            ArrayRef<Fragment> tiles, const Layout &slice,
                            const Poly &share, int64_t parts);

} // namespace mlir::raddle

#endif // RADDLE_LIB_STAGES_DISTRIBUTED_SUMPARTS_H
