// Compare-and-swap on 1 to 8 bytes, which touches nothing past a buffer's end.
// LLVM widens a narrow one to its aligned word.

#ifndef RADDLE_LIB_STAGES_DISTRIBUTED_COMPAREANDSWAP_H
#define RADDLE_LIB_STAGES_DISTRIBUTED_COMPAREANDSWAP_H

#include "mlir/IR/Builders.h"

namespace mlir::raddle {

/// PTX swaps no less than two bytes. A byte whose pair would pass the end of
/// its buffer is swapped under the lock of the failure record instead.
struct ByteGuard {
  /// The first and last generic address of each buffer from the host.
  SmallVector<std::pair<Value, Value>> extents;
  Value record;
};

/// Gives the integer that was found.
Value compareAndSwap(ImplicitLocOpBuilder &b, Value pointer, Value expected,
                     Value wanted, function_ref<ByteGuard()> getGuard);

} // namespace mlir::raddle

#endif // RADDLE_LIB_STAGES_DISTRIBUTED_COMPAREANDSWAP_H
