// What a nest of scalar loops reads, writes and carries.
//
// A nest is accepted if its loops can be distributed over its stores: running
// each store for all trips, before the next begins, gives the same result. That
// holds if two accesses of one array, of which one writes, meet only within one
// trip of the loops around both. There are two exceptions, for the load that a
// store combines with. It may read the store's own element, as a reduction
// does, or that of the trip before, as a scan does.

#ifndef RADDLE_LIB_STAGES_INPUT_SCALARNEST_H
#define RADDLE_LIB_STAGES_INPUT_SCALARNEST_H

#include "Positions.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "raddle/Core/Analysis/Buffers.h"

namespace mlir::raddle {

class ScalarNest {
public:
  /// Numbers in `axes`.
  using Axes = SmallVector<unsigned, 4>;

  /// A loop. One of a single trip has none.
  struct Axis {
    /// From 0 to `span`, which may be negative where the loop has no trips.
    Poly counter, span;
    Poly first, end;
    /// The counter falls as the loop goes on, so that a store's place rises.
    bool isFlipped = false;
  };

  /// A memref, or a tensor with all its updates.
  struct Array {
    Value start;
    bool isWritten = false;
    /// Counts the updates of a tensor. Only its newest version may be used.
    unsigned version = 0;
  };

  /// A strided box of an array, in which each point of some axes has an element
  /// of its own.
  struct Box {
    struct Side {
      Poly offset, count = 1;
      int64_t stride = 1;
      /// Those that it runs through, the slowest first.
      Axes axes = {};
    };
    SmallVector<Side, 0> sides;
    Axes axes;
  };

  struct Access {
    Operation *op;
    unsigned array;
    /// The loops around it.
    Axes axes;
    SmallVector<OpFoldResult> indices;
    Index subscripts = {};
    std::optional<Box> box = {};
    /// What a store writes. Null for a load.
    Value stored = {};
    /// For a store, the load of what earlier trips left in the same element.
    Value accumulator = {};
    /// The load is an accumulator, or the `previous` of a recurrence.
    bool isCarried = false;
  };

  /// `next = previous ⊕ element`, along one axis.
  struct Recurrence {
    Value previous, next, element;
    vector::CombiningKind kind;
    bool isSubtracted;
    Axes axes = {};
    unsigned axis = 0;
    /// Null if `previous` is a load, which then gives the start too.
    Value start = {};
  };

  /// A scalar that a loop carries. An scf.parallel has no `argument`.
  struct Carried {
    Value init, argument, yielded, result;
  };
  static SmallVector<Carried> getCarried(Operation *loop);

  /// The loops stand in `source`, which yields their results.
  explicit ScalarNest(scf::ExecuteRegionOp source)
      : source(source), positions(source) {}
  LogicalResult analyze(const BufferAliases &aliases);
  bool isWhole(const Access &access);

  scf::ExecuteRegionOp source;
  Positions positions;
  SmallVector<Axis, 0> axes;
  SmallVector<Array> arrays;
  /// In the program's order.
  SmallVector<Access, 0> accesses;
  DenseMap<Block *, Axes> blockAxes;
  /// Each loop's variable, in the counters.
  DenseMap<Value, Poly> variables;
  SmallVector<Recurrence, 0> recurrences;
  /// The array of each tensor that `source` yields.
  DenseMap<Value, unsigned> yieldedArrays;

private:
  /// An array, or a slice that takes all or one of each dimension.
  struct View {
    unsigned array, version;
    OffsetSizeAndStrideOpInterface slice = {};
    llvm::SmallBitVector dropped = {};
  };

  std::optional<View> getView(Value shaped);
  void setView(Value shaped, View view, Value like);
  template <typename SliceOp>
  LogicalResult visitSlice(SliceOp op);
  LogicalResult closeSlice(OffsetSizeAndStrideOpInterface op, Value part,
                           Value whole);
  LogicalResult visitAccess(Operation *op, Value shaped, ValueRange indices,
                            Value stored);
  LogicalResult visitLoop(LoopLikeOpInterface loop);
  LogicalResult visit(Block &block);

  std::optional<Box> findBox(const Access &access);
  void flipAxes();
  void findCarriedLoad(Access &store);
  bool meetWithinTrips(const Access &store, const Access &other) const;

  DenseMap<Value, View> views;
};

} // namespace mlir::raddle

#endif // RADDLE_LIB_STAGES_INPUT_SCALARNEST_H
