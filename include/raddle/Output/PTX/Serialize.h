// From the gpu.module that the `nvvm` stage leaves to what a driver loads.

#ifndef RADDLE_OUTPUT_PTX_SERIALIZE_H
#define RADDLE_OUTPUT_PTX_SERIALIZE_H

#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/IR/BuiltinOps.h"
#include "raddle/Core/Chips/Chip.h"

#include <map>
#include <string>
#include <vector>

namespace mlir::raddle {

/// Returns every kernel of `module` as one self-contained PTX text. It needs
/// the toolkit only if a kernel calls libdevice. Failures are reported.
FailureOr<std::string> emitPTX(gpu::GPUModuleOp module, const Chip &chip);

/// Returns the cubin that ptxas makes of `ptx`, the code of the kernels in
/// `source`. Failures are reported. A frame past kMaxFrameBytes is one.
FailureOr<std::string> assembleCubin(StringRef ptx, const Chip &chip,
                                     Operation *source);

/// Appends the code of each gpu.module, as a cubin if asked, then as PTX.
LogicalResult serializeKernels(ModuleOp module, const Chip &chip,
                               bool withCubins,
                               std::vector<std::vector<std::string>> &code);

/// What ptxas says of a kernel. Bytes are those of one thread.
struct KernelReport {
  int64_t registers = 0, frameBytes = 0, spillStoreBytes = 0,
          spillLoadBytes = 0;
  /// Its warnings, and its notes on lost speed.
  std::vector<std::string> notices;
};
using KernelReports = std::map<std::string, KernelReport>;

/// Failures are reported at `loc`.
FailureOr<KernelReports> reportOnKernels(StringRef ptx, const Chip &chip,
                                         Location loc);

} // namespace mlir::raddle

#endif // RADDLE_OUTPUT_PTX_SERIALIZE_H
