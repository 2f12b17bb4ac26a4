// Recognises an argmax by when its conditions hold, however they are spelt.

#include "ArgMax.h"

#include "mlir/IR/Matchers.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace mlir::raddle;
using namespace mlir::raddle::argmax;
using arith::AtomicRMWKind;

/// `cases` is when `comparison` holds if its operands are candidate and best.
std::optional<unsigned> ArgMax::evaluateComparison(Operation *comparison,
                                                   unsigned cases) {
  Value lhs = comparison->getOperand(0);
  Value rhs = comparison->getOperand(1);
  if (lhs == candidate && rhs == best)
    return cases;
  if (lhs == best && rhs == candidate)
    return (cases & ~(Less | Greater)) | (cases & Less ? Greater : 0) |
           (cases & Greater ? Less : 0);
  if (lhs != rhs || (lhs != best && lhs != candidate))
    return std::nullopt;
  unsigned isNaN = BothNaN | (lhs == best ? OldNaN : NewNaN);
  return (cases & BothNaN ? isNaN : 0) | (cases & Equal ? Always ^ isNaN : 0);
}

std::optional<unsigned> ArgMax::evaluate(Value condition, int depth) {
  constexpr int kMaxDepth = 6;
  Operation *op = condition.getDefiningOp();
  if (!op || depth > kMaxDepth)
    return std::nullopt;
  if (matchPattern(condition, m_One()))
    return Always;
  if (matchPattern(condition, m_Zero()))
    return 0;

  if (auto compare = dyn_cast<arith::CmpFOp>(op)) {
    auto holds = [&](double lhs, double rhs) {
      return arith::applyCmpPredicate(compare.getPredicate(), APFloat(lhs),
                                      APFloat(rhs));
    };
    return evaluateComparison(
        op, (holds(0, 1) ? Less : 0) | (holds(0, 0) ? Equal : 0) |
                (holds(1, 0) ? Greater : 0) | (holds(NAN, 0) ? Unordered : 0));
  }
  if (auto compare = dyn_cast<arith::CmpIOp>(op)) {
    auto holds = [&](int64_t lhs, int64_t rhs) {
      return arith::applyCmpPredicate(compare.getPredicate(),
                                      APInt(64, lhs, /*isSigned=*/true),
                                      APInt(64, rhs, /*isSigned=*/true));
    };
    std::optional<bool> isPrizeFirst;
    for (auto [number, accumulator, prize] :
         llvm::enumerate(accumulators, prizes)) {
      if (accumulator == best || key.value_or(number) != number ||
          !llvm::is_contained(op->getOperands(), accumulator) ||
          !llvm::is_contained(op->getOperands(), prize))
        continue;
      key = number;
      isPrizeFirst = compare.getLhs() == prize;
    }
    if (holds(0, 1) != holds(1, 0)) {
      bool comparesUnsigned = holds(-1, 0) == holds(1, 0);
      std::optional<bool> &known = isPrizeFirst ? isKeyUnsigned : isUnsigned;
      if (known.value_or(comparesUnsigned) != comparesUnsigned)
        return std::nullopt;
      known = comparesUnsigned;
    }
    if (isPrizeFirst) {
      int64_t prize = (keyOrder == Greater) - (keyOrder == Less);
      return (*isPrizeFirst ? holds(prize + 1, 1) : holds(1, prize + 1))
                 ? Always
                 : 0;
    }
    return evaluateComparison(op, (holds(0, 1) ? Less : 0) |
                                      (holds(0, 0) ? Equal : 0) |
                                      (holds(1, 0) ? Greater : 0));
  }

  if (!isa<arith::AndIOp, arith::OrIOp, arith::XOrIOp>(op))
    return std::nullopt;
  std::optional<unsigned> lhs = evaluate(op->getOperand(0), depth + 1);
  std::optional<unsigned> rhs = evaluate(op->getOperand(1), depth + 1);
  if (!lhs || !rhs)
    return std::nullopt;
  if (isa<arith::AndIOp>(op))
    return *lhs & *rhs;
  return isa<arith::OrIOp>(op) ? *lhs | *rhs : *lhs ^ *rhs;
}

/// For a maximum or minimum op: the cases in which it gives the candidate.
std::optional<unsigned> ArgMax::matchUpdate(Operation *update) {
  auto is = [&](AtomicRMWKind kind, unsigned cases) {
    keepBest = kind;
    if (!isFloat())
      isUnsigned = kind == AtomicRMWKind::maxu || kind == AtomicRMWKind::minu;
    return cases;
  };
  using Kind = AtomicRMWKind;
  return TypeSwitch<Operation *, std::optional<unsigned>>(update)
      .Case([&](arith::MaximumFOp) {
        return is(Kind::maximumf, Greater | NewNaN);
      })
      .Case(
          [&](arith::MinimumFOp) { return is(Kind::minimumf, Less | NewNaN); })
      .Case(
          [&](arith::MaxNumFOp) { return is(Kind::maxnumf, Greater | OldNaN); })
      .Case([&](arith::MinNumFOp) { return is(Kind::minnumf, Less | OldNaN); })
      .Case([&](arith::MaxSIOp) { return is(Kind::maxs, Greater); })
      .Case([&](arith::MinSIOp) { return is(Kind::mins, Less); })
      .Case([&](arith::MaxUIOp) { return is(Kind::maxu, Greater); })
      .Case([&](arith::MinUIOp) { return is(Kind::minu, Less); })
      .Default([](Operation *) { return std::nullopt; });
}

/// `replaces` is the cases in which the candidate becomes the best.
LogicalResult ArgMax::findNaNRule(unsigned replaces) {
  struct Row {
    unsigned replaces, wins;
    NaNRule rule;
  };
  static constexpr Row rows[] = {
      {0, 0, NaNRule::Skipped},
      {OldNaN, OldNaN, NaNRule::Beaten},
      {OldNaN, 0, NaNRule::Replaced},
      {NewNaN, 0, NaNRule::Stops},
      {NewNaN, NewNaN, NaNRule::FirstWins},
      {NewNaN, NewNaN | BothNaN, NaNRule::LastWins},
      {NewNaN, Unordered, NaNRule::AllWin},
      {NewNaN | OldNaN, Unordered, NaNRule::Restarts}};
  for (const Row &row : rows) {
    if (row.replaces == (replaces & (NewNaN | OldNaN)) &&
        row.wins == (wins & Unordered)) {
      rule = row.rule;
      return success();
    }
  }
  return failure();
}

std::optional<unsigned> ArgMax::matchTies(Value condition, bool inverted) {
  std::optional<unsigned> common;
  unsigned winningKeys = 0;
  for (Cases order : {Less, Equal, Greater}) {
    keyOrder = order;
    std::optional<unsigned> cases = evaluate(condition);
    if (!cases)
      return std::nullopt;
    *cases = (inverted ? ~*cases : *cases) & (isFloat() ? Always : Ordered);
    winningKeys |= *cases & Equal ? order : 0;
    if (common.value_or(*cases & ~Equal) != (*cases & ~Equal))
      return std::nullopt;
    common = *cases & ~Equal;
  }
  if (winningKeys == 0 || winningKeys == Ordered)
    ties.push_back(winningKeys == 0 ? TieRule::First : TieRule::Last);
  else if (unsigned side = winningKeys & ~Equal;
           side == Less || side == Greater)
    ties.push_back(side == Less ? TieRule::Least : TieRule::Greatest);
  else
    return std::nullopt;
  keepsEqualKey.push_back(!(winningKeys & Equal));
  return common;
}

LogicalResult ArgMax::match(linalg::GenericOp op, unsigned number,
                            const DenseSet<Value> &carried) {
  Operation *yield = op.getBody()->getTerminator();
  best = op.getRegionOutputArgs()[number];
  Operation *update = yield->getOperand(number).getDefiningOp();
  if (!update || update->getNumOperands() < 2)
    return failure();
  ValueRange pair = update->getOperands().take_back(2);
  if (!llvm::is_contained(pair, best))
    return failure();
  candidate = pair[pair[0] == best];
  std::optional<unsigned> replaces = matchUpdate(update);

  accumulators = op.getRegionOutputArgs();
  for (auto [accumulator, next] :
       llvm::zip(accumulators, yield->getOperands())) {
    Value &prize = prizes.emplace_back();
    if (accumulator == best && replaces)
      continue;
    auto select = next.getDefiningOp<arith::SelectOp>();
    if (!select || !accumulator.getType().isSignlessIntOrIndexOrFloat() ||
        !llvm::is_contained(select->getOperands().drop_front(), accumulator))
      return failure();
    prize = select->getOperand(select.getTrueValue() == accumulator ? 2 : 1);
    if (carried.contains(prize))
      return failure();
  }
  std::optional<unsigned> common;
  for (auto [prize, next] : llvm::zip(prizes, yield->getOperands())) {
    if (!prize) {
      ties.push_back(TieRule::First);
      keepsEqualKey.push_back(true);
      continue;
    }
    auto select = next.getDefiningOp<arith::SelectOp>();
    std::optional<unsigned> cases =
        matchTies(select.getCondition(), select.getTrueValue() != prize);
    if (!cases || common.value_or(*cases) != *cases)
      return failure();
    common = cases;
  }
  // The key must keep the extreme prize itself, for the others to follow it.
  if (llvm::any_of(ties, [&](TieRule tie) {
        return tie >= TieRule::Least && tie != ties[*key];
      }))
    return failure();
  if (key && ties[*key] < TieRule::Least)
    key.reset();
  if (!common || carried.contains(candidate))
    return failure();

  wins = *common;
  unsigned direction = wins & (Less | Greater);
  if ((direction != Less && direction != Greater) ||
      (replaces.value_or(wins) & (Less | Greater)) != direction)
    return failure();
  // Under these two rules the key may be that of another step than the best.
  if (isFloat())
    return success(
        succeeded(findNaNRule(replaces.value_or(wins))) &&
        !(key && (rule == NaNRule::Replaced || rule == NaNRule::AllWin)));
  // Equal integers are the same, so their best needs no winner.
  prizes[number] = nullptr;
  if (direction == Greater)
    keepBest = *isUnsigned ? AtomicRMWKind::maxu : AtomicRMWKind::maxs;
  else
    keepBest = *isUnsigned ? AtomicRMWKind::minu : AtomicRMWKind::mins;
  return success();
}
