// The iteration space of a kernel, and where each fused op stands in it.
//
// The space comes from the kernel's root. Consumers of the root are placed by
// carrying its position forward, through their maps and through reshapes. In
// softmax the maximum is the root, at (row). The subtraction takes its row from
// there, and its remaining loop becomes the column.
//
// In a reduction, all but the row's totals can be computed again at any column.
// So a consumer need only stay within its row: a slice, a pad or a gather has
// columns of its own.
//
// A contraction's batches may be summed afterwards, as those of a matmul with a
// scale for each block are. They are then groups along K.
//
// In attention, positions are also carried backward, from the root to the
// scores. That places each row's maximum and sum, which consumers may then
// read.

#ifndef RADDLE_CORE_FORMULA_DOMAIN_H
#define RADDLE_CORE_FORMULA_DOMAIN_H

#include "raddle/Core/Formula/LoopNest.h"
#include "raddle/Core/Formula/Sizes.h"
#include "llvm/ADT/MapVector.h"

namespace mlir::raddle {

class Domain {
public:
  struct Placement {
    /// The position of each loop of a generic.
    Index loops;
    /// The element of each result that a point of the space computes.
    SmallVector<Index, 1> results;
    /// Whether the op runs for each column, or only once for each row.
    bool spansColumns = true;
    /// How many columns it has, if not as many as the root.
    std::optional<Poly> columns = {};
    /// At most how many more those are.
    int64_t excess = 0;
  };

  /// What the root leaves open.
  struct Shape {
    /// The dimensions of an elementwise root that are rows. The others are
    /// columns.
    unsigned firstRowDim, endRowDim;
    /// The columns that a reduction has beyond those that it folds.
    int64_t excess;
    /// Attention has no groups along K.
    bool isAttention = false;
    /// How many batches of attention become the rows of one. They are
    /// neighbours, or else evenly spread over all.
    int64_t sharingHeads = 1;
    bool areSpread = false;
  };

  Domain(Operation *root, Sizes &sizes, IndexSpace &space, Shape shape);
  Domain(Operation *root, Sizes &sizes, IndexSpace &space)
      : Domain(root, sizes, space, {0, 0, 0}) {}

  LoopNest::Kind getKind() const { return kind; }
  size_t getNumAxes() const { return extents.size(); }
  auto getAxes() const {
    return llvm::map_range(llvm::seq<unsigned>(getNumAxes()),
                           [](unsigned axis) { return Axis{axis}; });
  }
  const Poly &getExtent(Axis axis) const { return extents[axis]; }
  /// A leaf tagged with the axis' bit, or 0 where the extent is 1. A
  /// contraction's row is always a leaf.
  const Poly &getPosition(Axis axis) const { return positions[axis]; }
  /// The columns of the root, and so the length of each reduction.
  const Poly &getRootColumns() const { return rootColumns; }
  /// The most that any member has.
  int64_t getExcess() const;
  /// Where a member has elements, or folds them.
  Bounds getBounds(const Placement &placement) const;
  /// The sizes of the dimensions that an elementwise root's space flattens, or
  /// a contraction's rows.
  ArrayRef<Poly> getRootShape() const { return rootShape; }
  /// How much of K each group has. 0 if there are no groups.
  int64_t getGroupLength() const { return groupLength; }

  /// Where a consumer of members would stand, or a reduction or a contraction
  /// of the same size that uses none, or nothing if it would need another
  /// thread's elements. Without `verify`, fusion is trusted to have checked
  /// that.
  std::optional<Placement> place(Operation *op, bool verify);
  void add(Operation *op, Placement placement) {
    members[op] = std::move(placement);
  }

  /// Where the ops stand that a contraction's left operand comes from, as far
  /// as `enters` lets the search go, and as far as earlier contractions. In
  /// TraceOperands.cpp.
  struct Trace {
    llvm::MapVector<Operation *, Placement> ops;
    /// Contractions with an element for each row and each point of K.
    SmallVector<Operation *> scores;
    /// Reductions along K, and what has been made of them for each row.
    SetVector<Operation *> statistics;
    /// Whether each of those is read only at its own row.
    bool isConsistent = true;
  };
  Trace trace(linalg::GenericOp root, function_ref<bool(Operation *)> enters);
  /// Makes members of the statistics.
  void add(const Trace &trace);

  /// Fills in the reduced loops of an op that is no member, and gives their
  /// axis. That is K, except for a contraction within another's operand.
  Axis placeProducer(linalg::GenericOp op, const LoopNest &nest, Index &loops,
                     bool isInOperand);
  /// Whether each such op reduced over exactly its axis.
  bool operandsFit() const { return allOperandsFit; }

  const Placement *find(Operation *op) const;
  const Index *find(Value value) const;

private:
  class Tracer;

  std::optional<Placement> placeGeneric(linalg::GenericOp op, bool verify);
  std::optional<Placement> placeProduct(linalg::GenericOp op, bool verify);
  /// In GroupSums.cpp. Moves the batches that are summed to K.
  void findGroups(linalg::GenericOp root, LoopNest &nest,
                  ArrayRef<Poly> counts);
  /// In PlaceInRow.cpp.
  std::optional<Placement> placeInRow(Operation *op, bool verify);
  /// Notes that the op has `columns`, and says whether the kernel takes that.
  bool setColumns(Placement &placement, const Poly &columns,
                  std::optional<int64_t> excess = {});
  void setExtent(Axis axis, const Poly &extent);
  /// Spreads an axis over `loops`, and says whether their sizes agree.
  bool bind(Axis axis, ArrayRef<unsigned> loops, ArrayRef<Poly> counts,
            Index &loopPositions);
  /// Its position and extent before heads become rows.
  std::pair<Poly, Poly> getAsWritten(Axis axis);
  void placeResults(linalg::GenericOp op, Placement &placement);

  Sizes &sizes;
  IndexSpace &space;
  LoopNest::Kind kind = LoopNest::Elementwise;
  std::deque<Poly> extents = std::deque<Poly>(kNumRootAxes, 1);
  std::deque<Poly> positions = std::deque<Poly>(kNumRootAxes);
  DenseMap<Operation *, Axis> ownAxes;
  Index rootShape;
  Poly rootColumns;
  Operation *groupSum = nullptr;
  int64_t groupLength = 0;
  int64_t sharingHeads;
  bool areSpread;
  bool allOperandsFit = true;
  std::map<Operation *, Placement> members;
};

} // namespace mlir::raddle

#endif // RADDLE_CORE_FORMULA_DOMAIN_H
