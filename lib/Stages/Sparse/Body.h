// The body of a linalg.generic with sparse operands: what it gives where
// entries are absent, and its code for one point.

#ifndef RADDLE_LIB_STAGES_SPARSE_BODY_H
#define RADDLE_LIB_STAGES_SPARSE_BODY_H

#include "Entries.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"

namespace mlir::raddle {

/// What a value of the body is known to be.
enum class Effect {
  Anything,
  /// The result's element as it was before this point.
  Unchanged,
  /// No entry, which counts as zero.
  Absent
};

/// One result of a linalg.generic, and the part of the body that computes it.
class Body {
public:
  Body(linalg::GenericOp op, unsigned result);

  OpOperand &getInit() const;
  AffineMap getMap(unsigned operand) const;
  Value getYielded() const;
  /// Whether each element of the result belongs to exactly one point.
  bool isElementwise() const;
  /// The operands that `value` depends on, and the loops whose index it reads.
  std::pair<BitVector, BitVector> findSources(Value value) const;
  /// Whether it reads no other result, and has no side effect but for checks
  /// inside the ops that give its values.
  bool standsAlone() const;
  /// Whether a point may fail a check, so that none may be run for nothing.
  bool mayFail() const;
  /// Whether it has one of the ops that tell an absent entry from a zero.
  bool seesPresence() const;
  /// Whether such an op may turn present entries into an absent one.
  bool dropsEntries() const;
  /// Builds what a `sparse_tensor.reduce` starts from where the result has no
  /// element yet. Null without such an op.
  Value emitCustomStart(Code &b) const;
  /// Gives a dense result that is still empty that start.
  void fillEmptyStart(Code &b) const;

  /// What `value` is where the operands in `absent` have no entry.
  Effect getEffect(Value value, const BitVector &absent) const;

  /// Builds `value` for one point. `read` gives an operand's element there.
  Element emit(Code &b, Value value, ValueRange loops,
               function_ref<Element(unsigned)> read) const;

  mutable linalg::GenericOp op;
  unsigned result;
};

/// Whether `op` has no side effect, or none but assertions.
bool onlyAsserts(Operation *op);

/// The trip count of each loop. `getSizes` gives those of a sparse operand.
Values getExtents(Code &b, linalg::GenericOp op,
                  function_ref<Values(unsigned)> getSizes);

/// The op that computes `tensor`, if it could as well compute any one element.
linalg::GenericOp getDenseProducer(Value tensor);
/// Whether more than one op reads the elements of `tensor`.
bool isShared(Value tensor);

/// Stores a copy of a dense input in which `loop` runs along the last
/// dimension, unless it already does, and gives the op that instead.
void makeContiguous(Code &b, linalg::GenericOp op, unsigned operand,
                    unsigned loop);
/// The order of dimensions that puts `loop` last. Empty if none has to move.
SmallVector<int64_t> moveLoopLast(AffineMap map, unsigned loop);
void permuteMap(linalg::GenericOp op, unsigned operand,
                ArrayRef<int64_t> order);

} // namespace mlir::raddle

#endif // RADDLE_LIB_STAGES_SPARSE_BODY_H
