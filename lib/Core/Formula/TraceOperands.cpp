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
  void visitOperands(GenericOp op, const Index &loops);
  void visit(OpResult result, const Index &index);
  bool visitReader(OpOperand &use, const Index &index);
  SmallVector<Operation *> getOrdered();
  void findScores(GenericOp root);
  void findStatistics();

  Domain &domain;
  Sizes &sizes;
  IndexSpace &space;
  function_ref<bool(Operation *)> enters;
  Trace trace;
  DenseSet<Operation *> reduced, readElsewhere;
  /// Those with an element for each row and each point of K.
  SetVector<Operation *> whole;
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

/// Says whether the reader keeps each element.
bool Domain::Tracer::visitReader(OpOperand &use, const Index &index) {
  Operation *op = use.getOwner();
  auto generic = dyn_cast<GenericOp>(op);
  if (domain.find(op) || !enters(op) ||
      !(generic ? readsWhole(generic, use) && !isBroadcast(generic, use)
                : isReshape(op)))
    return false;
  OpResult result = op->getResult(0);
  if (!trace.ops.contains(op))
    visit(result,
          generic
              ? applyMap(generic.getIndexingMapMatchingResult(result),
                         findLoops(generic.getMatchingIndexingMap(&use), index),
                         space)
              : reshapeIndex(op, index, /*toResult=*/true, sizes, space));
  return !generic || generic.getNumReductionLoops() == 0;
}

SmallVector<Operation *> Domain::Tracer::getOrdered() {
  auto ordered = llvm::to_vector(llvm::make_first_range(trace.ops));
  llvm::sort(ordered,
             [](Operation *x, Operation *y) { return x->isBeforeInBlock(y); });
  return ordered;
}

/// By the ops alone, since products of dynamic sizes cannot be compared.
void Domain::Tracer::findScores(GenericOp root) {
  LoopNest nest = LoopNest::classify(root);
  auto readsEach = [&](OpOperand &use) {
    auto reader = dyn_cast<GenericOp>(use.getOwner());
    if (reader != root)
      return whole.contains(use.getOwner()) &&
             (!reader ||
              (reader.getNumReductionLoops() == 0 && readsWhole(reader, use) &&
               !isBroadcast(reader, use)));
    AffineMap map = root.getMatchingIndexingMap(&use);
    return llvm::all_of(
        llvm::concat<unsigned>(nest.loops[Batch], nest.loops[Row],
                               nest.loops[K]),
        [&](unsigned loop) { return map.isFunctionOfDim(loop); });
  };
  SmallVector<Operation *> ordered = getOrdered();
  for (Operation *op : llvm::reverse(ordered)) {
    if (llvm::none_of(op->getUses(), readsEach))
      continue;
    whole.insert(op);
    if (auto generic = dyn_cast<GenericOp>(op);
        generic && LoopNest::classify(generic).kind == LoopNest::Contraction)
      trace.scores.insert(trace.scores.begin(), op);
  }
}

void Domain::Tracer::findStatistics() {
  for (Operation *op : getOrdered()) {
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
  findScores(root);
  for (size_t next = 0; next < whole.size(); ++next) {
    SmallVector<Index, 1> indices = trace.ops[whole[next]].results;
    for (auto [result, index] :
         llvm::zip_equal(whole[next]->getResults(), indices))
      for (OpOperand &use : result.getUses())
        if (visitReader(use, index))
          whole.insert(use.getOwner());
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
