// The ops of the raddle dialect. Ops.td and the files that it names explain
// them.

#ifndef RADDLE_CORE_DIALECT_OPS_H
#define RADDLE_CORE_DIALECT_OPS_H

#include "mlir/Bytecode/BytecodeOpInterface.h"
#include "mlir/Dialect/Bufferization/IR/BufferizableOpInterface.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/Interfaces/ParallelCombiningOpInterface.h"
#include "mlir/Interfaces/SideEffectInterfaces.h"
#include "raddle/Core/Chips/Chip.h"
#include "raddle/Core/Dialect/Raddle.h"
#include "raddle/Core/Layout/Layout.h"

namespace mlir::raddle {
/// The 128 bytes of a `CUtensorMap`.
Type getTensorMapType(MLIRContext *context);
} // namespace mlir::raddle

#define GET_ATTRDEF_CLASSES
#include "raddle/Core/Dialect/Layout.h.inc"

#define GET_OP_CLASSES
#include "raddle/Core/Dialect/Ops.h.inc"

#endif // RADDLE_CORE_DIALECT_OPS_H
