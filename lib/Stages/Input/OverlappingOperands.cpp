// A linalg op or a copy reads all before it writes any. On the host a linalg op
// gets that from its form on tensors. In a parallel region it stays on memrefs.

#include "BufferIdentity.h"
#include "Generics.h"

#include "mlir/Dialect/Bufferization/IR/BufferizableOpInterface.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Interfaces/ValueBoundsOpInterface.h"
#include "raddle/Core/Analysis/Buffers.h"
#include "raddle/Core/Builder/BufferTypes.h"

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

  DenseMap<Value, Value> copies;
  op->getRegion(0).walk([&](memref::LoadOp load) {
    Value from = load.getMemRef();
    if (op->getRegion(0).isAncestor(from.getParentRegion()) ||
        llvm::none_of(op.getDpsInits(), [&](Value to) {
          return isa<MemRefType>(to.getType()) && aliases.mayAlias(from, to) &&
                 !areDisjoint(from, to);
        }))
      return;
    Value &copy = copies[from];
    ImplicitLocOpBuilder b(op.getLoc(), op);
    if (!copy)
      copy = copyAs(b, MemRefType::Builder(load.getMemRefType()).setLayout({}),
                    from);
    load.getMemrefMutable().set(copy);
  });
}

/// What `buffer` may be a view of, through choices and loops. A global stands
/// for all who get it.
static SetVector<const void *> findRoots(Value buffer) {
  SetVector<const void *> roots;
  SetVector<Value> seen;
  seen.insert(buffer);
  for (size_t next = 0; next < seen.size(); ++next) {
    Value value = getRootBuffer(seen[next]);
    Operation *op = value.getDefiningOp();
    auto flow = dyn_cast<RegionBranchOpInterface>(
        bufferization::getOwnerOfValue(value));
    SmallVector<Value> sources;
    if (auto transpose = dyn_cast_if_present<memref::TransposeOp>(op)) {
      sources = {transpose.getIn()};
    } else if (isa_and_present<arith::SelectOp>(op)) {
      sources = op->getOperands().drop_front();
    } else if (flow) {
      RegionBranchInverseSuccessorMapping operands;
      flow.getSuccessorInputOperandMapping(operands);
      for (OpOperand *operand : operands.lookup(value))
        sources.push_back(operand->get());
    }
    seen.insert_range(sources);
    if (auto global = dyn_cast_if_present<memref::GetGlobalOp>(op))
      roots.insert(global.getNameAttr().getAsOpaquePointer());
    else if (sources.empty())
      roots.insert(value.getAsOpaquePointer());
  }
  return roots;
}

/// Upstream leaves an overlap undefined, so only a visible one is paid for. Two
/// whole buffers are the same or apart.
static void copyOverlap(memref::CopyOp op) {
  Value from = op.getSource();
  Value to = op.getTarget();
  auto isWhole = [](Value buffer) {
    return cast<MemRefType>(buffer.getType()).getLayout().isIdentity();
  };
  if (!isa<MemRefType>(from.getType()) || !isa<MemRefType>(to.getType()) ||
      isSameView(from, to) || areDisjoint(from, to) ||
      (isWhole(from) && isWhole(to) && !from.getDefiningOp<memref::ViewOp>() &&
       !to.getDefiningOp<memref::ViewOp>()))
    return;
  SetVector<const void *> targets = findRoots(to);
  if (llvm::any_of(findRoots(from),
                   [&](const void *root) { return targets.contains(root); }))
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
