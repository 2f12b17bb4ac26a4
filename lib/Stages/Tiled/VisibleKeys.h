// Which keys a tile of attention's rows sees, worked out before its walk: those
// that any row sees must be visited, and those that all see need no mask.

#ifndef RADDLE_LIB_STAGES_TILED_VISIBLEKEYS_H
#define RADDLE_LIB_STAGES_TILED_VISIBLEKEYS_H

#include "TileEmitter.h"

namespace mlir::raddle {

class VisibleKeys {
public:
  /// At the emitter's window of rows, for tiles of `size` keys.
  VisibleKeys(TileEmitter &emitter, const Attention &attention, int64_t size);

  /// How many tiles the walk visits.
  const Poly &countSteps() const { return steps; }

  struct Step {
    Window window;
    /// Whether all of the window is live. Null if that always holds.
    Value isWhole;
    /// For each of the attention's masks, whether it keeps all of the tile.
    /// Null if that is never known.
    SmallVector<Value, 1> isInside;
  };
  Step locate(const Poly &number);

private:
  /// As indices, within a period.
  struct Range {
    Value from, to;
  };
  /// A limit as `sign * (key / grain) + rest >= 0`.
  struct Solved {
    int64_t sign;
    Poly grain, rest;
  };

  std::optional<Solved> solve(const KeyLimit &limit);
  std::optional<Poly> bound(const Poly &position, bool isUpper);
  Value emitWide(const Poly &position);
  /// The most that `rest` and the data are in any row, or the least.
  Value emitSlack(const KeyLimit &limit, const Poly &rest, bool isMost);
  /// The keys that some row may see, or that all do. Nothing if unknown.
  std::optional<Range> findRange(ArrayRef<KeyLimit> limits, bool isForAny);
  std::optional<Range> findVisited(const Attention &attention);

  TileEmitter &emitter;
  ImplicitLocOpBuilder &b;
  IndexSpace &space;
  const Domain &domain;
  int64_t size;
  /// The masks repeat after this many keys, where K runs over grouped heads
  /// too.
  Poly period;
  Poly first, stepsPerPeriod, steps;
  SmallVector<std::optional<Range>, 1> insides;
};

} // namespace mlir::raddle

#endif // RADDLE_LIB_STAGES_TILED_VISIBLEKEYS_H
