// The raddle dialect, and the attributes that the stages leave for each other.
// Ops.h has its ops.

#ifndef RADDLE_CORE_DIALECT_RADDLE_H
#define RADDLE_CORE_DIALECT_RADDLE_H

#include "mlir/IR/BuiltinTypes.h"
#include "mlir/IR/Dialect.h"
#include "mlir/IR/Operation.h"

#include "raddle/Core/Dialect/Dialect.h.inc"
#include "raddle/Core/Dialect/Route.h.inc"

#define GET_ATTRDEF_CLASSES
#include "raddle/Core/Dialect/Schedule.h.inc"

namespace mlir::raddle {

/// A unit attribute on the private functions that hold device work.
constexpr StringLiteral kKernelAttr = "raddle.kernel";

/// On a kernel that reduces: how many columns its longest row has beyond those
/// that it folds. Only its caller may know how the two lengths are related.
constexpr StringLiteral kExcessAttr = "raddle.excess";

/// The ScheduleAttr of a kernel function, then of each scf.forall and
/// gpu.launch made from it.
constexpr StringLiteral kScheduleAttr = "raddle.schedule";

/// On a forall or launch, `array<i64: dim, width>`: the anchor of every tile
/// that nothing else gives a layout.
constexpr StringLiteral kCoalescedAttr = "raddle.coalesced";

/// On the allocation of a multi-buffer that TMA writes or `wgmma` reads: the
/// dimension of its swizzled tiles that is contiguous.
constexpr StringLiteral kInnerAttr = "raddle.inner";

/// On an op that gives tiles, once layouts are assigned: their LayoutAttr.
constexpr StringLiteral kLayoutAttr = "raddle.layout";

/// A unit attribute on a cf.assert in a launch, after whose failure the thread
/// goes on.
constexpr StringLiteral kGoesOnAttr = "raddle.goes_on";

/// A unit attribute on a launch that touches no global memory until the one
/// before it has ended, and so may start earlier.
constexpr StringLiteral kEarlyAttr = "raddle.early";

/// A unit attribute on a matrix-vector product that counts as a contraction of
/// one row.
constexpr StringLiteral kOneRowAttr = "raddle.one_row";

/// A unit attribute on a contraction whose rows, and not its columns, run along
/// its result's innermost dimension.
constexpr StringLiteral kTransposedAttr = "raddle.transposed";

/// A unit attribute on a subtraction of tiles whose right side is hardly ever
/// anything but +0.
constexpr StringLiteral kRarelyAttr = "raddle.rarely";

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

inline bool isHalf(Type type) { return type.isF16() || type.isBF16(); }

/// The two that tensor cores take. LLVM holds them as integers.
inline bool isF8(Type type) {
  return isa<Float8E4M3FNType, Float8E5M2Type>(type);
}

} // namespace mlir::raddle

#endif // RADDLE_CORE_DIALECT_RADDLE_H
