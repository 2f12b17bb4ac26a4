// A thread's masked access to a few neighbours. It is one wide instruction
// where all lanes are on and its address is aligned, and one for each lane
// elsewhere. LLVM drops what the sizes and positions decide while compiling.

#ifndef RADDLE_LIB_STAGES_DISTRIBUTED_RUNS_H
#define RADDLE_LIB_STAGES_DISTRIBUTED_RUNS_H

#include "mlir/IR/ImplicitLocOpBuilder.h"

namespace mlir::raddle {

struct Run {
  /// Each lane's address and flag.
  SmallVector<Value> pointers, flags;
  /// Whether the lanes are neighbours, and the first is aligned for all.
  Value isWide;
};

SmallVector<Value> loadRun(ImplicitLocOpBuilder &b, const Run &run,
                           ArrayRef<Value> fills);
void storeRun(ImplicitLocOpBuilder &b, const Run &run, ArrayRef<Value> values);

} // namespace mlir::raddle

#endif // RADDLE_LIB_STAGES_DISTRIBUTED_RUNS_H
