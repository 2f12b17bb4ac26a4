// Carries a contraction's position backward, through the ops that make its left
// operand.

#include "raddle/Core/Formula/DeviceOps.h"
#include "raddle/Core/Formula/Domain.h"

using namespace mlir;
using namespace mlir::raddle;
using linalg::GenericOp;

/// Whether each operand is read whole, and by loops alone.
static bool readsWhole(GenericOp op) {
  return llvm::all_of(op->getOpOperands(), [&](OpOperand &operand) {
    AffineMap map = op.getMatchingIndexingMap(&operand);
    return map.isProjectedPermutation(/*allowZeroInResults=*/true) &&
           llvm::all_of(
               llvm::zip_equal(map.getResults(), op.getShape(&operand)),
               [](auto dim) {
                 auto [index, size] = dim;
                 return size == 1 || isa<AffineDimExpr>(index);
               });
  });
}

Domain::Trace Domain::trace(GenericOp root,
                            function_ref<bool(Operation *)> enters) {
  auto variesAlong = [&](Axis axis, ArrayRef<Poly> index) {
    return llvm::any_of(index, [&](const Poly &position) {
      return space.getTags(position) & bitOf(axis);
    });
  };
  Trace trace;
  DenseSet<Operation *> reduces, readElsewhere;
  std::deque<std::pair<Value, Index>> pending;
  auto visitOperands = [&](GenericOp op, const Index &loops) {
    for (OpOperand &operand : op->getOpOperands())
      if (Index index =
              applyMap(op.getMatchingIndexingMap(&operand), loops, space);
          !variesAlong(Column, index))
        pending.emplace_back(operand.get(), index);
  };
  if (readsWhole(root))
    visitOperands(root, find(root)->loops);

  for (; !pending.empty(); pending.pop_front()) {
    auto [value, index] = pending.front();
    auto result = dyn_cast<OpResult>(value);
    Operation *op = result ? result.getOwner() : nullptr;
    auto generic = dyn_cast_if_present<GenericOp>(op);
    if (!op || !(generic ? readsWhole(generic) : isReshape(op)) || !enters(op))
      continue;
    if (auto *known = trace.ops.find(op); known != trace.ops.end()) {
      for (auto [own, asked, size] :
           llvm::zip_equal(known->second.results[result.getResultNumber()],
                           index, sizes.getShape(value)))
        if (size != 1 && sizes.resolve(own) != sizes.resolve(asked))
          readElsewhere.insert(op);
      continue;
    }
    Placement &placement = trace.ops[op];
    placement.spansColumns = false;
    if (!generic) {
      placement.results = {index};
      pending.emplace_back(
          op->getOperand(0),
          reshapeIndex(op, index, /*toResult=*/false, sizes, space));
      continue;
    }
    placement.loops.resize(generic.getNumLoops());
    for (auto [expr, position] : llvm::zip_equal(
             generic.getIndexingMapMatchingResult(result).getResults(), index))
      if (auto loop = dyn_cast<AffineDimExpr>(expr))
        placement.loops[loop.getPosition()] = position;
    placeResults(generic, placement);

    LoopNest nest = LoopNest::classify(generic);
    if (nest.kind == LoopNest::Contraction && variesAlong(K, index) &&
        product(sizes.getShape(value)) ==
            sizes.resolve(extents[Batch] * extents[Row] * extents[K]))
      trace.scores.push_back(op);
    if (nest.kind == LoopNest::Reduction && !variesAlong(K, index) &&
        bind(K, nest.loops[Column], sizes.getTripCounts(generic),
             placement.loops))
      reduces.insert(op);
    if (nest.kind == LoopNest::Elementwise || reduces.contains(op))
      visitOperands(generic, placement.loops);
  }

  auto inOrder = [](Operation *x, Operation *y) {
    return x->isBeforeInBlock(y);
  };
  llvm::sort(trace.scores, inOrder);
  auto ordered = llvm::to_vector(llvm::make_first_range(trace.ops));
  llvm::sort(ordered, inOrder);
  for (Operation *op : ordered) {
    if (!reduces.contains(op) &&
        llvm::none_of(op->getOperands(), [&](Value operand) {
          return reduces.contains(operand.getDefiningOp());
        }))
      continue;
    reduces.insert(op);
    trace.isConsistent &= !readElsewhere.contains(op);
    if (!variesAlong(K, trace.ops[op].results.front()))
      trace.statistics.insert(op);
  }
  return trace;
}

void Domain::add(const Trace &trace) {
  allOperandsFit &= trace.isConsistent;
  for (Operation *op : trace.statistics)
    add(op, trace.ops.lookup(op));
}
