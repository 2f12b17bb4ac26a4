// Vectors as functions from a lane's coordinates to a scalar.
//
// A vector that is used once, or costs little, is computed where its lanes are
// asked for. Any other is stored in a private buffer. A small one's lanes are
// spelt out, so that its buffer becomes registers. A large one gets a loop, so
// that the code does not grow with its size.

#ifndef RADDLE_LIB_STAGES_DEVICECODE_LANES_H
#define RADDLE_LIB_STAGES_DEVICECODE_LANES_H

#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "raddle/Core/Analysis/LaneAccess.h"

namespace mlir::raddle {

class Lanes {
public:
  using Values = SmallVector<Value>;
  /// Takes a lane and what the one before it gave, and gives the same.
  using Step = function_ref<Value(const Values &at, Value carried)>;

  explicit Lanes(Operation *kernel) : b(kernel->getLoc(), kernel) {}

  /// One lane of `value`. A scalar is its own every lane.
  Value get(Value value, ArrayRef<Value> at);
  /// The same, from the operands of the op that gives `result`.
  Value compute(OpResult result, ArrayRef<Value> at);

  /// Stores a lane of `vector` in its buffer, for good.
  void set(Value vector, ArrayRef<Value> at, Value lane);

  /// Whether `fold` spells the lanes out.
  bool unrolls(ArrayRef<int64_t> shape) const;
  /// Visits the lanes in row-major order. `carried` may be null.
  Value fold(ArrayRef<int64_t> shape, Value carried, Step step);
  void forEach(ArrayRef<int64_t> shape,
               function_ref<void(const Values &)> body);
  /// Builds `then` under `condition`. `otherwise` may be null, for no result.
  Value when(Value condition, Value otherwise, function_ref<Value()> then);

  /// The indices that a lane of a memory op names, and whether it is on.
  std::pair<Values, Value> locate(Operation *op, ArrayRef<Value> at);

  Value constant(int64_t value);
  Value add(Value lhs, Value rhs);
  Value combine(vector::CombiningKind kind, Value value, Value accumulator);

  ImplicitLocOpBuilder b;
  /// The buffers of the vectors that are stored.
  DenseMap<Value, Value> buffers;
  /// The lanes that were stored at constant places in them.
  DenseMap<std::pair<Value, int64_t>, Value> registers;
  /// The masks of ops that stood in a vector.mask.
  DenseMap<Operation *, Value> masks;

private:
  Value isBelow(Value lhs, Value rhs);
  Value both(Value lhs, Value rhs);
  Value castInteger(Value value, Type type, bool isSigned);
  Value pick(ArrayRef<Value> options, Value number);
  Value linearize(ArrayRef<Value> at, ArrayRef<int64_t> shape);
  Values delinearize(Value position, ArrayRef<int64_t> shape);
  Values getPosition(ArrayRef<OpFoldResult> position, VectorType type);

  std::pair<Values, Value> locateTransfer(VectorTransferOpInterface op,
                                          ArrayRef<Value> at);
  Values locateIndexed(Value buffer, Values indices, Value offset);
  Value read(Operation *op, ArrayRef<Value> at, Value otherwise);

  Value rearrange(OpResult result, ArrayRef<Value> at);
  Value insert(vector::InsertOp op, ArrayRef<Value> at);
  Value insertSlice(vector::InsertStridedSliceOp op, ArrayRef<Value> at);
  Value shuffle(vector::ShuffleOp op, ArrayRef<Value> at);
  Value bitcast(vector::BitCastOp op, ArrayRef<Value> at);

  Value accumulate(Operation *op, vector::CombiningKind kind,
                   ArrayRef<Value> point, Value value, Value accumulator);
  Value reduce(vector::ReductionOp op);
  Value reduce(vector::MultiDimReductionOp op, ArrayRef<Value> at);
  Value multiply(Value lhs, Value rhs, Type type);
  Value contract(vector::ContractionOp op, ArrayRef<Value> at);
  Value multiplyOuter(vector::OuterProductOp op, ArrayRef<Value> at);

  /// How often the code at the builder's place is repeated.
  int64_t copies = 1;
  /// The lanes that the kernel may still spell out.
  int64_t budget = 1 << 15;
};

} // namespace mlir::raddle

#endif // RADDLE_LIB_STAGES_DEVICECODE_LANES_H
