#include "raddle/Core/Formula/Formula.h"

#include "Evaluator.h"
#include "mlir/Dialect/Bufferization/IR/Bufferization.h"
#include "raddle/Core/Dialect/Raddle.h"
#include "raddle/Core/Formula/Accesses.h"
#include "raddle/Core/Formula/DeviceOps.h"

#include <set>

using namespace mlir;
using namespace mlir::raddle;
using bufferization::MaterializeInDestinationOp;

Type raddle::getNodeType(Type type) {
  return type.isIndex() ? IntegerType::get(type.getContext(), 64) : type;
}

const Node *raddle::stripWidening(const Node *operand) {
  if (operand->applies<arith::ExtSIOp, arith::ExtUIOp>())
    return operand->operands[0];
  while (operand->applies<arith::ExtFOp>())
    operand = operand->operands[0];
  return operand;
}

bool Node::testsEquality() const {
  if (!applies<arith::CmpFOp, arith::CmpIOp>())
    return false;
  Attribute predicate = cast<DictionaryAttr>(attribute).get("predicate");
  MLIRContext *context = predicate.getContext();
  if (applies<arith::CmpFOp>())
    return predicate ==
           arith::CmpFPredicateAttr::get(context, arith::CmpFPredicate::OEQ);
  return predicate ==
         arith::CmpIPredicateAttr::get(context, arith::CmpIPredicate::eq);
}

bool raddle::isFusedKernel(func::FuncOp function) {
  return isKernel(function) &&
         !function.getOps<MaterializeInDestinationOp>().empty();
}

/// What an output has elements of. An update of an argument's elements stands
/// for them.
static Value getStored(MaterializeInDestinationOp output) {
  tensor::InsertSliceOp update = findUpdate(output.getSource());
  return update && update.getSource().getDefiningOp() ? update.getSource()
                                                      : output.getSource();
}

static LoopNest::Kind getKind(Operation *op) {
  auto generic = dyn_cast<linalg::GenericOp>(op);
  return generic ? LoopNest::classify(generic).kind : LoopNest::Elementwise;
}

/// The ops that some contraction needs.
static DenseSet<Operation *> findOperandOps(func::FuncOp kernel) {
  DenseSet<Operation *> needed;
  for (Operation &op : llvm::reverse(kernel.front()))
    if (needed.contains(&op) || getKind(&op) == LoopNest::Contraction)
      for (Value operand : op.getOperands())
        if (Operation *producer = operand.getDefiningOp())
          needed.insert(producer);
  return needed;
}

Operation *raddle::getKernelRoot(func::FuncOp kernel) {
  Operation *root = nullptr;
  DenseSet<Operation *> inOperands = findOperandOps(kernel);
  for (Operation &op : kernel.front()) {
    LoopNest::Kind kind = getKind(&op);
    if (kind == LoopNest::Contraction && !inOperands.contains(&op))
      return &op;
    if (!root && kind != LoopNest::Elementwise)
      root = &op;
  }
  if (root)
    return root;
  int64_t most = -1;
  for (auto output : kernel.getOps<MaterializeInDestinationOp>()) {
    auto type = cast<ShapedType>(getStored(output).getType());
    // Only static maps are merged. In any other kernel the first is the root.
    if (!type.hasStaticShape())
      return getStored(*kernel.getOps<MaterializeInDestinationOp>().begin())
          .getDefiningOp();
    if (type.getNumElements() > most)
      root = getStored(output).getDefiningOp();
    most = std::max(most, type.getNumElements());
  }
  return root;
}

Formula::Formula(func::FuncOp kernel) {
  for (BlockArgument argument : kernel.getArguments())
    if (isa<RankedTensorType>(argument.getType()))
      sizes.getOwnShape(argument);
  for (Operation &op : kernel.front())
    sizes.learn(&op);
  for (BlockArgument argument : kernel.getArguments())
    if (auto divisors = kernel.getArgAttrOfType<DenseI64ArrayAttr>(
            argument.getArgNumber(), kMultipleOfAttr))
      sizes.learnDivisors(argument, divisors);

  placeMembers(kernel, {0, 0, 0});
  auto stated = kernel->getAttrOfType<IntegerAttr>(kExcessAttr);
  if (int64_t excess =
          std::max(domain->getExcess(), stated ? stated.getInt() : 0))
    placeMembers(kernel, {0, 0, excess});
  buildStores(kernel);
  if (domain->getKind() == LoopNest::Contraction)
    matchProducts(kernel);
  if (domain->getKind() != LoopNest::Elementwise ||
      llvm::any_of(stores,
                   [](const Store &store) { return !store.mask.isAlways(); }))
    return;
  Domain::Shape shape{0, findTransposedDim(), 0};
  if (shape.endRowDim == 0) {
    if (ScheduleAttr schedule = getSchedule(kernel);
        schedule && schedule.getTile().front() == 1)
      return;
    std::tie(shape.firstRowDim, repeatedLoads) = findStencilDim();
    if (repeatedLoads == 0)
      return;
    shape.endRowDim = shape.firstRowDim + 1;
  }
  // A second result that is no member needs the root as one long row.
  if (llvm::any_of(kernel.getOps<MaterializeInDestinationOp>(),
                   [&](MaterializeInDestinationOp output) {
                     return !domain->find(getStored(output));
                   })) {
    repeatedLoads = 0;
    return;
  }
  placeMembers(kernel, shape);
  buildStores(kernel);
}

void Formula::placeMembers(func::FuncOp kernel, Domain::Shape shape) {
  Operation *root = getKernelRoot(kernel);
  DenseSet<Operation *> inOperands = findOperandOps(kernel);
  shape.isAttention = llvm::any_of(inOperands, [](Operation *op) {
    return getKind(op) == LoopNest::Contraction;
  });
  domain.emplace(root, sizes, space, shape);
  if (shape.isAttention)
    domain->add(
        domain->trace(cast<linalg::GenericOp>(root), [&](Operation *op) {
          return op->isBeforeInBlock(root);
        }));
  for (Operation *op = root->getNextNode(); op; op = op->getNextNode()) {
    if (!isDeviceOp(op) || findUpdate(op->getResult(0)) ||
        (shape.isAttention && inOperands.contains(op)))
      continue;
    if (llvm::none_of(getUsedValues(op),
                      [&](Value used) { return domain->find(used); }) &&
        !llvm::is_contained({LoopNest::Reduction, LoopNest::Contraction},
                            getKind(op)))
      continue;
    if (std::optional<Domain::Placement> placement =
            domain->place(op, /*verify=*/false))
      domain->add(op, *placement);
  }
}

/// A producer that a reduction also stores has an element for each point. Any
/// order would do, and that in which the root reads computes each once.
Index Formula::placeBeside(Value stored, linalg::GenericOp root) {
  Index shape = sizes.getShape(stored);
  Poly position = domain->getPosition(Row) * domain->getRootColumns() +
                  domain->getPosition(Column);
  for (OpOperand *input : root.getDpsInputOperands()) {
    AffineMap map = root.getMatchingIndexingMap(input);
    if (!input->get().getDefiningOp() || !map.isPermutation())
      continue;
    Index index = applyMap(map, domain->find(root)->loops, space);
    if (sizes.getShape(input->get()) == shape)
      return index;
    position = linearize(index, sizes.getShape(input->get()));
  }
  return space.delinearize(position, shape);
}

void Formula::buildStores(func::FuncOp kernel) {
  stores.clear();
  dataLeaves.clear();
  dataLimits.clear();
  Evaluator evaluator(*this);
  // A result may need a statistic, which must first be met as part of an
  // operand.
  if (domain->getKind() == LoopNest::Contraction) {
    Value root = getKernelRoot(kernel)->getResult(0);
    evaluator.evaluate(root, *domain->find(root), {});
  }
  for (auto output : kernel.getOps<MaterializeInDestinationOp>()) {
    Value value = getStored(output);
    Domain::Placement placement;
    Mask mask;
    Index index;
    if (const Index *own = domain->find(value)) {
      placement = *domain->find(value.getDefiningOp());
      index = *own;
    } else if (domain->getKind() == LoopNest::Reduction) {
      index =
          placeBeside(value, cast<linalg::GenericOp>(getKernelRoot(kernel)));
    } else {
      // A merged map: the root's points, from the first, take its elements.
      placement.columns = product(sizes.getShape(value));
      index =
          space.delinearize(domain->getPosition(Column), sizes.getShape(value));
    }
    unsigned axes = bitOf(Batch) | bitOf(Row);
    if (placement.spansColumns) {
      axes |= bitOf(Column);
      mask.bounds = domain->getBounds(placement);
    }

    Poly position;
    if (tensor::InsertSliceOp update = findUpdate(output.getSource())) {
      value = update.getSource();
      position =
          linearize(sliceIndex(update, update.getDroppedDims(), index, sizes),
                    sizes.getShape(output.getDest()));
    } else {
      position = linearize(index, sizes.getShape(value));
    }
    stores.push_back({cast<BlockArgument>(output.getDest()), position,
                      evaluator.evaluate(value, index, {mask}),
                      getProperAxes(axes), mask,
                      placement.columns.value_or(domain->getRootColumns()),
                      placement.spansColumns});
  }
}

std::pair<unsigned, unsigned> Formula::findStencilDim() {
  // Threads that take shorter runs than this would not fill their sectors.
  constexpr int64_t kLeastRun = 8;
  std::optional<AtomId> column = domain->getPosition(Column).asAtom();
  SmallVector<const Node *> loads = collect(Node::Load);
  // The last tile's rows overlap those before, which may be written by then.
  if (!column || llvm::any_of(loads, [&](const Node *load) {
        return llvm::is_contained(
            llvm::map_range(
                stores, [](const Store &store) { return Value(store.dest); }),
            load->value);
      }))
    return {};
  llvm::erase_if(loads, [](const Node *load) {
    return load->isBroadcast && !load->mayOverlap;
  });

  ArrayRef<Poly> shape = domain->getRootShape();
  std::pair<unsigned, unsigned> best;
  for (unsigned dim = 0; dim + 1 < shape.size(); ++dim) {
    Poly run = product(shape.drop_front(dim + 1));
    if (shape[dim].asConstant().value_or(2) < 2 ||
        run.asConstant().value_or(kLeastRun) < kLeastRun)
      continue;
    std::set<std::pair<const void *, int64_t>> before;
    for (const Node *load : loads)
      before.emplace(load->value.getAsOpaquePointer(),
                     probe(*this, load->position, Column, 0));
    int64_t step = probe(*this, run, Column, 0);
    unsigned repeated = llvm::count_if(loads, [&](const Node *load) {
      int64_t next = probe(*this, load->position, Column, step);
      return next != probe(*this, load->position, Column, 0) &&
             before.contains({load->value.getAsOpaquePointer(), next});
    });
    if (repeated > best.second)
      best = {dim, repeated};
  }
  return best;
}

/// An elementwise kernel is one long row, unless a load runs along another of
/// the result's dimensions than the last. Then rows end at that dimension.
unsigned Formula::findTransposedDim() {
  ArrayRef<Poly> shape = domain->getRootShape();
  for (const Node *load : collect(Node::Load)) {
    if (load->isBroadcast || load->isTap ||
        isContiguous(*this, load->position, Column))
      continue;
    for (unsigned rowDims = 1; rowDims < shape.size(); ++rowDims) {
      Poly step = product(shape.drop_front(rowDims));
      if (shape[rowDims - 1] != 1 && step != 1 &&
          isContiguous(*this, load->position, Column, step))
        return rowDims;
    }
  }
  return 0;
}

bool Formula::isColumn(const Node *node) const {
  if (node->applies<arith::TruncIOp>() &&
      llvm::isIntN(node->type.getIntOrFloatBitWidth(),
                   space.getRange(domain->getPosition(Column)).high))
    node = node->operands[0];
  return node->kind == Node::Position && node->position.asAtom() &&
         node->position == domain->getPosition(Column);
}

unsigned Formula::getProperAxes(unsigned axes) const {
  for (Axis axis : domain->getAxes())
    if (domain->getPosition(axis) == 0)
      axes &= ~bitOf(axis);
  return axes;
}

bool Formula::readsWhereItWrites(Value tensor, const Store &store) const {
  return llvm::all_of(nodes, [&](const Node &node) {
    if (node.kind != Node::Load || node.value != tensor)
      return true;
    // Past its end, a short result's position may come again.
    Bounds both = node.mask.bounds;
    for (const auto &[terms, constant] : store.mask.bounds.getLimits())
      both.requireNonNegative(terms + constant, space);
    return node.position == store.position && both == node.mask.bounds;
  });
}

const Node *Formula::add(Node node) {
  node.isReduced = node.kind == Node::Reduce ||
                   llvm::any_of(getInputs(&node), [](const Node *input) {
                     return input->isReduced;
                   });
  if (node.kind == Node::Contract)
    return &nodes.emplace_back(std::move(node));
  node.axes |= space.getTags(node.position);
  for (const auto &[terms, constant] : node.mask.bounds.getLimits())
    node.axes |= space.getTags(terms);
  for (const Node *input :
       llvm::concat<const Node *>(node.operands, node.mask.conditions))
    node.axes |= input->axes;
  if (node.kind == Node::Reduce)
    node.axes =
        getProperAxes(bitOf(Batch) | bitOf(Row) |
                      (domain->getGroupLength() != 0 ? bitOf(Column) : 0));
  return &nodes.emplace_back(std::move(node));
}

const Node *Formula::addConstant(TypedAttr value, Location loc) {
  if (value.getType().isIndex())
    value = IntegerAttr::get(getNodeType(value.getType()),
                             cast<IntegerAttr>(value).getInt());
  return add({.kind = Node::Constant,
              .type = value.getType(),
              .loc = loc,
              .attribute = value});
}

SmallVector<const Node *> Formula::getInputs(const Node *node) const {
  SmallVector<const Node *> inputs(ArrayRef(node->operands));
  inputs.append(node->mask.conditions);
  for (auto [leaf, data] : dataLeaves) {
    auto inLimit = [&](const auto &limit) {
      return space.dependsOn(limit.first, leaf);
    };
    if (space.dependsOn(node->position, leaf) ||
        llvm::any_of(node->mask.bounds.getLimits(), inLimit))
      inputs.push_back(data);
  }
  return inputs;
}

void Formula::walk(const Node *root, DenseSet<const Node *> &seen,
                   function_ref<void(const Node *)> visit) const {
  if (!seen.insert(root).second)
    return;
  for (const Node *input : getInputs(root))
    walk(input, seen, visit);
  visit(root);
}

SmallVector<const Node *> Formula::getNodes() const {
  SmallVector<const Node *> all;
  DenseSet<const Node *> seen;
  for (const Store &store : stores)
    walk(store.value, seen, [&](const Node *node) { all.push_back(node); });
  return all;
}

SmallVector<const Node *> Formula::collect(Node::Kind kind,
                                           const Node *root) const {
  SmallVector<const Node *> found;
  DenseSet<const Node *> seen;
  if (root)
    walk(root, seen, [&](const Node *node) { found.push_back(node); });
  else
    found = getNodes();
  llvm::erase_if(found, [&](const Node *node) { return node->kind != kind; });
  return found;
}
