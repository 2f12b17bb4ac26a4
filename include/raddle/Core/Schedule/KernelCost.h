// The launches that a schedule makes of a kernel, as the cost model sees them.

#ifndef RADDLE_CORE_SCHEDULE_KERNELCOST_H
#define RADDLE_CORE_SCHEDULE_KERNELCOST_H

#include "raddle/Core/Formula/Walks.h"
#include "raddle/Core/Schedule/Choice.h"
#include "raddle/Core/Schedule/Cost.h"

namespace mlir::raddle {

/// A size for each of a kernel's axes.
using Extents = SmallVector<double, 5>;

/// How a reduction that is not resident goes about its rows. The tiler does
/// what the model has counted.
struct WalkPlan {
  WalkPlan(const Formula &formula, Accesses &accesses);

  bool readsOnce() const { return walks.size() == 1 && !storedColumns; }
  /// Whether each block of a split folds the parts of the walks before by
  /// itself, since they are few beside its tile. Else a launch does that for
  /// all.
  bool refoldsParts(const Choice &choice) const {
    return 4 * choice.split <= choice.getSize(Column);
  }
  /// The rows and parts of a tile of partial results.
  std::array<int64_t, 2> getPartsTile(const Choice &choice) const;

  Coalescing coalescing;
  SmallVector<Walk> walks;
  /// Whether the first walk stores all that spans the columns.
  bool storesEarly = false;
  /// Else the length of a last walk that does, if there is anything to store.
  std::optional<Poly> storedColumns;
};

class KernelCost {
public:
  explicit KernelCost(const Problem &problem)
      : KernelCost(problem, problem.accesses.getMainCoalescing()) {}
  KernelCost(const Problem &problem, Coalescing coalescing);

  /// Of a reduction.
  const WalkPlan &getPlan() const { return *plan; }
  /// With kUsualSize for each dynamic size.
  Extents getUsualExtents() const;
  Cost estimate(const Choice &choice, const Extents &extents) const;
  /// Of a contraction whose operands and results are in L2.
  Cost estimateFromCache(const Choice &choice, const Extents &extents) const {
    return estimateProducts(choice, extents, /*isCached=*/true);
  }
  /// The first of the cheapest, by their geometric mean over `cases`.
  const Choice &findCheapest(ArrayRef<Choice> choices,
                             ArrayRef<Extents> cases) const;

private:
  /// What a thread does for each point.
  struct Profile {
    double instructions = 0, reductions = 0;
    /// All accesses, and those that stream through memory.
    double loads = 0, streams = 0, stores = 0;
    double loadedBytes = 0, storedBytes = 0;
    /// The instructions whose results are the same in every row.
    double sharedByRows = 0;
  };

  /// How a tile lies over the threads.
  struct Spread {
    double elements, rows;
    /// The lanes, and the warps, that share a row.
    double lanes, warps;
  };

  const Spread &getSpread(const Choice &choice) const;
  Profile profile(ArrayRef<const Node *> reductions, bool stores) const;
  /// A launch in which each block walks over `columns`.
  Grid walk(const Choice &choice, const Profile &each, const Extents &extents,
            double parts) const;
  double countFoldInstructions(const Choice &choice) const;
  Cost estimateMap(const Choice &choice, const Extents &extents) const;
  Cost estimateReduction(const Choice &choice, const Extents &extents) const;
  Cost estimateSplit(const Choice &choice, const Extents &extents) const;

  // ProductCost.cpp
  struct Step;
  Step describeStep(const Choice &choice, const Products &products) const;
  /// What a persistent block takes for each of its tiles, on average.
  double timeTile(const Choice &choice, const Step &step, double steps,
                  double tiles) const;
  Cost estimateProducts(const Choice &choice, const Extents &extents,
                        bool isCached) const;

  const Problem &problem;
  Coalescing coalescing;
  std::optional<WalkPlan> plan;
  /// Of all the kernel, then of each walk, that of the stores included.
  Profile whole;
  /// What a thread does once for each of its rows.
  double rowInstructions = 0;
  mutable std::map<std::array<int64_t, 3>, Spread> spreads;
  SmallVector<Profile> profiles;
  /// The instructions for each element of a packed operand.
  std::map<const Node *, double> elementCosts;
};

inline double countTiles(const Choice &choice, const Extents &extents,
                         Axis axis) {
  return std::ceil(extents[axis] / static_cast<double>(choice.getSize(axis)));
}

} // namespace mlir::raddle

#endif // RADDLE_CORE_SCHEDULE_KERNELCOST_H
