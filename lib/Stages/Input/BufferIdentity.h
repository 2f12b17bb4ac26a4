// The steps of BuffersToTensors.cpp that turn memory with an identity into
// memrefs. After them every tensor is a value, which may merge, move or die.

#ifndef RADDLE_LIB_STAGES_INPUT_BUFFERIDENTITY_H
#define RADDLE_LIB_STAGES_INPUT_BUFFERIDENTITY_H

#include "mlir/IR/BuiltinOps.h"

namespace mlir::raddle {

/// Marks each to_buffer that is certainly never written as read_only.
void markReadOnlyBuffers(ModuleOp module);

/// Makes an allocation without contents and its to_buffers one memref.
void shareUndefinedTensors(ModuleOp module);

/// After each materialize_in_destination whose tensor stands for a writable
/// buffer or argument, writes that memory. The op itself is left as a value.
/// A written to_buffer that alone uses such a tensor becomes that memory.
LogicalResult resolveDestinations(ModuleOp module);

/// Gives each other to_buffer that may be written an allocation of its own.
void copyWrittenBuffers(ModuleOp module);

/// Copies each memref that a linalg op in a parallel region, or a memref.copy,
/// reads while it may be writing it.
void copyOverlappingOperands(ModuleOp module);

} // namespace mlir::raddle

#endif // RADDLE_LIB_STAGES_INPUT_BUFFERIDENTITY_H
