// Rewrites reductions to the form that tiles: `acc = op(acc, term)`, where `op`
// may be applied in any order and the term reads no accumulator.
//
// The hard case is an argmax, or its like. Each step compares a candidate
// with the best so far, and a winning step overwrites the other accumulators.
// The steps are not independent, but the last winner can be found by plain
// reductions: find where NaNs lie, the extreme among the steps that they leave
// in play, and the first or last position that equals it.

#include "Generics.h"
#include "raddle/Stages/Input/Passes.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/IRMapping.h"
#include "mlir/IR/Matchers.h"
#include "raddle/Core/Formula/LoopNest.h"
#include "llvm/ADT/TypeSwitch.h"

#include <map>

namespace mlir::raddle {
#define GEN_PASS_DEF_SPLITREDUCTIONS
#include "raddle/Stages/Input/Passes.h.inc"
} // namespace mlir::raddle

using namespace mlir;
using namespace mlir::raddle;

using arith::AtomicRMWKind;
using arith::CmpFPredicate;
using arith::CmpIPredicate;

/// The values of the body that depend on an accumulator.
static DenseSet<Value> findCarriedValues(linalg::GenericOp op) {
  DenseSet<Value> carried(llvm::from_range, op.getRegionOutputArgs());
  for (Operation &nested : op.getBody()->without_terminator())
    nested.walk([&](Operation *user) {
      if (llvm::any_of(user->getOperands(),
                       [&](Value value) { return carried.contains(value); }))
        carried.insert_range(nested.getResults());
    });
  return carried;
}

//===----------------------------------------------------------------------===//
// Sums
//===----------------------------------------------------------------------===//

/// Rewrites a step such as `acc - a`, `fma(a, b, acc)` or `(acc + a) + b` to
/// one addition to `acc`. Nothing else may read a partial sum, since those
/// change.
static void gatherTerms(Value accumulator, OpOperand &yielded,
                        const DenseSet<Value> &carried) {
  SmallVector<Operation *> chain;
  for (Value sum = accumulator; sum != yielded.get();) {
    if (!sum.hasOneUse())
      return;
    OpOperand &use = *sum.use_begin();
    Operation *step = use.getOwner();
    unsigned position = use.getOperandNumber();
    bool adds = isa<arith::AddFOp, arith::AddIOp>(step) ||
                (isa<arith::SubFOp, arith::SubIOp>(step) && position == 0) ||
                (isa<math::FmaOp>(step) && position == 2);
    if (!adds || step->getBlock() != accumulator.getParentBlock() ||
        llvm::any_of(step->getOperands(), [&](Value operand) {
          return operand != sum && carried.contains(operand);
        }))
      return;
    chain.push_back(step);
    sum = step->getResult(0);
  }
  if (chain.empty() || !yielded.get().hasOneUse() ||
      (chain.size() == 1 && isa<arith::AddFOp, arith::AddIOp>(chain[0])))
    return;

  ImplicitLocOpBuilder b(chain.back()->getLoc(), chain.back());
  ArithBuilder arithmetic(b, b.getLoc());
  Value total;
  for (Operation *step : chain) {
    Value term = step->getOperand(carried.contains(step->getOperand(0)));
    if (isa<math::FmaOp>(step))
      term = arithmetic.mul(term, step->getOperand(1));
    else if (isa<arith::SubFOp>(step))
      term = arith::NegFOp::create(b, term);
    else if (isa<arith::SubIOp>(step))
      term = arithmetic.sub(
          arith::ConstantOp::create(b, b.getZeroAttr(term.getType())), term);
    total = total ? arithmetic.add(total, term) : term;
  }
  chain.back()->getResult(0).replaceAllUsesWith(
      arithmetic.add(accumulator, total));
  for (Operation *step : llvm::reverse(chain))
    step->erase();
}

//===----------------------------------------------------------------------===//
// Recognising an argmax
//===----------------------------------------------------------------------===//

namespace {
/// How a candidate can relate to the best so far. A set of these says when a
/// condition holds, however the condition is spelt.
enum Cases : unsigned {
  Less = 1,
  Equal = 2,
  Greater = 4,
  NewNaN = 8,
  OldNaN = 16,
  BothNaN = 32,
  Ordered = Less | Equal | Greater,
  Unordered = NewNaN | OldNaN | BothNaN,
  Always = Ordered | Unordered,
};

/// What a NaN does to an argmax.
enum class NaNRule {
  /// NaN candidates lose. Against a NaN start, all do.
  Skipped,
  /// NaN candidates lose, and any number beats a NaN start.
  Beaten,
  /// As above, but that number does not count as a winner.
  Replaced,
  /// No step wins from the first NaN on.
  Stops,
  FirstWins,
  LastWins,
  /// Every step wins from the first NaN on.
  AllWin,
  /// A NaN wins, and so does the step after it.
  Restarts,
};

/// Who gets an accumulator when a candidate equals the best.
enum class TieRule {
  First,
  Last,
  /// The step with the lesser prize, as JAX has it for positions.
  Least,
  Greatest,
};

struct ArgMax {
  /// Succeeds if accumulator `number` of `op` holds the best of an argmax, and
  /// each other one is overwritten by its winners.
  LogicalResult match(linalg::GenericOp op, unsigned number,
                      const DenseSet<Value> &carried);

  bool isFloat() const { return isa<FloatType>(best.getType()); }

  Value best;
  Value candidate;
  /// The cases in which a step wins, ties aside.
  unsigned wins = 0;
  std::optional<bool> isUnsigned;
  NaNRule rule = NaNRule::Skipped;
  /// For each accumulator, what a winner writes. Null if `best` is updated by
  /// `keepBest`, which needs no winner.
  SmallVector<Value> prizes;
  SmallVector<TieRule> ties;
  /// Whether the earlier of two steps with equal keys wins.
  SmallVector<bool> keepsEqualKey;
  /// The accumulator whose prizes break ties, if one's do.
  std::optional<unsigned> key;
  std::optional<bool> isKeyUnsigned;
  AtomicRMWKind keepBest = AtomicRMWKind::maximumf;

private:
  std::optional<unsigned> evaluate(Value condition, int depth = 0);
  std::optional<unsigned> evaluateComparison(Operation *comparison,
                                             unsigned cases);
  std::optional<unsigned> matchUpdate(Operation *update);
  LogicalResult findNaNRule(unsigned replaces);
  /// Gives the cases in which `condition` holds, ties aside.
  std::optional<unsigned> matchTies(Value condition, bool inverted);

  ValueRange accumulators;
  /// How the key's prize is taken to compare with its accumulator.
  Cases keyOrder = Equal;
};
} // namespace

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

//===----------------------------------------------------------------------===//
// Splitting an argmax
//===----------------------------------------------------------------------===//

namespace {
/// One step of the original loops, inside a new reduction.
struct Step {
  Value operator[](Value value) const { return values.lookupOrDefault(value); }

  /// The original body's values, and the elements of earlier results.
  IRMapping values;
  /// How many steps came before it.
  Value position;
};

class ArgMaxSplitter {
public:
  ArgMaxSplitter(linalg::GenericOp op, const ArgMax &argmax,
                 const DenseSet<Value> &carried);

  SmallVector<Value> buildResults();

private:
  using TermFn = function_ref<Value(const Step &)>;

  /// Folds `term` over the original loops, into `init` or the identity.
  Value reduce(AtomicRMWKind kind, Type type, TermFn term, Value init = {});
  /// The first or last position where `holds`. If none, it is negative.
  Value findPosition(bool last, TermFn holds);
  void findExtreme();
  Value isInPlay(const Step &step);
  /// Whether the step has the extreme, and the extreme key if `byKey`.
  Value isAtTop(const Step &step, bool byKey);
  Value beatsStart(const Step &found, unsigned number);
  Value chooseWinner(const Step &found, Value beatsStart, Value atTop);
  Value findWinner(unsigned number);
  Value buildPrize(Value prize, Value init, Value winner);

  Value getStart(Value accumulator) {
    return op->getOperand(cast<BlockArgument>(accumulator).getArgNumber());
  }
  Value getConstant(int64_t value) {
    return arith::ConstantIntOp::create(b, positionType, value);
  }
  Value getIdentity(AtomicRMWKind kind, Type type);
  Value isNaN(Value x) {
    return arith::CmpFOp::create(b, CmpFPredicate::UNO, x, x);
  }
  Value compare(Value lhs, CmpIPredicate predicate, Value rhs) {
    return arith::CmpIOp::create(b, predicate, lhs, rhs);
  }
  Value exists(Value position) {
    return compare(position, CmpIPredicate::sge, getConstant(0));
  }
  Value select(Value condition, Value ifTrue, Value ifFalse) {
    return arith::SelectOp::create(b, condition, ifTrue, ifFalse);
  }

  linalg::GenericOp op;
  const ArgMax &argmax;
  const DenseSet<Value> &carried;
  ImplicitLocOpBuilder b;
  AffineMap outputMap;
  /// Each reduced loop, outermost first, with its extent.
  SmallVector<std::pair<unsigned, Value>> reducedLoops;
  Value stepCount;
  Type positionType;
  /// The results so far. Each new reduction may read them.
  SmallVector<Value> earlier;
  /// The position that the NaN rule needs, the best of the steps in play, and
  /// the best key among those.
  Value marker, extreme, topKey;
  /// The last winning step, for each way to break ties.
  std::map<std::pair<TieRule, bool>, Value> winners;
};
} // namespace

ArgMaxSplitter::ArgMaxSplitter(linalg::GenericOp op, const ArgMax &argmax,
                               const DenseSet<Value> &carried)
    : op(op), argmax(argmax), carried(carried), b(op.getLoc(), op),
      outputMap(op.getIndexingMapsArray().back()) {
  stepCount = arith::ConstantIndexOp::create(b, 1);
  for (unsigned loop = 0; loop < op.getNumLoops(); ++loop) {
    if (outputMap.isFunctionOfDim(loop))
      continue;
    Value extent = emitTripCount(b, op, loop);
    reducedLoops.emplace_back(loop, extent);
    stepCount = b.createOrFold<arith::MulIOp>(stepCount, extent);
  }
  std::optional<int64_t> steps = getConstantIntValue(stepCount);
  positionType = b.getIntegerType(steps && llvm::isInt<32>(*steps) ? 32 : 64);
}

Value ArgMaxSplitter::getIdentity(AtomicRMWKind kind, Type type) {
  if (!type.isIndex())
    return arith::getIdentityValue(kind, type, b, b.getLoc());
  return arith::IndexCastOp::create(b, type, getIdentity(kind, b.getI64Type()));
}

Value ArgMaxSplitter::reduce(AtomicRMWKind kind, Type type, TermFn term,
                             Value init) {
  if (!init)
    init = buildFill(b, getIdentity(kind, type),
                     buildEmptyLike(b, op.getDpsInits()[0], type));
  SmallVector<Value> inputs = op.getDpsInputs();
  SmallVector<AffineMap> maps = op.getIndexingMapsArray();
  maps.truncate(inputs.size());
  llvm::append_range(inputs, earlier);
  maps.resize(inputs.size() + 1, outputMap);
  return buildGeneric(b, inputs, init, maps, [&](ValueRange elements) {
    Step step;
    step.values.map(op.getRegionInputArgs(), elements);
    step.values.map(earlier, elements.drop_front(op.getNumDpsInputs()));
    for (Operation &nested : op.getBody()->without_terminator())
      if (nested.getNumResults() && !carried.contains(nested.getResult(0)))
        b.clone(nested, step.values);
    Value position = arith::ConstantIndexOp::create(b, 0);
    for (auto [loop, extent] : reducedLoops)
      position = b.createOrFold<arith::AddIOp>(
          linalg::IndexOp::create(b, loop),
          b.createOrFold<arith::MulIOp>(position, extent));
    step.position = arith::IndexCastOp::create(b, positionType, position);
    return arith::getReductionOp(kind, b, b.getLoc(), elements.back(),
                                 term(step));
  });
}

Value ArgMaxSplitter::findPosition(bool last, TermFn holds) {
  AtomicRMWKind kind = last ? AtomicRMWKind::maxs : AtomicRMWKind::minu;
  earlier.push_back(reduce(kind, positionType, [&](const Step &step) {
    return select(holds(step), step.position, getConstant(-1));
  }));
  return earlier.back();
}

static CmpIPredicate getGreater(bool isUnsigned, bool orEqual) {
  if (isUnsigned)
    return orEqual ? CmpIPredicate::uge : CmpIPredicate::ugt;
  return orEqual ? CmpIPredicate::sge : CmpIPredicate::sgt;
}

Value ArgMaxSplitter::beatsStart(const Step &found, unsigned number) {
  Value start = found[getStart(argmax.best)];
  Value high = argmax.wins & Greater ? found[extreme] : start;
  Value low = argmax.wins & Greater ? start : found[extreme];
  auto beats = [&](bool tieWins) -> Value {
    if (argmax.isFloat())
      return arith::CmpFOp::create(
          b, tieWins ? CmpFPredicate::OGE : CmpFPredicate::OGT, high, low);
    return compare(high, getGreater(*argmax.isUnsigned, tieWins), low);
  };
  TieRule tie = argmax.ties[number];
  if (tie < TieRule::Least)
    return beats(tie == TieRule::Last);
  Value keys[] = {found[topKey], found[op.getDpsInits()[*argmax.key]]};
  Value hasBetterKey =
      compare(keys[tie == TieRule::Least],
              getGreater(*argmax.isKeyUnsigned, !argmax.keepsEqualKey[number]),
              keys[tie != TieRule::Least]);
  Value withTies = beats(true);
  return select(hasBetterKey, withTies, beats(false));
}

/// Gives the position of the last winning step, or a negative one.
Value ArgMaxSplitter::chooseWinner(const Step &found, Value beatsStart,
                                   Value atTop) {
  Value none = getConstant(-1);
  Value usual = select(beatsStart, atTop, none);
  if (argmax.rule == NaNRule::Skipped || argmax.rule == NaNRule::Stops)
    return usual;
  Value startsNaN = isNaN(found[getStart(argmax.best)]);
  if (argmax.rule == NaNRule::Beaten)
    return select(startsNaN, atTop, usual);
  Value mark = found[marker];
  switch (argmax.rule) {
  case NaNRule::Replaced:
    return select(startsNaN,
                  select(compare(atTop, CmpIPredicate::eq, mark), none, atTop),
                  usual);
  case NaNRule::FirstWins:
    return select(startsNaN, none, select(exists(mark), mark, usual));
  case NaNRule::LastWins:
    return select(exists(mark), mark, usual);
  case NaNRule::AllWin: {
    Value last = arith::AddIOp::create(
        b, arith::IndexCastOp::create(b, positionType, stepCount), none);
    return select(startsNaN, last, select(exists(mark), last, usual));
  }
  default:
    return select(exists(mark), select(exists(atTop), atTop, mark),
                  select(startsNaN, atTop, usual));
  }
}

Value ArgMaxSplitter::isInPlay(const Step &step) {
  if (argmax.rule == NaNRule::Stops)
    return compare(step.position, CmpIPredicate::ult, step[marker]);
  if (argmax.rule == NaNRule::Restarts)
    return compare(step.position, CmpIPredicate::sgt, step[marker]);
  if (Value x = step[argmax.candidate]; argmax.isFloat())
    return arith::CmpFOp::create(b, CmpFPredicate::ORD, x, x);
  return arith::ConstantIntOp::create(b, 1, /*width=*/1);
}

Value ArgMaxSplitter::isAtTop(const Step &step, bool byKey) {
  Value x = step[argmax.candidate];
  Value holds = argmax.isFloat() ? arith::CmpFOp::create(b, CmpFPredicate::OEQ,
                                                         x, step[extreme])
                                 : compare(x, CmpIPredicate::eq, step[extreme]);
  holds = arith::AndIOp::create(b, holds, isInPlay(step));
  if (!byKey)
    return holds;
  return arith::AndIOp::create(b, holds,
                               compare(step[argmax.prizes[*argmax.key]],
                                       CmpIPredicate::eq, step[topKey]));
}

void ArgMaxSplitter::findExtreme() {
  NaNRule rule = argmax.rule;
  Value candidate = argmax.candidate;
  if (rule == NaNRule::Replaced)
    marker = findPosition(/*last=*/false,
                          [&](const Step &step) { return isInPlay(step); });
  else if (rule != NaNRule::Skipped && rule != NaNRule::Beaten)
    marker =
        findPosition(rule == NaNRule::LastWins || rule == NaNRule::Restarts,
                     [&](const Step &step) { return isNaN(step[candidate]); });

  AtomicRMWKind kind = argmax.keepBest;
  if (argmax.isFloat())
    kind = argmax.wins & Greater ? AtomicRMWKind::maximumf
                                 : AtomicRMWKind::minimumf;
  auto findBest = [&](Value value, TermFn counts) {
    return earlier.emplace_back(
        reduce(kind, value.getType(), [&](const Step &step) {
          Value holds = counts(step);
          return select(holds, step[value], getIdentity(kind, value.getType()));
        }));
  };
  extreme =
      findBest(candidate, [&](const Step &step) { return isInPlay(step); });
  if (!argmax.key)
    return;
  if (argmax.ties[*argmax.key] == TieRule::Least)
    kind = *argmax.isKeyUnsigned ? AtomicRMWKind::minu : AtomicRMWKind::mins;
  else
    kind = *argmax.isKeyUnsigned ? AtomicRMWKind::maxu : AtomicRMWKind::maxs;
  topKey = findBest(argmax.prizes[*argmax.key], [&](const Step &step) {
    return isAtTop(step, /*byKey=*/false);
  });
}

/// Gives the position of the last step that wins accumulator `number`.
Value ArgMaxSplitter::findWinner(unsigned number) {
  TieRule tie = argmax.ties[number];
  bool last = !argmax.keepsEqualKey[number];
  Value &winner = winners[{tie, last}];
  if (winner)
    return winner;
  earlier = {marker, extreme, topKey};
  llvm::erase(earlier, Value());
  Value top = findPosition(last, [&](const Step &step) {
    return isAtTop(step, /*byKey=*/tie >= TieRule::Least);
  });
  Value start = getStart(argmax.best);
  SmallVector<Value> inputs = earlier;
  inputs.push_back(start);
  if (argmax.key)
    inputs.push_back(op.getDpsInits()[*argmax.key]);
  return winner = buildMap(b, inputs, buildEmptyLike(b, start, positionType),
                           [&](ValueRange elements) {
                             Step found;
                             found.values.map(inputs, elements);
                             return chooseWinner(
                                 found, beatsStart(found, number), found[top]);
                           });
}

/// The value of `prize` at the step `winner`, or `init` where no step won.
Value ArgMaxSplitter::buildPrize(Value prize, Value init, Value winner) {
  Type type = prize.getType();
  auto cast = prize.getDefiningOp<arith::IndexCastOp>();
  auto index = (cast ? cast.getIn() : prize).getDefiningOp<linalg::IndexOp>();
  bool isPosition = index && reducedLoops.size() == 1 &&
                    index.getDim() == reducedLoops[0].first;
  Value won = winner;
  if (!isPosition) {
    AtomicRMWKind kind =
        isa<FloatType>(type) ? AtomicRMWKind::maximumf : AtomicRMWKind::maxu;
    won = reduce(kind, type, [&](const Step &step) {
      return select(compare(step.position, CmpIPredicate::eq, step[winner]),
                    step[prize], getIdentity(kind, type));
    });
  }
  return buildMap(
      b, {winner, won, init}, buildEmptyLike(b, init, type), [&](ValueRange x) {
        Value value =
            getValueOrCreateCastToIndexLike(b, b.getLoc(), type, x[1]);
        return select(exists(x[0]), value, x[2]);
      });
}

SmallVector<Value> ArgMaxSplitter::buildResults() {
  findExtreme();
  SmallVector<Value> winnerOf;
  for (auto [number, prize] : llvm::enumerate(argmax.prizes))
    winnerOf.push_back(prize ? findWinner(number) : Value());
  earlier = llvm::to_vector(llvm::make_second_range(winners));
  SmallVector<Value> results;
  for (auto [prize, init, winner] :
       llvm::zip(argmax.prizes, op.getDpsInits(), winnerOf)) {
    if (prize) {
      results.push_back(buildPrize(prize, init, winner));
      continue;
    }
    results.push_back(reduce(
        argmax.keepBest, argmax.best.getType(),
        [&](const Step &step) { return step[argmax.candidate]; }, init));
  }
  return results;
}

static bool hasIdentities(Value accumulator) {
  auto type = dyn_cast<FloatType>(accumulator.getType());
  return !type || APFloat::semanticsHasInf(type.getFloatSemantics());
}

/// Whether the accumulators of `op` share one position in its loops, and its
/// body may run several times.
static bool isSplittable(linalg::GenericOp op) {
  SmallVector<AffineMap> maps = op.getIndexingMapsArray();
  return !isInParallelRegion(op) && isMemoryEffectFree(op) &&
         llvm::all_of(op.getRegionOutputArgs(), hasIdentities) &&
         llvm::all_equal(ArrayRef(maps).take_back(op.getNumDpsInits())) &&
         llvm::all_of(op.getDpsInitsMutable(),
                      [&](OpOperand &init) { return coversOutput(op, init); });
}

static void splitReduction(linalg::GenericOp op) {
  if (op.getNumReductionLoops() == 0 || op.getNumResults() == 0 ||
      !op.hasPureTensorSemantics())
    return;
  for (auto [accumulator, yielded] :
       llvm::zip(op.getRegionOutputArgs(),
                 op.getBody()->getTerminator()->getOpOperands()))
    gatherTerms(accumulator, yielded, findCarriedValues(op));

  if (!isSplittable(op))
    return;
  DenseSet<Value> carried = findCarriedValues(op);
  for (unsigned number = 0; number < op.getNumResults(); ++number) {
    ArgMax argmax;
    if (failed(argmax.match(op, number, carried)))
      continue;
    op.replaceAllUsesWith(ArgMaxSplitter(op, argmax, carried).buildResults());
    return op.erase();
  }
}

namespace {
struct SplitReductions : raddle::impl::SplitReductionsBase<SplitReductions> {
  void runOnOperation() override { getOperation().walk(splitReduction); }
};
} // namespace
