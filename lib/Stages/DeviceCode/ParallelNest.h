// Loops whose iterations may run in any order, and at the same time.

#ifndef RADDLE_LIB_STAGES_DEVICECODE_PARALLELNEST_H
#define RADDLE_LIB_STAGES_DEVICECODE_PARALLELNEST_H

#include "mlir/Interfaces/LoopLikeInterface.h"
#include "raddle/Core/Analysis/Buffers.h"

namespace mlir::raddle {

/// Parallel loops around each other, with only pure ops and guards between
/// them. Their iterations are its points, numbered with the innermost loop
/// fastest.
class ParallelNest {
public:
  struct Axis {
    Value countTrips(ImplicitLocOpBuilder &b) const;

    Value variable;
    OpFoldResult first, end, step;
  };

  explicit ParallelNest(ArrayRef<Operation *> loops) : loops(loops) {}
  explicit ParallelNest(Operation *loop) : loops{loop} {}
  /// The nest that starts at `op`. An scf.for counts if that can be proved.
  static std::optional<ParallelNest> match(Operation *op,
                                           const BufferAliases &aliases);

  Operation *getRoot() const { return loops.front(); }
  Block &getBody() const { return loops.back()->getRegion(0).front(); }
  /// The slowest first.
  SmallVector<Axis> getAxes() const;
  /// The code of one point.
  SmallVector<Operation *> getOps() const;
  /// The most points that it can have, if that is known.
  std::optional<int64_t> boundPoints() const;
  Value countPoints(ImplicitLocOpBuilder &b) const;

  /// Moves the code of `point` to the builder's place, and erases the nest.
  void inlineAt(ImplicitLocOpBuilder &b, Value point);
  /// Replaces the nest with a loop, at the builder's place, over the points
  /// `first`, `first + stride` and so on.
  Operation *spread(ImplicitLocOpBuilder &b, Value first, Value stride);

private:
  SmallVector<Operation *> loops;
};

/// Whether `root` has no effect but those of the assertions that `isIgnored`.
bool onlyAsserts(Operation *root, function_ref<bool(Operation *)> isIgnored);

/// Whether `op` is an scf.forall that has a mapping.
bool isMapped(Operation *op);
bool isMappedToBlocks(Operation *op);

/// The largest value that the index `size` can have, if that is known.
std::optional<int64_t> findUpperBound(OpFoldResult size);

} // namespace mlir::raddle

#endif // RADDLE_LIB_STAGES_DEVICECODE_PARALLELNEST_H
