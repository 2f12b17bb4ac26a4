// `wgmma`: four warps multiply 64 rows, while their threads go on.

#ifndef RADDLE_LIB_STAGES_DISTRIBUTED_WARPGROUPS_H
#define RADDLE_LIB_STAGES_DISTRIBUTED_WARPGROUPS_H

#include "Collectives.h"

namespace mlir::raddle {

struct WarpgroupOperand {
  Type type;
  bool isUnsigned;
  /// A swizzled tile, or else registers.
  std::optional<SharedTile> tile;
  Fragment fragment = {};

  /// Takes the same bytes of shared memory with their dimensions exchanged.
  void transpose();
};

/// Starts `acc + lhs * rhs` as one group. `warpgroup` is the thread's own.
SmallVector<Value> startProducts(Thread &thread, SharedMemory &shared,
                                 const Poly &warpgroup,
                                 const WarpgroupOperand &lhs,
                                 const WarpgroupOperand &rhs, Fragment acc);

/// Waits for all but `pending` groups. Passing `accs` through the wait keeps
/// LLVM from moving their uses above it. With `followsWork`, what precedes it
/// is meant to run under those groups.
SmallVector<Value> waitForProducts(ImplicitLocOpBuilder &b,
                                   ArrayRef<Value> accs, int64_t pending,
                                   bool followsWork);

} // namespace mlir::raddle

#endif // RADDLE_LIB_STAGES_DISTRIBUTED_WARPGROUPS_H
