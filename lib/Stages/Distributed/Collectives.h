// Ops in which threads work together on a tile.

#ifndef RADDLE_LIB_STAGES_DISTRIBUTED_COLLECTIVES_H
#define RADDLE_LIB_STAGES_DISTRIBUTED_COLLECTIVES_H

#include "SharedMemory.h"
#include "raddle/Core/Dialect/Ops.h"

namespace mlir::raddle {

struct Fragment {
  const Layout *layout;
  SmallVector<Value> values;
};

/// One value for each of some tiles.
using Tuple = SmallVector<Value, 2>;
using CombineFn = function_ref<Tuple(const Tuple &, const Tuple &)>;

/// Folds `dims` over registers, then lanes, then warps. Every thread that held
/// part of a row gets its result. Takes and gives a tuple for each register.
SmallVector<Tuple> reduceTiles(Thread &thread, SharedMemory &shared,
                               Layout layout, SmallVector<Tuple> tuples,
                               ArrayRef<int64_t> dims, CombineFn combine);

/// As `mma.sync` and `wgmma` spell an operand's type.
StringRef getOperandName(Type type, bool isUnsigned);

/// Both give `acc + lhs * rhs`.
SmallVector<Value> multiplyWithFMAs(ImplicitLocOpBuilder &b,
                                    const Fragment &lhs, const Fragment &rhs,
                                    Fragment acc);
SmallVector<Value> multiplyOnTensorCores(ImplicitLocOpBuilder &b, MmaOp op,
                                         const Fragment &lhs,
                                         const Fragment &rhs, Fragment acc);

/// Rewrites an op on one thread's registers.
void lowerThreadProduct(MmaOp op);

} // namespace mlir::raddle

#endif // RADDLE_LIB_STAGES_DISTRIBUTED_COLLECTIVES_H
