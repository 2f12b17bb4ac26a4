// The attributes of Raddle's own that a program may have.

#ifndef RADDLE_STAGES_INPUT_CHECKATTRIBUTES_H
#define RADDLE_STAGES_INPUT_CHECKATTRIBUTES_H

#include "mlir/IR/BuiltinOps.h"

namespace mlir::raddle {

/// Refuses a `raddle.` attribute that is unknown, of the wrong kind, or of no
/// effect where it stands. Then it calls `allowInternalAttributes`.
LogicalResult checkAttributes(ModuleOp module);

/// Marks a module as past that check, so that it may have those that the stages
/// leave for each other, also when it is printed and read again.
void allowInternalAttributes(ModuleOp module);

/// Whether its kernels are in LLVM's dialect, as the `nvvm` stage leaves them.
bool isCompiled(ModuleOp module);

} // namespace mlir::raddle

#endif // RADDLE_STAGES_INPUT_CHECKATTRIBUTES_H
