// The scalar bodies of linalg.generic and tensor.pad become nodes.

#include "Evaluator.h"

#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "raddle/Core/Builder/Checks.h"
#include "llvm/Support/SaveAndRestore.h"

using namespace mlir;
using namespace mlir::raddle;
using vector::CombiningKind;

const Node *Evaluator::constant(TypedAttr value, Location loc) {
  const Node *&node = constants[value];
  if (!node)
    node = formula.addConstant(value, loc);
  return node;
}

const Node *Evaluator::apply(OperationName name, DictionaryAttr attributes,
                             Type type, ArrayRef<const Node *> operands,
                             Location loc) {
  SmallVector<const void *> key = {name.getAsOpaquePointer(),
                                   attributes.getAsOpaquePointer(),
                                   type.getAsOpaquePointer()};
  llvm::append_range(key, operands);
  const Node *&node = applications[key];
  if (!node)
    node = formula.add({.kind = Node::Apply,
                        .type = type,
                        .loc = loc,
                        .operands = llvm::to_vector<3>(operands),
                        .attribute = attributes,
                        .name = name});
  return node;
}

const Node *Evaluator::getPosition(const Poly &position, Type type,
                                   Location loc) {
  const Node *&node = positions[position];
  if (!node)
    node = formula.add({.kind = Node::Position,
                        .type = type,
                        .loc = loc,
                        .position = position});
  return node;
}

const Node *Evaluator::convert(const Node *node, Type type, bool isSigned) {
  if (node->type == type)
    return node;
  bool widens =
      node->type.getIntOrFloatBitWidth() < type.getIntOrFloatBitWidth();
  if (isa<FloatType>(type))
    return widens ? apply<arith::ExtFOp>(type, node)
                  : apply<arith::TruncFOp>(type, node);
  if (!widens)
    return apply<arith::TruncIOp>(type, node);
  return isSigned ? apply<arith::ExtSIOp>(type, node)
                  : apply<arith::ExtUIOp>(type, node);
}

Poly Evaluator::toPosition(const Node *node) {
  if (node->kind == Node::Position)
    return node->position;
  if (node->kind == Node::Constant)
    return cast<IntegerAttr>(node->attribute).getInt();
  if (node->kind == Node::Scalar && node->value.getType().isIndex())
    return sizes.getScalar(node->value, {});
  if (auto found = leaves.find(node); found != leaves.end())
    return found->second;

  // Sums and products are exact in a narrower type too, if the result fits.
  Poly position;
  if (node->applies<arith::AddIOp, arith::SubIOp>()) {
    int64_t sign = node->applies<arith::AddIOp>() ? 1 : -1;
    position = toPosition(node->operands[0]);
    position = position + sign * toPosition(node->operands[1]);
  } else if (node->applies<arith::MulIOp>() &&
             llvm::any_of(node->operands,
                          [](auto *x) { return x->kind != Node::Apply; })) {
    position = toPosition(node->operands[0]);
    position = position * toPosition(node->operands[1]);
  } else {
    position = space.addLeaf({}, node->axes);
    formula.dataLeaves[*position.asAtom()] = node;
  }
  return leaves[node] = position;
}

/// A position's quotient or remainder by a constant, as those that say where in
/// which word a packed weight lies.
static std::optional<Poly> divide(Operation *op, const Node *lhs,
                                  const Node *rhs, IndexSpace &space) {
  if (lhs->kind != Node::Position || rhs->kind != Node::Constant ||
      space.getRange(lhs->position).low < 0)
    return std::nullopt;
  constexpr int64_t kMaxBits = 8;
  int64_t by = cast<IntegerAttr>(rhs->attribute).getInt();
  if (by < 1 || by > 1 << kMaxBits)
    return std::nullopt;
  if (isa<arith::DivUIOp, arith::DivSIOp, arith::FloorDivSIOp>(op))
    return space.floorDiv(lhs->position, by);
  if (isa<arith::ShRUIOp, arith::ShRSIOp>(op) && by <= kMaxBits)
    return space.floorDiv(lhs->position, int64_t{1} << by);
  if (isa<arith::RemUIOp, arith::RemSIOp>(op))
    return space.mod(lhs->position, by);
  if (isa<arith::AndIOp>(op) && llvm::isMask_64(by))
    return space.mod(lhs->position, by + 1);
  return std::nullopt;
}

const Node *Evaluator::scalarOp(Operation *op, Iteration &iteration) {
  Type type = getNodeType(op->getResult(0).getType());
  Location loc = op->getLoc();
  if (auto index = dyn_cast<linalg::IndexOp>(op))
    return getPosition(iteration.loops[index.getDim()], type, loc);
  if (auto extract = dyn_cast<tensor::ExtractOp>(op))
    return gather(extract, iteration);

  SmallVector<const Node *> operands;
  for (Value operand : op->getOperands())
    operands.push_back(scalar(operand, iteration));
  if (isa<arith::IndexCastOp, arith::IndexCastUIOp>(op))
    return convert(operands[0], type, isa<arith::IndexCastOp>(op));
  if (isInOperand && operands.size() == 2)
    if (std::optional<Poly> part = divide(op, operands[0], operands[1], space))
      return getPosition(*part, type, loc);
  NamedAttrList attributes(op->getAttrDictionary());
  attributes.erase(kCheckedAttr);
  if (isIntegerDivision(op))
    operands[1] = getSafeDivisor(op, operands, iteration.demand.mask);
  return apply(op->getName(), attributes.getDictionary(op->getContext()), type,
               operands, loc);
}

static bool mixesLoops(AffineMap map) {
  return llvm::any_of(map.getResults(), [&](AffineExpr index) {
    return llvm::count_if(llvm::seq(map.getNumDims()), [&](unsigned loop) {
             return index.isFunctionOfDim(loop);
           }) > 1;
  });
}

const Node *Evaluator::scalar(Value value, Iteration &iteration) {
  if (const Node *known = iteration.values.lookup(value))
    return known;
  const Node *node;
  Type type = getNodeType(value.getType());
  auto generic = dyn_cast<linalg::GenericOp>(iteration.body->getParentOp());
  if (auto literal = value.getDefiningOp<arith::ConstantOp>()) {
    node = constant(literal.getValue(), value.getLoc());
  } else if (value.getParentBlock() != iteration.body) {
    const Node *&known = scalars[value];
    if (!known)
      known = formula.add({.kind = Node::Scalar,
                           .type = type,
                           .loc = value.getLoc(),
                           .value = value});
    node = known;
  } else if (Operation *op = value.getDefiningOp()) {
    node = scalarOp(op, iteration);
  } else if (unsigned number = cast<BlockArgument>(value).getArgNumber();
             !generic) {
    node = getPosition(iteration.loops[number], type, value.getLoc());
  } else if (OpOperand &operand = generic->getOpOperand(number);
             generic.isScalar(&operand)) {
    node = scalar(operand.get(), iteration);
  } else {
    Demand demand = iteration.demand;
    demand.isBroadcast |= isBroadcast(generic, operand);
    AffineMap map = generic.getMatchingIndexingMap(&operand);
    demand.mayOverlap |= mixesLoops(map);
    node =
        evaluate(operand.get(), applyMap(map, iteration.loops, space), demand);
  }
  return iteration.values[value] = node;
}

void Evaluator::runAssertions(Iteration &iteration) {
  for (auto assertion : iteration.body->getOps<cf::AssertOp>()) {
    const Node *holds = scalar(assertion.getArg(), iteration);
    Mask &mask = iteration.demand.mask;
    const Node *passes = excuseDeadLanes(holds, mask);
    iteration.assertions.emplace_back(passes, assertion);
    mask.conditions.push_back(passes);
    iteration.demand.needsFill = true;
  }
}

const Node *Evaluator::checked(const Node *value, const Iteration &iteration) {
  for (auto [holds, assertion] : iteration.assertions)
    value =
        formula.add({.kind = Node::Checked,
                     .type = value->type,
                     .loc = assertion->getLoc(),
                     .operands = {value, holds},
                     .attribute = cast<cf::AssertOp>(assertion).getMsgAttr()});
  return value;
}

/// Sums and products of narrow floats are kept in f32.
static Type getAccumulatorType(Type type, CombiningKind kind) {
  if (isa<FloatType>(type) && type.getIntOrFloatBitWidth() < 32 &&
      (kind == CombiningKind::ADD || kind == CombiningKind::MUL))
    return Float32Type::get(type.getContext());
  return type;
}

const Node *Evaluator::getTerm(const Combiner &combiner, Type type,
                               Iteration &iteration) {
  const Node *element =
      convert(checked(scalar(combiner.element, iteration), iteration), type);
  if (!combiner.negated)
    return element;
  if (isa<FloatType>(type))
    return apply<arith::NegFOp>(type, element);
  return apply<arith::SubIOp>(
      type, {constant(IntegerAttr::get(type, 0), element->loc), element});
}

const Node *Evaluator::combine(const Combiner &combiner, const Node *lhs,
                               const Node *rhs) {
  if (combiner.negated)
    return add(lhs, rhs);
  return apply(combiner.op->getName(),
               combiner.op->getDiscardableAttrDictionary(), lhs->type,
               {lhs, rhs}, combiner.op->getLoc());
}

const Node *Evaluator::pickTerm(const Combiner &combiner, const Node *term,
                                const Iteration &iteration) {
  const Domain &domain = *formula.domain;
  TypedAttr identity = getIdentity(combiner.kind, term->type);
  if (!term->applies<arith::SelectOp>() || !term->operands[2]->is(identity) ||
      !term->operands[0]->testsEquality() ||
      !formula.collect(Node::Checked, term->operands[1]).empty())
    return nullptr;
  ArrayRef<const Node *> sides = term->operands[0]->operands;
  bool isFirst = formula.isColumn(sides[0]);
  const Node *column = sides[isFirst];
  if (!formula.isColumn(sides[!isFirst]) || !column->isReduced ||
      (column->axes & bitOf(Column)))
    return nullptr;

  Location loc = term->loc;
  Type i64 = IntegerType::get(loc.getContext(), 64);
  column = convert(column, i64);
  const Node *isThere = compare(arith::CmpIPredicate::ult, column,
                                getPosition(domain.getRootColumns(), i64, loc));
  Poly place = toPosition(apply<arith::SelectOp>(
      i64, {isThere, column, constant(IntegerAttr::get(i64, 0), loc)}));
  formula.dataLimits.try_emplace(*place.asAtom(), 0, domain.getRootColumns());

  Iteration there{iteration.body, iteration.loops, {}};
  there.demand.mask.conditions = {isThere};
  there.demand.needsFill = there.demand.mayOverlap = true;
  for (Poly &position : there.loops)
    position = space.substitute(
        position, {{*domain.getPosition(Column).asAtom(), place}});
  return apply<arith::SelectOp>(
      term->type,
      {isThere, getTerm(combiner, term->type, there), constant(identity, loc)});
}

const Node *Evaluator::reduce(const Combiner &combiner, const Node *init,
                              Iteration &iteration) {
  Type type = getAccumulatorType(init->type, combiner.kind);
  const Domain &domain = *formula.domain;
  const Node *term = getTerm(combiner, type, iteration);
  bool isOwn = domain.getKind() == LoopNest::Reduction;
  const Node *folded = isOwn ? pickTerm(combiner, term, iteration) : nullptr;
  if (!folded)
    folded = formula.add({.kind = Node::Reduce,
                          .type = type,
                          .loc = combiner.op->getLoc(),
                          .operands = {term},
                          .mask = {isOwn ? domain.getBounds({}) : Bounds(), {}},
                          .combiner = combiner.kind});
  return convert(combine(combiner, convert(init, type), folded), init->type);
}

SmallVector<const Node *> Evaluator::foldTaps(linalg::GenericOp op,
                                              const LoopNest &nest,
                                              const Index &loops,
                                              const Demand &demand) {
  SmallVector<const Node *> totals;
  for (auto [init, combiner] :
       llvm::zip_equal(op.getDpsInitsMutable(), nest.combiners)) {
    const Node *start = evaluate(
        init.get(), applyMap(op.getMatchingIndexingMap(&init), loops, space),
        demand);
    totals.push_back(
        convert(start, getAccumulatorType(start->type, combiner.kind)));
  }
  SmallVector<int64_t> counts = getStaticTripCounts(op);
  Index window = llvm::map_to_vector<4>(
      nest.taps, [&](unsigned loop) { return Poly(counts[loop]); });
  for (int64_t tap : llvm::seq(product(window).getConstant())) {
    Iteration iteration{op.getBody(), loops, demand};
    iteration.demand.isTap = true;
    for (auto [loop, position] :
         llvm::zip_equal(nest.taps, space.delinearize(tap, window)))
      iteration.loops[loop] = position;
    runAssertions(iteration);
    for (auto [total, combiner] : llvm::zip_equal(totals, nest.combiners))
      total =
          combine(combiner, total, getTerm(combiner, total->type, iteration));
  }
  for (auto [total, result] : llvm::zip_equal(totals, op->getResults()))
    total = convert(total, getNodeType(getElementTypeOrSelf(result)));
  return totals;
}

const Node *Evaluator::add(const Node *lhs, const Node *rhs) {
  if (isa<FloatType>(lhs->type))
    return apply<arith::AddFOp>(lhs->type, {lhs, rhs});
  return apply<arith::AddIOp>(lhs->type, {lhs, rhs});
}

const Node *Evaluator::contract(const LoopNest &nest, Axis summed,
                                const Node *init, Iteration &iteration) {
  Type type = getAccumulatorType(init->type, CombiningKind::ADD);
  Location loc = iteration.body->getParentOp()->getLoc();
  SmallVector<const Node *, 3> operands;
  for (Value operand : nest.operands) {
    llvm::SaveAndRestore within(isInOperand, true);
    operands.push_back(scalar(operand, iteration));
  }
  // Integers wrap, so the low bits of a wider sum are the narrow sum.
  if (type.isInteger() && type.getIntOrFloatBitWidth() < 32)
    type = IntegerType::get(type.getContext(), 32);

  bool startsAtInit =
      init->kind == Node::Constant || init->kind == Node::Scalar;
  const Node *wide = convert(init, type);
  operands.push_back(
      startsAtInit ? wide
                   : constant(getIdentity(CombiningKind::ADD, type), loc));
  unsigned axes = bitOf(Batch) | bitOf(Row) | bitOf(Column);
  if (summed != K)
    axes = (operands[0]->axes | operands[1]->axes | bitOf(Batch) | bitOf(Row) |
            bitOf(K)) &
           ~bitOf(summed);
  const Node *sum = formula.add({.kind = Node::Contract,
                                 .type = type,
                                 .loc = loc,
                                 .operands = operands,
                                 .summed = summed,
                                 .axes = formula.getProperAxes(axes)});
  return convert(startsAtInit ? sum : add(wide, sum), init->type);
}

SmallVector<const Node *> Evaluator::evaluateGeneric(linalg::GenericOp op,
                                                     const Index &loops,
                                                     const Demand &demand) {
  std::tuple<const void *, Index, Mask> key{op.getOperation(), loops,
                                            demand.mask};
  if (auto found = answers.find(key); found != answers.end())
    return found->second;

  LoopNest nest = LoopNest::classify(op);
  if (!nest.taps.empty())
    return answers[key] = foldTaps(op, nest, loops, demand);
  Iteration iteration{op.getBody(), loops, demand};
  const Domain::Placement *placement = formula.domain->find(op);
  if (placement && nest.kind == LoopNest::Reduction)
    iteration.demand.mask.bounds = formula.domain->getBounds(*placement);
  Axis summed = K;
  if (!placement && nest.kind != LoopNest::Elementwise)
    summed =
        formula.domain->placeProducer(op, nest, iteration.loops, isInOperand);
  runAssertions(iteration);
  SmallVector<const Node *> results;
  for (auto [number, init] : llvm::enumerate(op.getOutputs())) {
    if (nest.kind == LoopNest::Elementwise) {
      Value yielded = op.getBody()->getTerminator()->getOperand(number);
      results.push_back(checked(scalar(yielded, iteration), iteration));
      continue;
    }
    AffineMap map = op.getIndexingMapMatchingResult(op->getResult(number));
    const Node *start = evaluate(init,
                                 placement ? placement->results[number]
                                           : applyMap(map, loops, space),
                                 {});
    results.push_back(nest.kind == LoopNest::Reduction
                          ? reduce(nest.combiners[number], start, iteration)
                          : contract(nest, summed, start, iteration));
  }
  return answers[key] = results;
}
