// The end of the pipeline for other compilers: the LLVM dialect and gpu.binary,
// which need nothing but libraddle_runtime.so.

#ifndef RADDLE_OUTPUT_HOST_STANDALONE_H
#define RADDLE_OUTPUT_HOST_STANDALONE_H

#include "mlir/IR/BuiltinOps.h"
#include "mlir/Pass/Pass.h"

namespace mlir::raddle {

/// Lowers what the `nvvm` stage leaves. With `sharesHostMemory`, kernels can
/// reach the buffers of host code too.
LogicalResult lowerToStandalone(ModuleOp module, bool sharesHostMemory);

/// Does that, and makes each public function wait for its kernels.
std::unique_ptr<Pass> createConvertToLLVM();

} // namespace mlir::raddle

#endif // RADDLE_OUTPUT_HOST_STANDALONE_H
