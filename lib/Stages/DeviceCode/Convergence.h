// A shuffle or a barrier needs all of its threads, but a reduction may stand
// under a branch that only some take. So the control flow around it becomes
// one path that every thread walks, with a flag for those that are on it.

#ifndef RADDLE_LIB_STAGES_DEVICECODE_CONVERGENCE_H
#define RADDLE_LIB_STAGES_DEVICECODE_CONVERGENCE_H

#include "mlir/IR/Builders.h"
#include "llvm/ADT/MapVector.h"

namespace mlir::raddle {

/// Whether the op gives each thread a value of the others that reach it.
bool isCollective(Operation *op);

/// For each collective op under `body`, the flag of the threads that reach it.
/// It is null where all do. Loops get their conditions from new collectives.
llvm::MapVector<Operation *, Value> makeConvergent(Block &body);

} // namespace mlir::raddle

#endif // RADDLE_LIB_STAGES_DEVICECODE_CONVERGENCE_H
