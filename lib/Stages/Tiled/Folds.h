// Folds the reductions of one walk: a tile at a time, and then the tiles'
// totals. Core/Formula/Walks.h says what makes a fold online.

#ifndef RADDLE_LIB_STAGES_TILED_FOLDS_H
#define RADDLE_LIB_STAGES_TILED_FOLDS_H

#include "TileEmitter.h"
#include "raddle/Core/Formula/Walks.h"

namespace mlir::raddle {

/// A tile, or a column, for each fold of a walk.
using Totals = SmallVector<Value>;

/// The reduction's terms in the current tile, with identities where it has
/// none.
Value emitTerms(TileEmitter &emitter, const Node *reduction);
Value foldColumns(TileEmitter &emitter, const Node *reduction, Value tile);

class OnlineFolds {
public:
  OnlineFolds(TileEmitter &emitter, const Walk &walk)
      : emitter(emitter), b(emitter.b), walk(walk) {}

  /// As if the current tile were all of the row.
  Totals foldTerms();
  /// Each column of `parts` is the totals of some part of the row.
  Totals foldParts(Totals parts);
  Totals merge(Totals lhs, Totals rhs);
  /// Makes the totals of the whole row the values of their reductions.
  void define(Totals totals);

private:
  Value emitExtreme(const Extreme &extreme, ArrayRef<Value> totals);
  /// What fold `number` of `part` adds to a row whose extremes are `whole`'s.
  Value rebase(size_t number, ArrayRef<Value> part, ArrayRef<Value> whole);
  Value isEqual(Value lhs, Value rhs);
  Value select(Value condition, Value ifTrue, Value ifFalse);
  Value getFloat(Type type, double value);

  TileEmitter &emitter;
  ImplicitLocOpBuilder &b;
  const Walk &walk;
};

} // namespace mlir::raddle

#endif // RADDLE_LIB_STAGES_TILED_FOLDS_H
