// What is kept of the schedule and the placement that a program came with.

#ifndef RADDLE_CORE_DIALECT_USERSCHEDULE_H
#define RADDLE_CORE_DIALECT_USERSCHEDULE_H

#include "mlir/Support/LLVM.h"
#include "llvm/ADT/StringRef.h"

namespace mlir::raddle {

/// On a linalg.generic that was raised from a loop over blocks, an
/// `array<i64>`: how much of each loop a block took. 0 is all of it.
constexpr StringLiteral kBlockTileAttr = "raddle.block_tile";
/// Beside it, if the block's work was mapped to warps: their number.
constexpr StringLiteral kBlockWarpsAttr = "raddle.block_warps";

/// A unit attribute on a gpu.launch or a gpu.func, which gets no run-time
/// checks.
constexpr StringLiteral kUncheckedAttr = "raddle.unchecked";
/// A unit attribute on a gpu.launch whose assertions the driver reports, as it
/// does under mlir-runner.
constexpr StringLiteral kTrapsAttr = "raddle.traps";
/// A unit attribute on a function whose memref arguments may overlap, and may
/// begin at any element's address.
constexpr StringLiteral kAnyBuffersAttr = "raddle.any_buffers";
/// A unit attribute on an argument of an external function that asks for global
/// memory in its type.
constexpr StringLiteral kOnDeviceAttr = "raddle.on_device";
/// On a memref.global that threads read from constant memory.
constexpr StringLiteral kConstantMemoryAttr = "raddle.constant_memory";
/// On the argument of a kernel's function that gets such a global: the symbol
/// of its llvm.mlir.global.
constexpr StringLiteral kTableAttr = "raddle.table";

} // namespace mlir::raddle

#endif // RADDLE_CORE_DIALECT_USERSCHEDULE_H
