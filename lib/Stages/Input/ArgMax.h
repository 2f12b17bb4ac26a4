// An argmax, or its like. Each step compares a candidate
// with the best so far, and a winning step overwrites the other accumulators.
// The steps are not independent, but the last winner can be found by plain
// reductions: find where NaNs lie, the extreme among the steps that they leave
// in play, and the first or last position that equals it.

#ifndef RADDLE_LIB_STAGES_INPUT_ARGMAX_H
#define RADDLE_LIB_STAGES_INPUT_ARGMAX_H

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"

namespace mlir::raddle {

/// How a candidate can relate to the best so far. A set of these says when a
/// condition holds, however the condition is spelt.
namespace argmax {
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
} // namespace argmax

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
  arith::AtomicRMWKind keepBest = arith::AtomicRMWKind::maximumf;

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
  argmax::Cases keyOrder = argmax::Equal;
};

/// The results of `op`, from reductions that may each run in any order.
SmallVector<Value> splitArgMax(linalg::GenericOp op, const ArgMax &argmax,
                               const DenseSet<Value> &carried);

} // namespace mlir::raddle

#endif // RADDLE_LIB_STAGES_INPUT_ARGMAX_H
