// Hands the schedules of a tuning file to the stages.

#ifndef RADDLE_LIB_TOOLS_DRIVER_TUNING_H
#define RADDLE_LIB_TOOLS_DRIVER_TUNING_H

#include "TuningFile.h"
#include "mlir/IR/BuiltinOps.h"

namespace mlir::raddle {

/// Adds to what the module has for the file's chip.
void attachTuning(ModuleOp module, const TuningFile &file);

} // namespace mlir::raddle

#endif // RADDLE_LIB_TOOLS_DRIVER_TUNING_H
