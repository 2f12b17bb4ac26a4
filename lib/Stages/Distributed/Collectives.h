// Ops in which threads work together on a tile.

#ifndef RADDLE_LIB_STAGES_DISTRIBUTED_COLLECTIVES_H
#define RADDLE_LIB_STAGES_DISTRIBUTED_COLLECTIVES_H

#include "SharedMemory.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "raddle/Core/Chips/Chip.h"

namespace mlir::raddle {

struct Fragment {
  const Layout *layout;
  SmallVector<Value> values;
};

/// Folds `dims` over registers, then lanes, then warps. Every thread that held
/// part of a row gets its result.
SmallVector<Value> reduceTile(Thread &thread, SharedMemory &shared,
                              Fragment source, ArrayRef<int64_t> dims,
                              vector::CombiningKind kind);

/// Both give `acc + lhs * rhs`.
SmallVector<Value> multiplyWithFMAs(ImplicitLocOpBuilder &b,
                                    const Fragment &lhs, const Fragment &rhs,
                                    Fragment acc);
/// The operands are one instruction deep, and not yet widened.
SmallVector<Value> multiplyOnTensorCores(ImplicitLocOpBuilder &b,
                                         const Fragment &lhs,
                                         const Fragment &rhs, Fragment acc,
                                         std::array<bool, 2> isUnsigned,
                                         const Chip &chip);

} // namespace mlir::raddle

#endif // RADDLE_LIB_STAGES_DISTRIBUTED_COLLECTIVES_H
