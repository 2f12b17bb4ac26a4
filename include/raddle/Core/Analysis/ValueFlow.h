// Follows a tensor or a memref back to those whose memory it may have.

#ifndef RADDLE_CORE_ANALYSIS_VALUEFLOW_H
#define RADDLE_CORE_ANALYSIS_VALUEFLOW_H

#include "mlir/IR/BuiltinOps.h"

namespace mlir::raddle {

/// Whether the result of `op` is a slice, cast or reshape of its operand 0.
bool isTensorView(Operation *op);

/// The uses that a select, a branch or a sequential loop may hand on as `join`.
/// There are none for any other value.
SmallVector<OpOperand *> getIncoming(Value join);

/// The destination that `tensor` is an update of, or null. A shared output of
/// an scf.forall is one, inside the loop and after it.
Value getDestination(Value tensor);

/// The values whose memory `value` may have, one step back and within its
/// function: by a view, an update or a join.
SmallVector<Value> getSources(Value value);

/// Whether `buffer` may be the result, or a view of the result, of an op that
/// `matches`. The search is bounded, and says yes where it gives up.
bool mayComeFrom(Value buffer, function_ref<bool(Operation *)> matches);

/// The tensors of a source program whose memory an update in place may reach.
/// Putting another tensor in the place of one exposes that to the update.
class InPlaceUpdates {
public:
  explicit InPlaceUpdates(ModuleOp module);

  bool mayReach(Value tensor) const { return reached.contains(tensor); }

  /// Whether `tensor` must not be replaced with an equal one, since an update
  /// of it could then land in a writable buffer or argument.
  bool needsOwnMemory(Value tensor) const {
    return hasWritableMemory && mayReach(tensor);
  }

private:
  DenseSet<Value> reached;
  bool hasWritableMemory = false;
};

/// Whether `tensor` is an argument that the outside lets a function overwrite.
bool isWritableArgument(Value tensor);

} // namespace mlir::raddle

#endif // RADDLE_CORE_ANALYSIS_VALUEFLOW_H
