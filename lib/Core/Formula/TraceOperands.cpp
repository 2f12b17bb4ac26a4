// Carries a contraction's position backward, through the ops that make its left
// operand. From there it goes forward to reductions that the operand does not
// need, such as a sum that divides last.

#include "raddle/Core/Formula/DeviceOps.h"
#include "raddle/Core/Formula/Domain.h"

using namespace mlir;
using namespace mlir::raddle;
using linalg::GenericOp;

/// Whether all of the operand is read, and by loops alone.
static bool readsWhole(GenericOp op, OpOperand &operand) {
  llvm::SmallDenseSet<AffineExpr> loops;
  for (auto [index, size] :
       llvm::zip_equal(op.getMatchingIndexingMap(&operand).getResults(),
                       op.getShape(&operand)))
    if (isa<AffineDimExpr>(index) ? !loops.insert(index).second
                                  : index != 0 || size != 1)
      return false;
  return true;
}

static Index findLoops(AffineMap map, ArrayRef<Poly> index) {
  Index loops(map.getNumDims());
  for (auto [expr, position] : llvm::zip_equal(map.getResults(), index))
    if (auto loop = dyn_cast<AffineDimExpr>(expr))
      loops[loop.getPosition()] = position;
  return loops;
}

class Domain::Tracer {
public:
  Tracer(Domain &domain, function_ref<bool(Operation *)> enters)
      : domain(domain), sizes(domain.sizes), space(domain.space),
        enters(enters) {}
  Trace run(GenericOp root);

private:
  bool variesAlong(Axis axis, ArrayRef<Poly> index) const {
    return llvm::any_of(index, [&](const Poly &position) {
      return space.getTags(position) & bitOf(axis);
    });
  }
  bool hasEachPoint(Value value, ArrayRef<Poly> index) const {
    return variesAlong(K, index) &&
           product(sizes.getShape(value)) ==
               sizes.resolve(domain.extents[Batch] * domain.extents[Row] *
                             domain.extents[K]);
  }
  void visitOperands(GenericOp op, const Index &loops);
  void visit(OpResult result, const Index &index);
  void visitReader(OpOperand &use, const Index &index);
  void findStatistics();

  Domain &domain;
  Sizes &sizes;
  IndexSpace &space;
  function_ref<bool(Operation *)> enters;
  Trace trace;
  DenseSet<Operation *> reduced, readElsewhere;
};

void Domain::Tracer::visitOperands(GenericOp op, const Index &loops) {
  for (OpOperand &operand : op->getOpOperands()) {
    auto result = dyn_cast<OpResult>(operand.get());
    Index index = applyMap(op.getMatchingIndexingMap(&operand), loops, space);
    if (result && readsWhole(op, operand) && !variesAlong(Column, index))
      visit(result, index);
    else if (result)
      readElsewhere.insert(result.getOwner());
  }
  for (auto gather : op.getBody()->getOps<tensor::ExtractOp>())
    readElsewhere.insert(gather.getTensor().getDefiningOp());
}

void Domain::Tracer::visit(OpResult result, const Index &index) {
  Operation *op = result.getOwner();
  auto generic = dyn_cast<GenericOp>(op);
  if (!(generic || isReshape(op)) || !enters(op))
    return;
  if (auto *known = trace.ops.find(op); known != trace.ops.end()) {
    for (auto [own, asked, size] :
         llvm::zip_equal(known->second.results[result.getResultNumber()], index,
                         sizes.getShape(result)))
      if (size != 1 && sizes.resolve(own) != sizes.resolve(asked))
        readElsewhere.insert(op);
    return;
  }
  Placement placement{{}, {}, /*spansColumns=*/false};
  if (!generic) {
    placement.results = {index};
    trace.ops[op] = placement;
    if (auto source = dyn_cast<OpResult>(op->getOperand(0)))
      visit(source, reshapeIndex(op, index, /*toResult=*/false, sizes, space));
    return;
  }
  placement.loops =
      findLoops(generic.getIndexingMapMatchingResult(result), index);
  domain.placeResults(generic, placement);
  LoopNest nest = LoopNest::classify(generic);
  if (nest.kind == LoopNest::Contraction && hasEachPoint(result, index))
    trace.scores.push_back(op);
  if (nest.kind == LoopNest::Reduction && !variesAlong(K, index) &&
      domain.bind(K, nest.loops[Column], sizes.getTripCounts(generic),
                  placement.loops))
    reduced.insert(op);
  trace.ops[op] = placement;
  if ((nest.kind == LoopNest::Elementwise && nest.taps.empty()) ||
      reduced.contains(op))
    return visitOperands(generic, placement.loops);
  for (Value value : getUsedValues(op))
    readElsewhere.insert(value.getDefiningOp());
}

void Domain::Tracer::visitReader(OpOperand &use, const Index &index) {
  Operation *op = use.getOwner();
  auto generic = dyn_cast<GenericOp>(op);
  if (trace.ops.contains(op) || domain.find(op))
    return;
  if (isReshape(op))
    return visit(op->getResult(0),
                 reshapeIndex(op, index, /*toResult=*/true, sizes, space));
  if (!generic || !readsWhole(generic, use) || isBroadcast(generic, use))
    return;
  OpResult result = op->getResult(0);
  visit(result, applyMap(generic.getIndexingMapMatchingResult(result),
                         findLoops(generic.getMatchingIndexingMap(&use), index),
                         space));
}

void Domain::Tracer::findStatistics() {
  auto inOrder = [](Operation *x, Operation *y) {
    return x->isBeforeInBlock(y);
  };
  llvm::sort(trace.scores, inOrder);
  auto ordered = llvm::to_vector(llvm::make_first_range(trace.ops));
  llvm::sort(ordered, inOrder);
  for (Operation *op : ordered) {
    if (!reduced.contains(op) &&
        llvm::none_of(op->getOperands(), [&](Value operand) {
          return reduced.contains(operand.getDefiningOp());
        }))
      continue;
    reduced.insert(op);
    trace.isConsistent &= !readElsewhere.contains(op);
    if (!variesAlong(K, trace.ops[op].results.front()))
      trace.statistics.insert(op);
  }
}

Domain::Trace Domain::Tracer::run(GenericOp root) {
  visitOperands(root, domain.find(root)->loops);
  for (size_t next = 0; next < trace.ops.size(); ++next) {
    auto [op, placement] = trace.ops.begin()[next];
    for (auto [result, index] :
         llvm::zip_equal(op->getResults(), placement.results))
      if (hasEachPoint(result, index))
        for (OpOperand &use : result.getUses())
          visitReader(use, index);
  }
  findStatistics();
  return std::move(trace);
}

Domain::Trace Domain::trace(GenericOp root,
                            function_ref<bool(Operation *)> enters) {
  return Tracer(*this, enters).run(root);
}

void Domain::add(const Trace &trace) {
  allOperandsFit &= trace.isConsistent;
  for (Operation *op : trace.statistics)
    add(op, trace.ops.lookup(op));
}
