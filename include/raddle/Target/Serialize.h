// From the gpu.module that the `nvvm` stage leaves to what a driver loads.

#ifndef RADDLE_TARGET_SERIALIZE_H
#define RADDLE_TARGET_SERIALIZE_H

#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "raddle/Target/Chip.h"

#include <string>

namespace mlir::raddle {

/// Returns every kernel of `module` as one self-contained PTX text. It needs
/// the toolkit only if a kernel calls libdevice. Failures are reported.
FailureOr<std::string> emitPTX(gpu::GPUModuleOp module, const Chip &chip);

/// Returns the cubin that ptxas makes of `ptx`. Failures are reported at `loc`.
FailureOr<std::string> assembleCubin(StringRef ptx, const Chip &chip,
                                     Location loc);

} // namespace mlir::raddle

#endif // RADDLE_TARGET_SERIALIZE_H
