// Writes what a nest does as ops on whole tensors, as if it had never been
// tiled: a linalg.generic for each fold, and slices and pads for its loads.

#ifndef RADDLE_LIB_STAGES_RAISED_EMITTER_H
#define RADDLE_LIB_STAGES_RAISED_EMITTER_H

#include "Interpreter.h"

namespace mlir::raddle {

/// Replaces `root`. If that fails it changes nothing, and says why.
LogicalResult replaceNest(Operation *root, Terms &terms, const Effects &effects,
                          Refusal &refusal);

} // namespace mlir::raddle

#endif // RADDLE_LIB_STAGES_RAISED_EMITTER_H
