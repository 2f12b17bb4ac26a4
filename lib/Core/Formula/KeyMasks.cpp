// Finds the masks among the ops on scores, and reads their conditions as limits
// on the keys.

#include "raddle/Core/Formula/Attention.h"

#include "mlir/Dialect/Math/IR/Math.h"
#include "raddle/Core/Formula/Accesses.h"

using namespace mlir;
using namespace mlir::raddle;

/// With `KeyLimit::kMaxTerm`, their sum fits in 32 bits.
constexpr unsigned kMaxTerms = 8;
/// How many ops of a condition are looked at.
constexpr unsigned kMaxOps = 64;

namespace {
/// One side of a comparison, as a sum.
struct Sum {
  KeyLimit limit = {};
  Index positions = {};
  unsigned terms = 0;
  bool isNarrow = false;
  /// Whether a term is subtracted, or is a negative constant.
  bool subtracts = false;

  bool add(const Node *node, int64_t sign);
};
} // namespace

bool Sum::add(const Node *node, int64_t sign) {
  auto isWide = [](const Node *value) {
    return value->type.getIntOrFloatBitWidth() >= 32;
  };
  if (!isWide(node) || terms == kMaxTerms)
    return false;
  if (node->axes & (bitOf(Row) | bitOf(K))) {
    if (node->applies<arith::AddIOp, arith::SubIOp>())
      return add(node->operands[0], sign) &&
             add(node->operands[1],
                 node->applies<arith::SubIOp>() ? -sign : sign);
    if (node->applies<arith::ExtSIOp, arith::TruncIOp>() &&
        isWide(node->operands[0])) {
      isNarrow = true;
      return add(node->operands[0], sign);
    }
  }
  ++terms;
  subtracts |= sign < 0;
  if (node->kind == Node::Position) {
    positions.push_back(node->position);
    limit.positions = limit.positions + node->position * sign;
    return true;
  }
  if (node->kind == Node::Constant)
    if (int64_t value = cast<IntegerAttr>(node->attribute).getInt();
        value >= -KeyLimit::kMaxTerm && value <= KeyLimit::kMaxTerm) {
      subtracts |= value < 0;
      limit.positions = limit.positions + value * sign;
      return true;
    }
  limit.data.emplace_back(node, sign);
  return !(node->axes & bitOf(K));
}

/// The `x` of `abs(x)`, also spelt `max(x, 0 - x)`. Null for anything else.
static const Node *stripMagnitude(const Node *node) {
  if (node->applies<math::AbsIOp>())
    return node->operands[0];
  if (!node->applies<arith::MaxSIOp>())
    return nullptr;
  const Node *negated = node->operands[1];
  return negated->applies<arith::SubIOp>() &&
                 negated->operands[0]->is(IntegerAttr::get(node->type, 0)) &&
                 negated->operands[1] == node->operands[0]
             ? node->operands[0]
             : nullptr;
}

static bool addComparison(KeyMask &mask, const Node *comparison, bool wanted) {
  using enum arith::CmpIPredicate;
  arith::CmpIPredicate predicate =
      cast<DictionaryAttr>(comparison->attribute)
          .getAs<arith::CmpIPredicateAttr>("predicate")
          .getValue();
  if (!wanted)
    predicate = arith::invertPredicate(predicate);
  bool isLess = llvm::is_contained({slt, sle, ult, ule}, predicate);
  bool isUnsigned = llvm::is_contained({ult, ule, ugt, uge}, predicate);
  const Node *lesser = comparison->operands[!isLess];
  // A bound on a magnitude is one on the value and one on its negation.
  const Node *signedValue = stripMagnitude(lesser);
  KeyLimit limit;
  for (int64_t sign : {-1, 1}) {
    Sum gap;
    if (predicate == eq || predicate == ne ||
        !gap.add(comparison->operands[isLess], 1) ||
        (isUnsigned && gap.subtracts) ||
        !gap.add(signedValue ? signedValue : lesser, sign))
      return false;
    limit = gap.limit;
    limit.positions =
        limit.positions - llvm::is_contained({slt, sgt, ult, ugt}, predicate);
    limit.isUnsigned = isUnsigned;
    if (gap.isNarrow)
      limit.narrow = gap.positions;
    mask.limits.push_back(limit);
    if (!signedValue)
      break;
  }

  // As unsigned, what is negative is too large. That needs the same premises.
  if (Sum own;
      isUnsigned && !signedValue && own.add(lesser, 1) && own.subtracts) {
    KeyLimit floor = limit;
    floor.positions = own.limit.positions;
    for (int64_t &sign : llvm::make_second_range(floor.data))
      sign = 0;
    floor.data.append(own.limit.data);
    mask.limits.push_back(floor);
  }
  return true;
}

/// Adds the limits that hold where `condition` is `wanted`, and says whether
/// they are all that it takes.
static bool addLimits(KeyMask &mask, const Node *condition, bool wanted,
                      unsigned &budget) {
  if (budget == 0)
    return false;
  --budget;
  if (wanted ? condition->applies<arith::AndIOp>()
             : condition->applies<arith::OrIOp>()) {
    bool first = addLimits(mask, condition->operands[0], wanted, budget);
    return addLimits(mask, condition->operands[1], wanted, budget) && first;
  }
  Attribute always = BoolAttr::get(condition->type.getContext(), true);
  if (condition->applies<arith::XOrIOp, arith::AndIOp>())
    for (unsigned side : {0, 1})
      if (condition->operands[side]->attribute == always)
        return addLimits(mask, condition->operands[1 - side],
                         wanted != condition->applies<arith::XOrIOp>(), budget);
  if (condition->kind == Node::Constant)
    return (condition->attribute == always) == wanted;
  if (condition->applies<arith::SelectOp>() &&
      condition->operands[2]->kind == Node::Constant &&
      (condition->operands[2]->attribute == always) != wanted) {
    bool first = addLimits(mask, condition->operands[0], true, budget);
    return addLimits(mask, condition->operands[1], wanted, budget) && first;
  }
  return condition->applies<arith::CmpIOp>() &&
         addComparison(mask, condition, wanted);
}

std::optional<KeyMask> KeyMask::match(const Formula &formula,
                                      const Node *node) {
  bool adds = node->applies<arith::AddFOp>();
  if (!(node->axes & bitOf(K)) || !(adds || node->applies<arith::SelectOp>()))
    return std::nullopt;
  auto isScored = [&](const Node *part) { return needsScores(formula, part); };
  if (llvm::count_if(node->operands, isScored) != 1)
    return std::nullopt;
  KeyMask mask{node,
               static_cast<unsigned>(llvm::find_if(node->operands, isScored) -
                                     node->operands.begin())};
  const Node *select =
      adds ? stripRounding(node->operands[1 - mask.kept]) : node;
  if (!select->applies<arith::SelectOp>() || (!adds && mask.kept == 0))
    return std::nullopt;
  unsigned inside = mask.kept;
  if (adds)
    inside = asFloat(select->operands[1]) == 0 ? 1 : 2;
  if (adds && asFloat(select->operands[inside]) != 0)
    return std::nullopt;
  mask.fill = asFloat(select->operands[3 - inside]);
  unsigned budget = kMaxOps;
  mask.isComplete = addLimits(mask, select->operands[0], inside == 1, budget);
  return mask;
}

/// The limits outside which `node` is zero, or else -inf.
static void findHiding(const Node *node, bool isZero, ArrayRef<KeyMask> masks,
                       DenseSet<const Node *> &seen,
                       SmallVectorImpl<KeyLimit> &limits) {
  node = stripRounding(node);
  if (!seen.insert(node).second)
    return;
  auto follow = [&](unsigned operand) {
    findHiding(node->operands[operand], isZero, masks, seen, limits);
  };
  auto isPositive = [&](unsigned operand) {
    double value = asFloat(node->operands[operand]).value_or(0);
    return value > 0 && std::isfinite(value);
  };
  const KeyMask *mask = llvm::find_if(
      masks, [&](const KeyMask &own) { return own.node == node; });
  if (mask == masks.end() && node->applies<arith::SelectOp>()) {
    // It may make a bias, which has no scores in it yet.
    for (unsigned inside : {1, 2}) {
      if (asFloat(node->operands[3 - inside]) != (isZero ? 0 : -HUGE_VAL))
        continue;
      KeyMask own{node, inside};
      unsigned budget = kMaxOps;
      addLimits(own, node->operands[0], inside == 1, budget);
      limits.append(own.limits);
      follow(inside);
    }
  } else if (mask != masks.end()) {
    if (isZero ? !node->applies<arith::SelectOp>() ||
                     asFloat(node->operands[3 - mask->kept]) != 0
               : !mask->hides())
      return;
    limits.append(mask->limits);
    follow(mask->kept);
  } else if (isZero && node->applies<math::ExpOp, math::Exp2Op>()) {
    findHiding(node->operands[0], /*isZero=*/false, masks, seen, limits);
  } else if (isZero ? node->applies<arith::MulFOp>()
                    : node->applies<arith::AddFOp>()) {
    follow(0);
    follow(1);
  } else if (isZero ? node->applies<arith::DivFOp, arith::NegFOp>()
                    : node->applies<arith::SubFOp>() ||
                          (node->applies<arith::MulFOp, arith::DivFOp>() &&
                           isPositive(1))) {
    follow(0);
  } else if (node->applies<arith::MulFOp>() && isPositive(0)) {
    follow(1);
  }
}

/// Whether the masks come last, and their fills lie far below any logit that is
/// made of scores alone.
static bool fillsFarBelow(const Formula &formula, const Node *logits,
                          ArrayRef<KeyMask> masks) {
  constexpr double kFarBelow = -1e30;
  for (const KeyMask &mask : llvm::reverse(masks)) {
    if (stripRounding(logits) != mask.node || !mask.isComplete ||
        static_cast<float>(mask.fill.value_or(0)) >
            static_cast<float>(kFarBelow))
      return false;
    logits = mask.node->operands[mask.kept];
  }
  bool isPlain = true;
  DenseSet<const Node *> seen(llvm::from_range,
                              formula.collect(Node::Contract, logits));
  formula.walk(logits, seen, [&](const Node *node) {
    isPlain &= node->kind != Node::Load &&
               std::abs(asFloat(node).value_or(0)) < 0x1p20;
  });
  return isPlain;
}

static std::optional<bool> findSkew(const Formula &formula,
                                    ArrayRef<KeyLimit> visible) {
  constexpr int64_t kFarRow = 65;
  int64_t growth = 0;
  for (const KeyLimit &limit : visible) {
    growth += probe(formula, limit.positions, Row, kFarRow) -
              probe(formula, limit.positions, Row, 0);
    // The rows' own data is likely to be their positions.
    for (auto [node, sign] : limit.data)
      growth += node->axes & bitOf(Row) ? sign * kFarRow : 0;
  }
  return growth == 0 ? std::nullopt : std::optional(growth > 0);
}

void Attention::findMasks(const Formula &formula,
                          ArrayRef<const Node *> weights) {
  DenseSet<const Node *> seen;
  for (const Node *root : weights)
    formula.walk(root, seen, [&](const Node *node) {
      if (std::optional<KeyMask> mask = KeyMask::match(formula, node))
        masks.push_back(*mask);
    });
  for (auto [number, root] : llvm::enumerate(weights)) {
    SmallVector<KeyLimit, 2> own;
    seen.clear();
    findHiding(root, /*isZero=*/!softmax, masks, seen, own);
    if (number == 0)
      visible = own;
    llvm::erase_if(visible, [&](const KeyLimit &limit) {
      return !llvm::is_contained(own, limit);
    });
  }
  hasFiniteFill =
      softmax &&
      llvm::any_of(masks, [](const KeyMask &mask) { return !mask.hides(); }) &&
      fillsFarBelow(formula, softmax->logits, masks);
  if (hasFiniteFill) {
    visible.clear();
    for (const KeyMask &mask : masks)
      visible.append(mask.limits);
  }
  laterRowsSeeMore = findSkew(formula, visible);
}
