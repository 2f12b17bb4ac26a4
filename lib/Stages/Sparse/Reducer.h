// Reductions over a pattern's entries: products with dense vectors and
// matrices, and row sums. Tiles.h shares out the work; this says what it is.
//
// The pattern's loops that index the result make a row, and its others are
// summed over. A dense loop that indexes the result makes columns.

#ifndef RADDLE_LIB_STAGES_SPARSE_REDUCER_H
#define RADDLE_LIB_STAGES_SPARSE_REDUCER_H

#include "Routes.h"
#include "Tiles.h"

namespace mlir::raddle {

/// The rows and the K of a step on tensor cores, and the columns of a warp.
constexpr int64_t kMmaSide = 16, kWarpColumns = 32;
/// The neighbouring columns that a thread holds of the dense operand.
constexpr int64_t kWarpVectorWidth = 4;

/// `result = start <last> (term <combine> term <combine> ...)`
struct Fold {
  Value term;
  OperationName combine, last;
  /// Null for a sum.
  TypedAttr identity;
};

/// One entry: its coordinates, and where its value lies.
struct Entry {
  Values place;
  Value slot;
};

class Reducer {
public:
  Reducer(const OnePattern &problem, const Fold &fold);
  bool canSkipAbsent();
  bool wantsAtomics() const;
  void runWithAtomics();
  void run(const Chip &chip);

private:
  bool isBlocked() const;
  Rows findRows();
  Entry getEntry(Num row, Num entry);
  void placeColumnsLast();
  Value findEpilogue();

  Value apply(OperationName name, Value lhs, Value rhs);
  Value combine(Value lhs, Value rhs) { return apply(fold.combine, lhs, rhs); }
  Value getTerm(Values loops, Value slot);
  Value addAbsentTerms(Value sum, Num row, const Values &loops);
  Num countColumns();
  Values getLoops(Num row, Num worker, int64_t width);
  void finishRun(Num row, Values loops, const Values &sums);

  void launchVector(Tiles &tiles);
  void launchMatrix(Tiles &tiles, int64_t width);
  std::optional<std::pair<unsigned, unsigned>>
  matchTensorCores(const Chip &chip);
  void launchTensorCores(Tiles &tiles, int64_t width, unsigned sparse,
                         unsigned dense);

  const OnePattern &problem;
  const Body &body;
  SparsePattern &pattern;
  Fold fold;
  Code b;
  unsigned init;
  Type sumType;
  /// Dimensions of the pattern.
  SmallVector<unsigned> rowDims, summedDims;
  /// Dense loops: those of the result in its order, and the others.
  SmallVector<unsigned> columnLoops, innerLoops;
  bool hasAbsentTerms = false;
  /// With absent entries. Null unless those have terms.
  Value rowLength;

  Rows rows;
  /// Null where the format itself lists the entries row by row.
  const SparsePattern::Sorted *sorted = nullptr;
  std::optional<Kernel> kernel;
  DenseSet<Operation *> epilogue;
  /// The result of the last op that is fused in.
  Value output;
  Value identity;
};

} // namespace mlir::raddle

#endif // RADDLE_LIB_STAGES_SPARSE_REDUCER_H
