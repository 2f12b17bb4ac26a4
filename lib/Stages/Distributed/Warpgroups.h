// `wgmma`: four warps multiply 64 rows, while their threads go on.

#ifndef RADDLE_LIB_STAGES_DISTRIBUTED_WARPGROUPS_H
#define RADDLE_LIB_STAGES_DISTRIBUTED_WARPGROUPS_H

#include "Collectives.h"

namespace mlir::raddle {

struct WarpgroupFactor {
  Type type;
  bool isUnsigned;
  /// A swizzled tile, or else registers.
  std::optional<SharedTile> tile;
  unsigned inner = 0;
  Fragment fragment = {};
};

/// Starts `sum + lhs * rhs` as one group. `warpgroup` is the thread's own.
SmallVector<Value> startProducts(Thread &thread, SharedMemory &shared,
                                 const Poly &warpgroup,
                                 const WarpgroupFactor &lhs,
                                 const WarpgroupFactor &rhs, Fragment sum);

/// Waits for all but `pending` groups. Passing `sums` through the wait keeps
/// LLVM from moving their uses above it.
SmallVector<Value> settleProducts(ImplicitLocOpBuilder &b, ArrayRef<Value> sums,
                                  int64_t pending);

} // namespace mlir::raddle

#endif // RADDLE_LIB_STAGES_DISTRIBUTED_WARPGROUPS_H
