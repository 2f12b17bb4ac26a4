// The driver of the stages, for every command and tool.

#ifndef RADDLE_STAGES_RUNSTAGES_H
#define RADDLE_STAGES_RUNSTAGES_H

#include "mlir/IR/BuiltinOps.h"
#include "raddle/Pipelines.h"

namespace mlir::raddle {

/// All stages but `llvm`, whose work the commands do in their own ways.
ArrayRef<Stage> getKernelStages();
constexpr StringLiteral kLastKernelStage = "nvvm";

void registerStagePasses();

/// Runs those stages up to and including `last`. A module that has been through
/// all of them, as `--emit nvvm` prints it, is left as it is.
LogicalResult runStages(ModuleOp module, StringRef last,
                        const CompileOptions &options,
                        function_ref<void(StringRef)> afterStage = nullptr);

} // namespace mlir::raddle

#endif // RADDLE_STAGES_RUNSTAGES_H
