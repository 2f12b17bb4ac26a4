// Repeats a block's loops and branches for other warps, with only some of what
// they hold.

#ifndef RADDLE_LIB_STAGES_PIPELINED_OUTLINE_H
#define RADDLE_LIB_STAGES_PIPELINED_OUTLINE_H

#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/IR/IRMapping.h"

namespace mlir::raddle {

class Outline {
public:
  /// What lies outside `scope` is shared, and not repeated.
  explicit Outline(Operation *scope) : scope(scope) {}

  void need(Value value) {
    Operation *op = value.getDefiningOp();
    if (op && scope->isProperAncestor(op) && needed.insert(op).second)
      for (Value operand : op->getOperands())
        need(operand);
  }
  /// A loop or a branch, without what it carries. Gives what steers it.
  ValueRange needControl(Operation *op) {
    ValueRange steering = op->getOperands().take_front(3);
    needed.insert(op);
    for (Value value : steering)
      need(value);
    return steering;
  }

  /// `visit` may build something in the place of each op.
  void build(ImplicitLocOpBuilder &b, Block &block,
             function_ref<void(Operation &)> visit);
  Value map(Value value) const { return mapping.lookupOrDefault(value); }

private:
  Operation *scope;
  DenseSet<Operation *> needed;
  IRMapping mapping;
};

} // namespace mlir::raddle

#endif // RADDLE_LIB_STAGES_PIPELINED_OUTLINE_H
