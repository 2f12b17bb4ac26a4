#ifndef RADDLE_LIB_STAGES_NVVM_MEMORYACCESS_H
#define RADDLE_LIB_STAGES_NVVM_MEMORYACCESS_H

#include "mlir/Dialect/GPU/IR/GPUDialect.h"

namespace mlir::raddle {

/// Rewrites raddle.load, store, copy_async and shared_base to the llvm dialect.
void lowerMemoryAccesses(gpu::GPUModuleOp module);

} // namespace mlir::raddle

#endif // RADDLE_LIB_STAGES_NVVM_MEMORYACCESS_H
