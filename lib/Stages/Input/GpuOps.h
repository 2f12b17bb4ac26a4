// The parts of raddle-convert-gpu-ops.

#ifndef RADDLE_LIB_STAGES_INPUT_GPUOPS_H
#define RADDLE_LIB_STAGES_INPUT_GPUOPS_H

#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"

namespace mlir::raddle {

/// Spells the ids and sizes that a launch's body asks for with its arguments.
void expandIds(gpu::LaunchOp launch);

/// Makes a launch of one thread that holds tiles an scf.forall over blocks.
void convertToForall(gpu::LaunchOp launch);

/// Moves workgroup and private buffers into the one kernel that uses them.
void sinkKernelBuffers(ModuleOp module);

/// Replaces a kernel's memrefs of vectors with memrefs of scalars.
void flattenVectorBuffers(ModuleOp module);

/// Marks the globals that stay in constant memory, and warns of all else in it.
void placeConstantMemory(ModuleOp module);

/// Rewrites a vector.print in a kernel to gpu.printf.
LogicalResult convertPrint(vector::PrintOp op);

} // namespace mlir::raddle

#endif // RADDLE_LIB_STAGES_INPUT_GPUOPS_H
