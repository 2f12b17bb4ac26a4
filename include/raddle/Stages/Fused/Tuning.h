// How tuned schedules reach their kernels.
//
// They wait in an attribute of the module, so that each copy of it has them,
// until fusion has made the kernels. A kernel is known by a hash of its code.

#ifndef RADDLE_STAGES_FUSED_TUNING_H
#define RADDLE_STAGES_FUSED_TUNING_H

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/IR/BuiltinOps.h"

namespace mlir::raddle {

/// The module's attribute for one chip: schedules, by their kernels' keys.
std::string getTuningAttrName(StringRef arch);

/// The kernels of a fused module that have no schedule yet.
SmallVector<func::FuncOp> getTunableKernels(ModuleOp module);

/// Covers all that decides which schedules are right, and not the kernel's
/// name or place.
std::string getKernelKey(func::FuncOp kernel, bool allowTF32);

} // namespace mlir::raddle

#endif // RADDLE_STAGES_FUSED_TUNING_H
