// A linalg op or a copy reads all before it writes any. On the host a linalg op
// gets that from its form on tensors. In a parallel region it stays on memrefs.

#include "BufferIdentity.h"
#include "Generics.h"

#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Interfaces/ValueBoundsOpInterface.h"
#include "raddle/Bufferized/BufferTypes.h"
#include "raddle/Bufferized/Buffers.h"

using namespace mlir;
using namespace mlir::raddle;

static bool isSameView(Value lhs, Value rhs) {
  auto left = lhs.getDefiningOp<memref::SubViewOp>();
  auto right = rhs.getDefiningOp<memref::SubViewOp>();
  return lhs == rhs || (left && right && left.getType() == right.getType() &&
                        left.isSameAs(right, isEqualConstantIntOrValue) &&
                        isSameView(left.getSource(), right.getSource()));
}

static bool areDisjoint(Value lhs, Value rhs) {
  auto left = lhs.getDefiningOp<memref::SubViewOp>();
  auto right = rhs.getDefiningOp<memref::SubViewOp>();
  if (!left || !right || !left.hasUnitStride() || !right.hasUnitStride() ||
      !isSameView(left.getSource(), right.getSource()))
    return false;
  FailureOr<bool> overlap = ValueBoundsConstraintSet::areOverlappingSlices(
      lhs.getContext(), HyperrectangularSlice(left),
      HyperrectangularSlice(right));
  return succeeded(overlap) && !*overlap;
}

static void copyBeforehand(OpOperand &use) {
  ImplicitLocOpBuilder b(use.getOwner()->getLoc(), use.getOwner());
  auto type = cast<MemRefType>(use.get().getType());
  use.set(copyAs(b, MemRefType::Builder(type).setLayout({}), use.get()));
}

static void copyOverlaps(linalg::LinalgOp op, const BufferAliases &aliases) {
  // A body that stores runs in the order of its loops.
  if (llvm::any_of(aliases.getAccesses(op), [&](auto access) {
        return access.writes && access.op != op;
      }))
    return;
  for (OpOperand *input : op.getDpsInputOperands()) {
    AffineMap map = op.getMatchingIndexingMap(input);
    auto overlaps = [&](OpOperand &output) {
      Value from = input->get();
      Value to = output.get();
      // An element that one point alone reads and writes is safe.
      return isa<MemRefType>(to.getType()) && aliases.mayAlias(from, to) &&
             !(isSameView(from, to) && map.isPermutation() &&
               map == op.getMatchingIndexingMap(&output)) &&
             !areDisjoint(from, to);
    };
    if (isa<MemRefType>(input->get().getType()) &&
        op.payloadUsesValueFromOperand(input) &&
        llvm::any_of(op.getDpsInitsMutable(), overlaps))
      copyBeforehand(*input);
  }
}

/// Upstream leaves an overlap undefined, so only a visible one is paid for.
static void copyOverlap(memref::CopyOp op) {
  Value from = op.getSource();
  Value to = op.getTarget();
  auto getRoot = [](Value buffer) {
    buffer = getRootBuffer(buffer);
    while (auto transpose = buffer.getDefiningOp<memref::TransposeOp>())
      buffer = getRootBuffer(transpose.getIn());
    return buffer;
  };
  if (isa<MemRefType>(from.getType()) && getRoot(from) == getRoot(to) &&
      !isSameView(from, to) && !areDisjoint(from, to))
    copyBeforehand(op.getSourceMutable());
}

void raddle::copyOverlappingOperands(ModuleOp module) {
  BufferAliases aliases(module);
  module.walk([&](Operation *op) {
    if (auto copy = dyn_cast<memref::CopyOp>(op))
      copyOverlap(copy);
    else if (auto structured = dyn_cast<linalg::LinalgOp>(op);
             structured && isInParallelRegion(op))
      copyOverlaps(structured, aliases);
  });
}
