#ifndef RADDLE_LIB_OUTPUT_PTX_TOOLKIT_H
#define RADDLE_LIB_OUTPUT_PTX_TOOLKIT_H

#include "mlir/IR/Location.h"

#include <string>

namespace mlir::raddle {

/// Returns the full path of a file of the CUDA Toolkit, such as `bin/ptxas`,
/// or reports where it was sought. The toolkit installed with this program
/// comes first. Then comes CUDA_HOME if that is set, and otherwise the
/// toolkits of the ptxas on PATH and of the build.
FailureOr<std::string> findInToolkit(StringRef file, Location loc);

} // namespace mlir::raddle

#endif // RADDLE_LIB_OUTPUT_PTX_TOOLKIT_H
