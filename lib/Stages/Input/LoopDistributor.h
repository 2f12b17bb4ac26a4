// Makes an op on whole tensors of each store of a ScalarNest, in the program's
// order. A load reads the tensor that its array was at that point. What a loop
// carries becomes a tensor over the loops around it when it is first needed: a
// reduction for its result, and a scan for its values on the way.

#ifndef RADDLE_LIB_STAGES_INPUT_LOOPDISTRIBUTOR_H
#define RADDLE_LIB_STAGES_INPUT_LOOPDISTRIBUTOR_H

#include "ScalarNest.h"
#include "Scans.h"
#include "mlir/IR/IRMapping.h"

namespace mlir::raddle {

class LoopDistributor {
public:
  explicit LoopDistributor(ScalarNest &nest);
  /// Builds in front of `nest.source`, and gives its results. On failure, the
  /// caller erases what was built.
  FailureOr<Values> run();

private:
  using Access = ScalarNest::Access;
  using Axes = ScalarNest::Axes;
  using Recurrence = ScalarNest::Recurrence;

  /// A tensor with a dimension for each of some axes.
  struct Table {
    Value tensor;
    Axes axes;
  };

  /// The body of a linalg.generic, before its operands are all known.
  struct Body {
    Body(Code &host, const Axes &axes) : axes(axes), b(host) {
      b.setInsertionPointToEnd(block.get());
    }

    Axes axes;
    /// The trip that is meant of other loops.
    std::map<AtomId, Poly> fixed;
    /// The op will stand under a condition.
    bool isGuarded = false;
    std::unique_ptr<Block> block = std::make_unique<Block>();
    Code b;
    Positions::Counters counters;
    SmallVector<Table> inputs;
    IRMapping values;
  };

  struct Slice {
    SmallVector<OpFoldResult> offsets, sizes, strides;
    SmallVector<int64_t> shape;
    /// Of the box's axes, those in each dimension that the slice keeps.
    SmallVector<ReassociationIndices> groups;
  };

  Value refuse(Body &body, Type type) {
    isRefused = true;
    return body.b.zero(type);
  }
  bool mayBeEmpty(unsigned axis) const {
    return !nest.axes[axis].span.asConstant();
  }
  /// The counter in the loop's first or last trip.
  Poly getEnd(unsigned number, bool isLast) const {
    const ScalarNest::Axis &axis = nest.axes[number];
    return isLast != axis.isFlipped ? axis.span - 1 : 0;
  }
  AtomId getCounter(unsigned axis) const {
    return *nest.axes[axis].counter.asAtom();
  }

  // Parts of arrays: NestBoxes.cpp
  SmallVector<OpFoldResult> getTrips(const Axes &axes);
  Axes chooseLayout(Axes axes);
  Axes getOmitted(const Access &access) const;
  bool isInside(const Access &access);
  Slice getSlice(const Access &access);
  Value readBox(const Access &access, Value contents);
  Value writeBox(const Access &access, Value tensor);
  Value getContents(unsigned array);

  // Scalars: NestBodies.cpp
  void begin(Body &body);
  Values finish(Body &body, ArrayRef<Table> inits, ValueRange yielded);
  Value finishMap(Body &body, const Axes &layout, Value element);
  Table tabulate(const Axes &layout, function_ref<Value(Body &)> element);
  Value locate(Body &body, const Poly &position);
  Value read(Body &body, const Table &table);
  Value gather(Body &body, const Access &access);
  Value unlessEmpty(Body &body, unsigned axis, Poly trip, Value otherwise,
                    function_ref<Value()> element);
  Value load(Body &body, const Access &access);
  Value getResult(Body &body, OpResult result);
  Value get(Body &body, Value value);

  // Ops: LoopDistributor.cpp
  void checkOrder(Value reduced, const Axes &axes);
  void emitFold(Operation *loop);
  std::optional<ScanOperand> takeBox(const Access &access, Value array,
                                     const Axes &layout);
  ScanOperand getElements(const Recurrence &recurrence, const Axes &layout);
  void emitScan(Value running, const Axes &layout,
                std::optional<ScanOperand> dest = std::nullopt);
  bool scanInto(const Access &store);
  void emitStore(const Access &store);

  ScalarNest &nest;
  Positions &positions;
  Code host;
  Values trips;
  /// What each array holds now. Null for a buffer that is yet to be read.
  Values contents;
  DenseMap<Operation *, const Access *> accessOf;
  /// What each load's array held, once the program has come that far.
  DenseMap<Operation *, Value> seen;
  DenseMap<Value, const Recurrence *> recurrenceOf;
  /// For the results of loops, and the values of recurrences.
  DenseMap<Value, Table> tables;
  DenseSet<const Recurrence *> unfinished;
  bool isRefused = false;
};

} // namespace mlir::raddle

#endif // RADDLE_LIB_STAGES_INPUT_LOOPDISTRIBUTOR_H
