#include "raddle/Core/Formula/Formula.h"

#include "Evaluator.h"
#include "mlir/Dialect/Bufferization/IR/Bufferization.h"
#include "raddle/Core/Dialect/Raddle.h"
#include "raddle/Core/Formula/Accesses.h"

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

bool raddle::isFusedKernel(func::FuncOp function) {
  return isKernel(function) &&
         !function.getOps<MaterializeInDestinationOp>().empty();
}

/// The insertion into the output's own destination, if that is its source.
static tensor::InsertSliceOp getUpdate(MaterializeInDestinationOp output) {
  auto insert = output.getSource().getDefiningOp<tensor::InsertSliceOp>();
  if (insert && insert.getDest() == output.getDest() &&
      insert.getSource().getDefiningOp<linalg::GenericOp>())
    return insert;
  return {};
}

static Value getStored(MaterializeInDestinationOp output) {
  tensor::InsertSliceOp update = getUpdate(output);
  return update ? update.getSource() : output.getSource();
}

Operation *raddle::getKernelRoot(func::FuncOp kernel) {
  Operation *root = nullptr;
  for (auto generic : kernel.getOps<linalg::GenericOp>()) {
    LoopNest::Kind kind = LoopNest::classify(generic).kind;
    if (kind == LoopNest::Contraction ||
        (!root && kind != LoopNest::Elementwise))
      root = generic;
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

  build(kernel, 0);
  bool isMerged = llvm::any_of(kernel.getOps<MaterializeInDestinationOp>(),
                               [&](MaterializeInDestinationOp output) {
                                 return !domain->find(getStored(output));
                               });
  if (unsigned rowDims = isMerged ? 0 : findTransposedDim())
    build(kernel, rowDims);
}

void Formula::build(func::FuncOp kernel, unsigned rowDims) {
  Operation *root = getKernelRoot(kernel);
  domain.emplace(root, sizes, space, rowDims);
  for (Operation *op = root->getNextNode(); op; op = op->getNextNode()) {
    auto generic = dyn_cast<linalg::GenericOp>(op);
    if (!generic && !isReshape(op))
      continue;
    if (llvm::any_of(op->getOperands(),
                     [&](Value v) { return domain->find(v); }) ||
        (generic && LoopNest::classify(generic).kind == LoopNest::Reduction))
      domain->add(op, *domain->place(op, /*verify=*/false));
  }

  stores.clear();
  Evaluator evaluator(*this);
  for (auto output : kernel.getOps<MaterializeInDestinationOp>()) {
    Value value = getStored(output);
    auto locate = [&](ArrayRef<Poly> index) {
      tensor::InsertSliceOp update = getUpdate(output);
      if (!update)
        return linearize(index, sizes.getShape(value));
      return linearize(
          sliceIndex(update, update.getDroppedDims(), index, sizes),
          sizes.getShape(output.getDest()));
    };
    if (!domain->find(value)) {
      // A merged map: the root's points, from the first, take its elements.
      Index shape = sizes.getShape(value);
      const Poly &position = domain->getPosition(Column);
      Mask mask;
      mask.bounds.requireNonNegative(product(shape) - 1 - position, space);
      Index index = space.delinearize(position, shape);
      stores.push_back({cast<BlockArgument>(output.getDest()), locate(index),
                        evaluator.evaluate(value, index, {mask}),
                        getProperAxes(bitOf(Column)), mask});
      continue;
    }
    const Index &index = *domain->find(value);
    unsigned axes = bitOf(Batch) | bitOf(Row);
    if (domain->find(value.getDefiningOp())->spansColumns)
      axes |= bitOf(Column);
    stores.push_back({cast<BlockArgument>(output.getDest()), locate(index),
                      evaluator.evaluate(value, index, {}),
                      getProperAxes(axes)});
  }
}

/// An elementwise kernel is one long row, unless a load runs along another of
/// the result's dimensions than the last. Then rows end at that dimension.
unsigned Formula::findTransposedDim() {
  if (domain->getKind() != LoopNest::Elementwise)
    return 0;
  ArrayRef<Poly> shape = domain->getRootShape();
  for (const Node *load : collect(Node::Load)) {
    if (load->isBroadcast || isContiguous(*this, load->position, Column))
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

bool Formula::isSinglePass() const {
  return llvm::none_of(
             stores,
             [](const Store &store) { return store.axes & bitOf(Column); }) &&
         llvm::all_of(collect(Node::Reduce), [&](const Node *reduction) {
           return collect(Node::Reduce, reduction).size() == 1;
         });
}

unsigned Formula::getProperAxes(unsigned axes) const {
  for (Axis axis : domain->getAxes())
    if (domain->getExtent(axis) == 1)
      axes &= ~bitOf(axis);
  return axes;
}

bool Formula::updatesInPlace(const Store &store) const {
  return llvm::all_of(nodes, [&](const Node &node) {
    return node.kind != Node::Load || node.value != store.dest ||
           node.position == store.position;
  });
}

const Node *Formula::add(Node node) {
  if (node.kind == Node::Contract)
    return &nodes.emplace_back(std::move(node));
  node.axes |= space.getTags(node.position);
  for (const auto &[terms, constant] : node.mask.bounds.getLimits())
    node.axes |= space.getTags(terms);
  for (const Node *input :
       llvm::concat<const Node *>(node.operands, node.mask.conditions))
    node.axes |= input->axes;
  if (node.kind == Node::Reduce)
    node.axes = getProperAxes(bitOf(Batch) | bitOf(Row));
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
