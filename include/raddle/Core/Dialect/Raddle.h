// The raddle dialect, and the attributes that the stages leave for each other.

#ifndef RADDLE_CORE_DIALECT_RADDLE_H
#define RADDLE_CORE_DIALECT_RADDLE_H

#include "mlir/Bytecode/BytecodeOpInterface.h"
#include "mlir/Dialect/Bufferization/IR/BufferizableOpInterface.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Interfaces/ParallelCombiningOpInterface.h"
#include "mlir/Interfaces/SideEffectInterfaces.h"

#include "raddle/Core/Dialect/Dialect.h.inc"
#include "raddle/Core/Dialect/Enums.h.inc"

namespace mlir::raddle {
/// The 128 bytes of a `CUtensorMap`.
Type getTensorMapType(MLIRContext *context);
} // namespace mlir::raddle

#define GET_ATTRDEF_CLASSES
#include "raddle/Core/Dialect/Attrs.h.inc"

#define GET_OP_CLASSES
#include "raddle/Core/Dialect/Ops.h.inc"

namespace mlir::raddle {

/// A unit attribute on the private functions that hold device work.
constexpr StringLiteral kKernelAttr = "raddle.kernel";

/// The ScheduleAttr of a kernel function, then of each scf.forall and
/// gpu.launch made from it.
constexpr StringLiteral kScheduleAttr = "raddle.schedule";

/// On a forall or launch, `array<i64: dim, width>`: the anchor of every tile
/// that nothing else gives a layout.
constexpr StringLiteral kCoalescedAttr = "raddle.coalesced";

/// On the allocation of a multi-buffer that `wgmma` reads: the dimension of its
/// tiles that is contiguous.
constexpr StringLiteral kInnerAttr = "raddle.inner";

/// A unit attribute on a cf.assert in a launch, after whose failure the thread
/// goes on.
constexpr StringLiteral kGoesOnAttr = "raddle.goes_on";

inline bool isKernel(Operation *function) {
  return function->hasAttr(kKernelAttr);
}

inline ScheduleAttr getSchedule(Operation *op) {
  return op->getAttrOfType<ScheduleAttr>(kScheduleAttr);
}

/// Whether the op's schedule makes it the code of one thread, with no tiles.
inline bool isOnPlainRoute(Operation *op) {
  ScheduleAttr schedule = getSchedule(op);
  return schedule && schedule.getRoute() == Route::Plain;
}

/// The bytes that an element takes in memory. Each has whole bytes of its own,
/// a power of two of them: `i1` and `i4` take one, `index` eight.
int64_t getStorageBytes(Type elementType);

} // namespace mlir::raddle

#endif // RADDLE_CORE_DIALECT_RADDLE_H
