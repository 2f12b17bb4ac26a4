// Sorts a function's memrefs into classes, so that any two that may name one
// allocation of the function's are in the same class.

#ifndef RADDLE_LIB_STAGES_PLANNED_ALIASCLASSES_H
#define RADDLE_LIB_STAGES_PLANNED_ALIASCLASSES_H

#include "mlir/IR/Operation.h"
#include "llvm/ADT/EquivalenceClasses.h"

namespace mlir::raddle {

/// Whether the function borrows `root`, whichever way control flows.
bool isBorrowed(Value root);

class AliasClasses {
public:
  explicit AliasClasses(Operation *function);

  /// One value that stands for the class of `buffer`.
  Value getLeader(Value buffer) {
    return classes.getOrInsertLeaderValue(buffer);
  }
  size_t getLargestSize() const;

private:
  void join(Value from, Value to);
  void visit(Operation *op);

  llvm::EquivalenceClasses<Value> classes;
};

} // namespace mlir::raddle

#endif // RADDLE_LIB_STAGES_PLANNED_ALIASCLASSES_H
