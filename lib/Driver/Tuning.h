// How tuned schedules reach their kernels.
//
// They wait in an attribute of the module, so that each copy of it has them,
// until fusion has made the kernels. A kernel is known by a hash of its code.

#ifndef RADDLE_LIB_DRIVER_TUNING_H
#define RADDLE_LIB_DRIVER_TUNING_H

#include "TuningFile.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/IR/BuiltinOps.h"
#include "raddle/Pipelines.h"

namespace mlir::raddle {

/// The kernels of a fused module that have no schedule yet.
SmallVector<func::FuncOp> getTunableKernels(ModuleOp module);

/// Covers all that decides which schedules are right, and not the kernel's
/// name or place.
std::string getKernelKey(func::FuncOp kernel, const CompileOptions &options);

/// Adds to what the module has for the file's chip.
void attachTuning(ModuleOp module, const TuningFile &file);

/// Gives the kernels of a fused module their attached schedules.
void applyTuning(ModuleOp module, const CompileOptions &options);

} // namespace mlir::raddle

#endif // RADDLE_LIB_DRIVER_TUNING_H
