#include "raddle/Core/Formula/Products.h"

#include "raddle/Core/Dialect/Raddle.h"
#include "raddle/Core/Formula/Accesses.h"
#include "raddle/Core/Formula/DeviceOps.h"

using namespace mlir;
using namespace mlir::raddle;

Poly ProductOperand::getExtent(Formula &formula, Axis axis) const {
  const Poly &extent = formula.domain->getExtent(axis);
  int64_t grain = getGrain(axis);
  return grain == 1 ? extent
                    : formula.space.floorDiv(extent + grain - 1, grain);
}

/// The operand that runs along the rows is the left one.
static Product describe(const Node *contraction, Axis columns) {
  ArrayRef<const Node *> sides = contraction->operands;
  unsigned left =
      (sides[0]->axes & bitOf(columns)) || (sides[1]->axes & bitOf(Row));
  auto describeSide = [&](const Node *widened, Axis across, bool isLeft) {
    return ProductOperand{stripWidening(widened),
                          widened->applies<arith::ExtUIOp>(), across,
                          contraction->summed, isLeft};
  };
  return {contraction, describeSide(sides[left], Row, true),
          describeSide(sides[1 - left], columns, false)};
}

/// The type that holds both operands, where tensor cores take that and not
/// them. Every `f8` is also an `f16` and a `bf16`.
static Type findCommonType(const Product &product, const Chip &chip) {
  Type lhs = product.lhs.node->type;
  Type rhs = product.rhs.node->type;
  auto isTaken = [&](Type left, Type right) {
    return llvm::any_of(chip.instructions, [&](const MmaInstruction &row) {
      return row.takes(left, right, product.node->type);
    });
  };
  if (isTaken(lhs, rhs) || !(isF8(lhs) || isF8(rhs)))
    return {};
  Type common = isF8(lhs) ? rhs : lhs;
  if (isF8(common))
    common = Float16Type::get(common.getContext());
  return getStorageBytes(common) == 2 && isTaken(common, common) ? common
                                                                 : Type();
}

/// A lone row is copied as any other is, and not broadcast.
static const Node *withLoneRow(Formula &formula,
                               const ProductOperand &operand) {
  if (operand.node->kind != Node::Load ||
      formula.domain->getExtent(operand.across) != 1)
    return operand.node;
  Node row = *operand.node;
  row.axes |= formula.getProperAxes(bitOf(operand.across));
  return formula.add(row);
}

static const Node *widen(Formula &formula, const Node *node, Type type) {
  return formula.add({.kind = Node::Apply,
                      .type = type,
                      .loc = node->loc,
                      .operands = {node},
                      .name = OperationName(arith::ExtFOp::getOperationName(),
                                            type.getContext())});
}

/// Gives the operands the form in which tensor cores take them.
static void adaptOperands(Products &products, Formula &formula,
                          const Chip &chip) {
  std::map<std::pair<const Node *, const void *>, const Node *> adapted;
  for (Product &product : products.list) {
    Type common = findCommonType(product, chip);
    for (ProductOperand *operand : {&product.lhs, &product.rhs}) {
      const Node *&node = operand->node;
      auto [known, isNew] =
          adapted.try_emplace({node, common.getAsOpaquePointer()});
      if (!isNew) {
        node = known->second;
        continue;
      }
      node = withLoneRow(formula, *operand);
      if (common && node->type != common)
        node = widen(formula, node, common);
      known->second = node;
      products.packed[node] = findPackedLoads(formula, *operand);
    }
  }
}

static SmallVector<std::pair<const Node *, Grains>, 0>
findScaling(Formula &formula, const Products &products) {
  llvm::MapVector<const Node *, Grains> found;
  DenseSet<const Node *> seen = {products.getRoot()};
  formula.walk(products.groupSum->operands[0], seen, [&](const Node *node) {
    if (node->kind != Node::Load && node->kind != Node::Apply)
      return;
    Grains grains = {findGrain(formula, node->position, Row),
                     findGrain(formula, node->position, Column)};
    for (const Node *input : formula.getInputs(node))
      for (Axis axis : {Row, Column})
        if (int64_t &grain = grains[axis - Row]; input->axes & bitOf(axis))
          grain = std::min(
              grain, found.contains(input) ? found[input][axis - Row] : 1);
    found[node] = grains;
  });
  return found.takeVector();
}

static void describeEpilogue(Products &products, Formula &formula) {
  constexpr unsigned kLongCost = 40;
  DenseSet<const Node *> seen;
  if (products.groupSum)
    seen.insert(products.groupSum);
  for (const Product &product : products.list)
    seen.insert(product.node);
  if (products.attention)
    seen.insert_range(formula.collect(Node::Reduce));
  unsigned cost = 0;
  for (const Store &store : formula.stores) {
    if (!store.spansColumns)
      continue;
    products.leastResultBytes =
        std::min(products.leastResultBytes, getStorageBytes(store.value->type));
    formula.walk(store.value, seen, [&](const Node *node) {
      if (node->type.isF64())
        products.mostEpilogueBytes = 8;
      if (node->kind == Node::Load &&
          formula.collect(Node::Contract, node).empty())
        products.inputs.push_back(node);
      if (node->kind == Node::Apply && node->axes == store.axes)
        cost += isLongFormula(*node->name, node->type)
                    ? kLongCost
                    : getScalarCost(*node->name);
    });
  }
  products.hasLongEpilogue = cost >= kLongCost;
}

static void findTwins(Products &products, Formula &formula) {
  const Domain &domain = *formula.domain;
  for (const Product &result : products.getResults())
    for (const Product &scores : products.getScores()) {
      const Node *own = result.rhs.node;
      const Node *other = scores.rhs.node;
      std::optional<AtomId> head =
          domain.getPosition(scores.rhs.along).asAtom();
      if (head && own->kind == Node::Load && other->kind == Node::Load &&
          own->value == other->value && own->mask.isAlways() &&
          other->mask.isAlways() &&
          domain.getExtent(Column) == domain.getExtent(scores.rhs.along) &&
          own->position ==
              formula.space.substitute(other->position,
                                       {{*head, domain.getPosition(Column)}}))
        products.twins.emplace_back(result.rhs, scores.rhs);
    }
}

/// Puts the products of scores in front of the others.
static bool matchAttention(Products &products, Formula &formula,
                           ArrayRef<Product> scores) {
  auto weights = llvm::map_to_vector(
      products.list, [](const Product &product) { return product.lhs.node; });
  if (llvm::any_of(weights, [&](const Node *node) {
        return !needsScores(formula, node) || (node->axes & bitOf(Column)) ||
               !isa<Float16Type, BFloat16Type, Float32Type>(node->type);
      }))
    return false;
  Attention &attention = products.attention.emplace(Attention{scores.size()});
  if (!formula.collect(Node::Reduce).empty()) {
    attention.softmax = Softmax::match(formula, weights.front());
    if (!attention.softmax || weights.size() != 1)
      return false;
    weights = {attention.softmax->logits};
  }
  attention.findMasks(formula, weights);
  products.list.insert(products.list.begin(), scores.begin(), scores.end());
  for (Product &product :
       MutableArrayRef(products.list).take_front(scores.size()))
    product.lhs.node = withLoneRow(formula, product.lhs);
  // A cache of `f8` takes the type of what it meets, or else of the weights.
  Type weighed = products.list.back().lhs.node->type;
  for (Product &product : products.list)
    for (auto [own, other] :
         {std::pair{&product.lhs, &product.rhs}, {&product.rhs, &product.lhs}})
      if (Type type = isF8(other->node->type) ? weighed : other->node->type;
          isF8(own->node->type) && isHalf(type))
        own->node = widen(formula, own->node, type);
  findTwins(products, formula);
  return scores.size() == formula.domain->getNumAxes() - kNumRootAxes &&
         llvm::all_of(products.list,
                      [](const Product &product) {
                        return product.node->type.isF32();
                      }) &&
         llvm::all_of(products.getHeadAxes(), [&](Axis axis) {
           int64_t head =
               formula.domain->getExtent(axis).asConstant().value_or(1);
           return head >= 1 && head <= kMaxHead;
         });
}

std::optional<Products> Products::match(Formula &formula, const Chip &chip) {
  Products products;
  SmallVector<Product, 2> scores;
  for (const Node *contraction : formula.collect(Node::Contract))
    if (contraction->summed == K)
      products.list.push_back(describe(contraction, Column));
    else
      scores.push_back(describe(contraction, K));
  if (products.list.empty() || !formula.domain->operandsFit())
    return std::nullopt;
  if (formula.domain->getGroupLength() != 0) {
    products.groupSum = formula.collect(Node::Reduce).back();
    products.scaling = findScaling(formula, products);
  }
  Product root = products.list.back();
  if (!scores.empty() && !matchAttention(products, formula, scores))
    return std::nullopt;
  for (const Product &product : products.getResults())
    if (product.node->type != root.node->type)
      return std::nullopt;
  for (const ProductOperand &operand : products.getFetched())
    if ((operand.node->axes & ~(bitOf(Batch) | operand.getAxes())) ||
        operand.node->isReduced || needsScores(formula, operand.node))
      return std::nullopt;
  if (!products.attention)
    adaptOperands(products, formula, chip);
  describeEpilogue(products, formula);
  return products;
}

Products Products::arrange(bool swap) const {
  if (!swap)
    return *this;
  Products arranged = *this;
  for (Product &product : arranged.list) {
    std::swap(product.lhs, product.rhs);
    std::swap(product.lhs.isLeft, product.rhs.isLeft);
  }
  return arranged;
}

SmallVector<Axis, 3> Products::getHeadAxes() const {
  SmallVector<Axis, 3> axes = {Column};
  for (const Product &scores : getScores())
    axes.push_back(scores.lhs.along);
  return axes;
}

ArrayRef<PackedLoad>
Products::getPackedLoads(const ProductOperand &operand) const {
  auto found = packed.find(operand.node);
  return found == packed.end() ? ArrayRef<PackedLoad>() : found->second;
}

SmallVector<ProductOperand, 4> Products::getOperands() const {
  SmallVector<ProductOperand, 4> operands;
  for (const Product &product : list)
    for (const ProductOperand &operand : {product.lhs, product.rhs})
      if (!llvm::is_contained(operands, operand))
        operands.push_back(operand);
  return operands;
}

SmallVector<ProductOperand, 4> Products::getFetched() const {
  return llvm::filter_to_vector<4>(
      getOperands(),
      [&](const ProductOperand &operand) { return !isComputed(operand); });
}
