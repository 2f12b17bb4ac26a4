// `--check`: a second opinion from plain loops on the CPU. It uses upstream's
// lowerings and none of Raddle's stages, so that the two share no mistake.
// docs/numerics.md derives the tolerance.

#ifndef RADDLE_TOOLS_CHECK_CHECK_H
#define RADDLE_TOOLS_CHECK_CHECK_H

#include "mlir/IR/BuiltinOps.h"
#include "raddle/Output/Host/Array.h"
#include "raddle/Pipelines.h"

namespace mlir::raddle {

struct CheckedCall {
  StringRef entry;
  ArrayRef<Array> inputs;
  /// The arguments whose contents follow the results in `outputs`.
  ArrayRef<unsigned> memrefArguments;
  ArrayRef<Array> outputs;
  /// What to call each output in a message.
  ArrayRef<std::string> outputNames;
  /// Those that the device's code was compiled with.
  const CompileOptions &options;
};

/// Repeats the call on `source`, which it consumes, and reports each output
/// that differs. Returns the largest difference that it let pass.
FailureOr<double> checkOnCpu(ModuleOp source, const CheckedCall &call);

} // namespace mlir::raddle

#endif // RADDLE_TOOLS_CHECK_CHECK_H
