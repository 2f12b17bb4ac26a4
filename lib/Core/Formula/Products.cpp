#include "raddle/Core/Formula/Products.h"

#include "mlir/Dialect/Math/IR/Math.h"
#include "raddle/Core/Dialect/Raddle.h"
#include "raddle/Core/Formula/Accesses.h"
#include "raddle/Core/Formula/DeviceOps.h"

using namespace mlir;
using namespace mlir::raddle;
using vector::CombiningKind;

Poly ProductOperand::getExtent(Formula &formula, Axis axis) const {
  const Poly &extent = formula.domain->getExtent(axis);
  int64_t grain = getGrain(axis);
  return grain == 1 ? extent
                    : formula.space.floorDiv(extent + grain - 1, grain);
}

static bool isFrom16To32Bits(Type type) {
  return isa<Float16Type, BFloat16Type, Float32Type>(type);
}

/// Attention keeps in f32 what the program may round between its steps.
static const Node *stripRounding(const Node *node) {
  while (node->applies<arith::ExtFOp, arith::TruncFOp>() &&
         isFrom16To32Bits(node->operands[0]->type))
    node = node->operands[0];
  return node;
}

static std::optional<double> asFloat(const Node *node) {
  while (node->applies<arith::ExtFOp>())
    node = node->operands[0];
  if (node->kind != Node::Constant || !isa<FloatType>(node->type))
    return std::nullopt;
  return cast<FloatAttr>(node->attribute).getValueAsDouble();
}

//===----------------------------------------------------------------------===//
// Masks
//===----------------------------------------------------------------------===//

/// Only what cannot overflow as a position: no user's scalar, no large
/// constant.
static std::optional<Poly> asPosition(const Node *node) {
  constexpr int64_t kMaxConstant = 1 << 24;
  if (node->kind == Node::Position)
    return node->position;
  if (!node->type.isInteger(64))
    return std::nullopt;
  if (node->kind == Node::Constant) {
    int64_t value = cast<IntegerAttr>(node->attribute).getInt();
    if (value < -kMaxConstant || value > kMaxConstant)
      return std::nullopt;
    return value;
  }
  if (!node->applies<arith::AddIOp, arith::SubIOp>())
    return std::nullopt;
  std::optional<Poly> lhs = asPosition(node->operands[0]);
  std::optional<Poly> rhs = asPosition(node->operands[1]);
  if (!lhs || !rhs)
    return std::nullopt;
  return node->applies<arith::AddIOp>() ? *lhs + *rhs : *lhs - *rhs;
}

/// For a node that is a position.
static bool isNonNegative(const Node *node) {
  if (node->kind == Node::Constant)
    return cast<IntegerAttr>(node->attribute).getInt() >= 0;
  return !node->applies<arith::SubIOp>() &&
         llvm::all_of(node->operands, isNonNegative);
}

/// Narrows `bounds` to where `condition` has the value `wanted`.
static bool narrow(Bounds &bounds, const Node *condition, bool wanted,
                   const IndexSpace &space) {
  if (wanted ? condition->applies<arith::AndIOp>()
             : condition->applies<arith::OrIOp>())
    return narrow(bounds, condition->operands[0], wanted, space) &&
           narrow(bounds, condition->operands[1], wanted, space);
  if (!condition->applies<arith::CmpIOp>())
    return false;
  std::optional<Poly> lhs = asPosition(condition->operands[0]);
  std::optional<Poly> rhs = asPosition(condition->operands[1]);
  if (!lhs || !rhs)
    return false;
  using enum arith::CmpIPredicate;
  arith::CmpIPredicate predicate =
      cast<DictionaryAttr>(condition->attribute)
          .getAs<arith::CmpIPredicateAttr>("predicate")
          .getValue();
  if (!wanted)
    predicate = arith::invertPredicate(predicate);
  if (predicate == eq || predicate == ne ||
      (llvm::is_contained({ult, ule, ugt, uge}, predicate) &&
       !llvm::all_of(condition->operands, isNonNegative)))
    return false;
  bool isLess = llvm::is_contained({slt, sle, ult, ule}, predicate);
  bool isStrict = llvm::is_contained({slt, sgt, ult, ugt}, predicate);
  bounds.requireNonNegative((isLess ? *rhs - *lhs : *lhs - *rhs) - isStrict,
                            space);
  return true;
}

/// For a value that is -inf outside some bounds, narrows `bounds` to those and
/// gives what it is inside.
static const Node *matchMask(const Node *node, Bounds &bounds,
                             const IndexSpace &space) {
  if (!node->applies<arith::SelectOp>())
    return nullptr;
  for (bool wanted : {true, false}) {
    Bounds inside = bounds;
    if (asFloat(node->operands[wanted ? 2 : 1]) == -HUGE_VAL &&
        narrow(inside, node->operands[0], wanted, space)) {
      bounds = inside;
      return node->operands[wanted ? 1 : 2];
    }
  }
  return nullptr;
}

/// A factor that is safe to apply after the maximum has been subtracted.
static const Node *matchScale(const Node *node, double &scale) {
  bool divides = node->applies<arith::DivFOp>();
  if (!divides && !node->applies<arith::MulFOp>())
    return nullptr;
  for (unsigned side = divides ? 1 : 0; side < 2; ++side) {
    double by = asFloat(node->operands[side]).value_or(0);
    double scaled = divides ? scale / by : scale * by;
    if (scaled >= 0x1p-20 && scaled <= 1) {
      scale = scaled;
      return node->operands[1 - side];
    }
  }
  return nullptr;
}

static void takeLogitsApart(Attention &attention, const Node *logits,
                            const IndexSpace &space) {
  for (const Node *next = logits; next;) {
    attention.unscaled = next;
    next = matchMask(next, attention.mask, space);
    if (!next && attention.unscaled->type.isF32())
      next = matchScale(attention.unscaled, attention.scale);
  }
  attention.visible = attention.mask;
  if (attention.unscaled->applies<arith::AddFOp>())
    for (const Node *term : attention.unscaled->operands)
      matchMask(stripRounding(term), attention.visible, space);
}

//===----------------------------------------------------------------------===//
// The softmax
//===----------------------------------------------------------------------===//

/// Whether `node` needs no contraction and no reduction but through `known`.
static bool needsOnly(const Formula &formula, const Node *node,
                      const Node *known) {
  bool only = true;
  DenseSet<const Node *> seen;
  if (known)
    seen.insert(known);
  formula.walk(node, seen, [&](const Node *part) {
    only &= part->kind != Node::Reduce && part->kind != Node::Contract;
  });
  return only;
}

/// Gives the powers.
static const Node *matchWeights(Attention &attention, const Node *weights) {
  attention.divides = weights->applies<arith::DivFOp>();
  if (!attention.divides && !weights->applies<arith::MulFOp>())
    return nullptr;
  unsigned side =
      attention.divides || (weights->operands[0]->axes & bitOf(K)) ? 0 : 1;
  attention.normalizer = weights->operands[1 - side];
  const Node *powers = stripRounding(weights->operands[side]);
  if (attention.normalizer->axes & ~(bitOf(Batch) | bitOf(Row)))
    return nullptr;
  return powers->applies<math::ExpOp>() ? powers : nullptr;
}

/// Gives the logits.
static const Node *matchShift(Attention &attention, const Formula &formula,
                              const Node *shifted) {
  if (!shifted->applies<arith::SubFOp>())
    return nullptr;
  const Node *logits = shifted->operands[0];
  const Node *rowMax = stripRounding(shifted->operands[1]);
  if (!rowMax->applies<arith::MaximumFOp, arith::MaxNumFOp>())
    return nullptr;
  const Node *floor = rowMax->operands[0];
  const Node *maximum = rowMax->operands[1];
  attention.maximumKind = rowMax->applies<arith::MaximumFOp>()
                              ? CombiningKind::MAXIMUMF
                              : CombiningKind::MAXNUMF;
  if (maximum->kind != Node::Reduce ||
      maximum->combiner != attention.maximumKind ||
      stripRounding(maximum->operands[0]) != stripRounding(logits) ||
      (floor->axes & ~maximum->axes) || !needsOnly(formula, floor, nullptr))
    return nullptr;
  double start = asFloat(floor).value_or(0);
  if (start != -HUGE_VAL &&
      !(std::isnan(start) && rowMax->applies<arith::MaxNumFOp>()))
    attention.floor = floor;
  return logits;
}

static std::optional<Attention> matchAttention(const Formula &formula,
                                               const Node *weights) {
  Attention attention;
  const Node *powers = matchWeights(attention, stripRounding(weights));
  if (!powers || !isFrom16To32Bits(weights->type))
    return std::nullopt;
  const Node *logits =
      matchShift(attention, formula, stripRounding(powers->operands[0]));
  if (!logits)
    return std::nullopt;

  SmallVector<const Node *> scores = formula.collect(Node::Contract, logits);
  SmallVector<const Node *> sums =
      formula.collect(Node::Reduce, attention.normalizer);
  if (scores.size() != 1 || sums.empty() || (logits->axes & bitOf(Column)))
    return std::nullopt;
  attention.scores = scores.front();
  attention.sum = sums.back();
  if (attention.sum->combiner != CombiningKind::ADD ||
      stripRounding(attention.sum->operands[0]) != powers ||
      !attention.sum->type.isF32() || !attention.scores->type.isF32() ||
      !needsOnly(formula, attention.normalizer, attention.sum) ||
      !needsOnly(formula, logits, attention.scores))
    return std::nullopt;
  takeLogitsApart(attention, logits, formula.space);
  return attention;
}

bool Attention::dividesBySum() const {
  const Node *divisor = stripRounding(normalizer);
  if (!divides) {
    if (!divisor->applies<arith::DivFOp>() ||
        asFloat(divisor->operands[0]) != 1)
      return false;
    divisor = stripRounding(divisor->operands[1]);
  }
  auto isEpsilon = [](const Node *node) {
    std::optional<double> value = asFloat(node);
    return value && *value >= 0 && *value <= 1;
  };
  while (divisor != sum) {
    if (!divisor->applies<arith::AddFOp, arith::MaximumFOp, arith::MaxNumFOp>())
      return false;
    unsigned side = isEpsilon(divisor->operands[0]) ? 0 : 1;
    if (!isEpsilon(divisor->operands[side]))
      return false;
    divisor = stripRounding(divisor->operands[1 - side]);
  }
  return true;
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
      // A lone row is copied as any other is, and not broadcast.
      if (node->kind == Node::Load &&
          formula.domain->getExtent(operand->across) == 1) {
        Node row = *node;
        row.axes |= formula.getProperAxes(bitOf(operand->across));
        node = formula.add(row);
      }
      if (common && node->type != common)
        node = formula.add(
            {.kind = Node::Apply,
             .type = common,
             .loc = node->loc,
             .operands = {node},
             .name = OperationName(arith::ExtFOp::getOperationName(),
                                   common.getContext())});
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
  unsigned cost = 0;
  for (const Store &store : formula.stores) {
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

std::optional<Products> Products::match(Formula &formula, const Chip &chip) {
  Products products;
  for (const Node *contraction : formula.collect(Node::Contract))
    if (contraction->summed == K)
      products.list.push_back(describe(contraction, Column));
  if (products.list.empty() || !formula.domain->operandsFit())
    return std::nullopt;
  if (formula.domain->getGroupLength() != 0) {
    products.groupSum = formula.collect(Node::Reduce).back();
    products.scaling = findScaling(formula, products);
  }
  Product root = products.list.back();
  if (products.list.size() == 1 &&
      !needsOnly(formula, root.lhs.node, nullptr)) {
    products.attention = matchAttention(formula, root.lhs.node);
    if (!products.attention || !root.node->type.isF32())
      return std::nullopt;
    products.list = {describe(products.attention->scores, K), root};
    for (Axis axis : {Column, products.attention->getHeadAxis()})
      if (formula.domain->getExtent(axis).asConstant().value_or(INT64_MAX) >
          kMaxHead)
        return std::nullopt;
  }
  for (const Product &product : products.getResults())
    if (product.node->type != root.node->type)
      return std::nullopt;
  for (const ProductOperand &operand : products.getFetched())
    if ((operand.node->axes & ~(bitOf(Batch) | operand.getAxes())) ||
        !needsOnly(formula, operand.node, nullptr))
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
