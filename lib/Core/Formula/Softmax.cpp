// Takes attention's weights apart, and judges whether a walk keeps their
// result.

#include "raddle/Core/Formula/Attention.h"

#include "mlir/Dialect/Math/IR/Math.h"

#include <numbers>

using namespace mlir;
using namespace mlir::raddle;
using vector::CombiningKind;
using Factor = Softmax::Factor;

static bool isFrom16To32Bits(Type type) {
  return isa<Float16Type, BFloat16Type, Float32Type>(type);
}

const Node *raddle::stripRounding(const Node *node) {
  while (node->applies<arith::ExtFOp, arith::TruncFOp>() &&
         isFrom16To32Bits(node->operands[0]->type))
    node = node->operands[0];
  return node;
}

std::optional<double> raddle::asFloat(const Node *node) {
  while (node->applies<arith::ExtFOp>())
    node = node->operands[0];
  if (node->kind != Node::Constant || !isa<FloatType>(node->type))
    return std::nullopt;
  return cast<FloatAttr>(node->attribute).getValueAsDouble();
}

bool raddle::needsScores(const Formula &formula, const Node *node) {
  return !formula.collect(Node::Contract, node).empty();
}

static bool variesAlongK(const Node *node) { return node->axes & bitOf(K); }

//===----------------------------------------------------------------------===//
// Structure
//===----------------------------------------------------------------------===//

/// For a product with a constant from `least` to `most`, or such a quotient:
/// multiplies `scale` by it, and gives the other operand.
static const Node *matchScale(const Node *node, double &scale, double least,
                              double most) {
  bool divides = node->applies<arith::DivFOp>();
  if (!divides && !node->applies<arith::MulFOp>())
    return nullptr;
  for (unsigned side = divides ? 1 : 0; side < 2; ++side) {
    double by = asFloat(node->operands[side]).value_or(0);
    double scaled = divides ? scale / by : scale * by;
    if (scaled >= least && scaled <= most) {
      scale = scaled;
      return node->operands[1 - side];
    }
  }
  return nullptr;
}

namespace {
struct Power {
  const Node *logits;
  double rate;
  /// What is subtracted, from the logits outward.
  SmallVector<const Node *, 2> shifts = {};
  /// Whether a product lies among the subtractions.
  bool isScaledBetween = false;
};
} // namespace

static std::optional<Power> matchExponent(Power power) {
  while (power.logits->isReduced) {
    const Node *step = stripRounding(power.logits);
    if (step->applies<arith::SubFOp>() && !variesAlongK(step->operands[1])) {
      power.shifts.insert(power.shifts.begin(),
                          stripRounding(step->operands[1]));
      power.logits = step->operands[0];
      continue;
    }
    power.isScaledBetween |= !power.shifts.empty();
    power.logits = matchScale(step, power.rate, 0x1p-20, 0x1p20);
    if (!power.logits)
      return std::nullopt;
  }
  power.logits = stripWidening(power.logits);
  return power;
}

static std::optional<Power> matchPower(const Node *node) {
  if (!node->applies<math::ExpOp, math::Exp2Op>() ||
      !isFrom16To32Bits(node->type))
    return std::nullopt;
  return matchExponent({node->operands[0], node->applies<math::ExpOp>()
                                               ? std::numbers::log2e
                                               : 1});
}

/// Gives what is left: the powers, if all is well.
static const Node *takeFactors(Softmax &softmax, const Formula &formula,
                               const Node *node) {
  auto take = [&](Factor::Kind kind, unsigned other, unsigned next) {
    softmax.factors.insert(softmax.factors.begin(),
                           {kind, node->operands[other]});
    return takeFactors(softmax, formula, node->operands[next]);
  };
  node = stripRounding(node);
  if (!isFrom16To32Bits(node->type))
    return node;
  if (node->applies<arith::DivFOp>() && !variesAlongK(node->operands[1]))
    return take(Factor::Over, 1, 0);
  // A factor after such a select could make a NaN of its zeros.
  if (node->applies<arith::SelectOp>() && !variesAlongK(node->operands[0]) &&
      softmax.factors.empty() && softmax.gates.empty()) {
    if (asFloat(node->operands[2]) == 0)
      return take(Factor::ZeroUnless, 0, 1);
    if (asFloat(node->operands[1]) == 0)
      return take(Factor::ZeroIf, 0, 2);
  }
  for (unsigned side = 0; side < 2 && node->applies<arith::MulFOp>(); ++side) {
    if (!variesAlongK(node->operands[side]))
      return take(Factor::Times, side, 1 - side);
    if (!needsScores(formula, node->operands[side])) {
      softmax.gates.push_back(node->operands[side]);
      return takeFactors(softmax, formula, node->operands[1 - side]);
    }
  }
  return node;
}

/// A constant of at most 1 may be applied after the maximum is subtracted, and
/// after a mask of -inf.
static void findScalings(Softmax &softmax, const Formula &formula) {
  for (const Node *node = softmax.logits; node && node->type.isF32();) {
    if (std::optional<KeyMask> mask = KeyMask::match(formula, node)) {
      node = mask->hides() ? node->operands[mask->kept] : nullptr;
      continue;
    }
    const Node *unscaled = matchScale(node, softmax.scale, 0x1p-20, 1);
    if (unscaled)
      softmax.scalings.emplace_back(node, unscaled);
    node = unscaled;
  }
}

//===----------------------------------------------------------------------===//
// The size of the weights
//===----------------------------------------------------------------------===//

/// Whether `condition` is `wanted` for every finite `value`.
static bool holdsIfFinite(const Node *condition, const Node *value,
                          bool wanted) {
  if (condition->applies<arith::XOrIOp>())
    return condition->operands[1]->is(
               BoolAttr::get(value->type.getContext(), true)) &&
           holdsIfFinite(condition->operands[0], value, !wanted);
  if (!condition->applies<math::IsFiniteOp, math::IsInfOp, arith::CmpFOp>())
    return false;
  const Node *tested = stripRounding(condition->operands[0]);
  if (tested->applies<math::AbsFOp>())
    tested = stripRounding(tested->operands[0]);
  if (tested != value)
    return false;
  if (!condition->applies<arith::CmpFOp>())
    return condition->applies<math::IsFiniteOp>() == wanted;
  double other = asFloat(condition->operands[1]).value_or(0);
  return std::isinf(other) &&
         arith::applyCmpPredicate(
             cast<DictionaryAttr>(condition->attribute)
                 .getAs<arith::CmpFPredicateAttr>("predicate")
                 .getValue(),
             APFloat(0.0), APFloat(other)) == wanted;
}

/// Whether `node` is the greatest of the row's maximum and some `floors`,
/// wherever that is finite.
static bool isMaximum(const Node *node, const Softmax &softmax,
                      SmallVectorImpl<const Node *> &floors) {
  for (node = stripRounding(node); node != softmax.maximum;) {
    auto reduced = llvm::find_if(llvm::reverse(node->operands),
                                 [](const Node *x) { return x->isReduced; });
    if (reduced == node->operands.rend())
      return false;
    const Node *next = stripRounding(*reduced);
    bool isLast = reduced == node->operands.rbegin();
    if (node->applies<arith::MaximumFOp, arith::MaxNumFOp>() &&
        !node->operands[!isLast]->isReduced)
      floors.push_back(node->operands[!isLast]);
    else if (!node->applies<arith::SelectOp>() ||
             !holdsIfFinite(node->operands[0], next, !isLast))
      return false;
    node = next;
  }
  return true;
}

/// An epsilon, or the powers of sinks.
static bool isLittle(const Node *extra) {
  if (std::optional<double> value = asFloat(extra))
    return *value >= 0 && *value <= 1;
  extra = stripRounding(extra);
  return extra->applies<math::ExpOp, math::Exp2Op>() ||
         (extra->applies<arith::AddFOp>() && isLittle(extra->operands[0]) &&
          !extra->operands[1]->applies<arith::AddFOp>() &&
          isLittle(extra->operands[1]));
}

/// The powers that `node` is the sum of, or a little more than. It may have
/// something else in place of zero.
static const Node *findSummed(const Node *node) {
  node = stripRounding(node);
  if (node->kind == Node::Reduce)
    return node->combiner == CombiningKind::ADD
               ? stripRounding(node->operands[0])
               : nullptr;
  if (node->applies<arith::AddFOp, arith::MaximumFOp, arith::MaxNumFOp>())
    for (unsigned side : {0, 1})
      if (isLittle(node->operands[side]))
        return findSummed(node->operands[1 - side]);
  if (node->applies<arith::SelectOp>() && node->operands[0]->testsEquality() &&
      node->operands[0]->operands[0] == node->operands[2] &&
      asFloat(node->operands[0]->operands[1]) == 0)
    return findSummed(node->operands[2]);
  return nullptr;
}

static bool dividesBySum(const Factor &factor, const Softmax &softmax) {
  const Node *divisor = stripRounding(factor.node);
  if (factor.kind == Factor::Times) {
    if (!divisor->applies<arith::DivFOp>() ||
        asFloat(divisor->operands[0]) != 1)
      return false;
    divisor = divisor->operands[1];
  }
  return findSummed(divisor) == softmax.powers;
}

/// Whether the shifts add up to the log-sum-exp.
static bool isLogSumExp(Power power, const Softmax &softmax) {
  SmallVector<const Node *, 2> &terms = power.shifts;
  if (terms.size() == 1 && terms[0]->applies<arith::AddFOp>())
    terms = llvm::map_to_vector<2>(terms[0]->operands, stripRounding);
  bool isNatural = softmax.powers->applies<math::ExpOp>();
  auto *log = llvm::find_if(terms, [&](const Node *term) {
    return isNatural ? term->applies<math::LogOp>()
                     : term->applies<math::Log2Op>();
  });
  if (log == terms.end() || power.rate != (isNatural ? std::numbers::log2e : 1))
    return false;
  const Node *summed = findSummed((*log)->operands[0]);
  terms.erase(log);
  return summed && matchPower(summed)->shifts == terms;
}

/// No logit is near enough to such a floor to have a small weight that is not
/// zero.
static bool isFarBelow(const Node *floor) {
  return !(asFloat(floor).value_or(0) > -0x1p51);
}

static void judge(Softmax &softmax, const Power &power, const Node *weights) {
  constexpr double kMaxGain = 16;
  unsigned divisions = 0;
  double gain = 1;
  for (const Factor &factor : softmax.factors) {
    if (factor.kind != Factor::Times && factor.kind != Factor::Over)
      continue;
    if (dividesBySum(factor, softmax)) {
      ++divisions;
      continue;
    }
    double by = std::abs(asFloat(factor.node).value_or(0));
    gain *= std::max(by, 1 / by);
  }
  bool hasShortRange = weights->type.isF16();
  if ((hasShortRange && !(gain <= kMaxGain)) || divisions > 1 ||
      power.isScaledBetween ||
      (hasShortRange && llvm::any_of(softmax.gates, [](const Node *gate) {
         gate = stripRounding(gate);
         return !gate->applies<arith::UIToFPOp>() ||
                !gate->operands[0]->type.isInteger(1);
       })))
    return;
  // Unshifted powers are what they are written as, where all have f32's range.
  softmax.isWellScaled = divisions == 1 || isLogSumExp(power, softmax) ||
                         (power.shifts.empty() && !hasShortRange);
  if (softmax.isWellScaled || power.shifts.size() != 1)
    return;
  if (softmax.maximum &&
      stripWidening(softmax.maximum->operands[0]) != softmax.logits) {
    // The maximum is taken before the scale, and must then get the same one.
    double own = 1;
    double wanted = 1;
    matchScale(softmax.logits, wanted, 0x1p-20, 1);
    const Node *top = matchScale(power.shifts[0], own, wanted, wanted);
    SmallVector<const Node *> floors;
    softmax.isWellScaled = top && isMaximum(top, softmax, floors) &&
                           llvm::all_of(floors, isFarBelow);
    return;
  }
  softmax.isWellScaled = isMaximum(power.shifts[0], softmax, softmax.floors);
  llvm::erase_if(softmax.floors, [&](const Node *floor) {
    return !hasShortRange || isFarBelow(floor);
  });
}

std::optional<Softmax> Softmax::match(const Formula &formula,
                                      const Node *weights) {
  Softmax softmax;
  softmax.powers = takeFactors(softmax, formula, weights);
  std::optional<Power> power = matchPower(softmax.powers);
  if (!power || !isFrom16To32Bits(weights->type) ||
      !isFrom16To32Bits(power->logits->type) ||
      !needsScores(formula, power->logits))
    return std::nullopt;
  softmax.logits = power->logits;
  softmax.rate = power->rate;

  for (const Node *reduction : formula.collect(Node::Reduce)) {
    const Node *term = reduction->operands[0];
    if (reduction->combiner == CombiningKind::ADD) {
      std::optional<Power> own = matchPower(stripRounding(term));
      if (!own || own->logits != softmax.logits || own->rate != softmax.rate ||
          !reduction->type.isF32())
        return std::nullopt;
      softmax.others.push_back(reduction);
      continue;
    }
    std::optional<Power> own = matchExponent({term, 1});
    double scale = 1;
    bool isUnscaled = !softmax.maximum && softmax.logits->type.isF32() &&
                      matchScale(softmax.logits, scale, 0x1p-20, 1) == term;
    if (!own || (own->logits != softmax.logits && !isUnscaled) ||
        !llvm::is_contained({CombiningKind::MAXIMUMF, CombiningKind::MAXNUMF},
                            reduction->combiner) ||
        (softmax.maximum && softmax.maximum->combiner != reduction->combiner))
      return std::nullopt;
    if (softmax.maximum)
      softmax.others.push_back(reduction);
    else if (term->isReduced)
      return std::nullopt;
    else
      softmax.maximum = reduction;
  }
  judge(softmax, *power, weights);
  if (softmax.floors.empty())
    findScalings(softmax, formula);
  return softmax;
}
