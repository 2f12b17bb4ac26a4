#include "ArgMax.h"
#include "Generics.h"

#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/IR/IRMapping.h"
#include "raddle/Core/Formula/LoopNest.h"
#include <map>

using namespace mlir;
using namespace mlir::raddle;
using namespace mlir::raddle::argmax;
using arith::AtomicRMWKind;
using arith::CmpFPredicate;
using arith::CmpIPredicate;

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

SmallVector<Value> raddle::splitArgMax(linalg::GenericOp op,
                                       const ArgMax &argmax,
                                       const DenseSet<Value> &carried) {
  return ArgMaxSplitter(op, argmax, carried).buildResults();
}
