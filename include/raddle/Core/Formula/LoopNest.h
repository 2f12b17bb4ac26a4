// What kind of work a linalg.generic is, read from its maps and its body.

#ifndef RADDLE_CORE_FORMULA_LOOPNEST_H
#define RADDLE_CORE_FORMULA_LOOPNEST_H

#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"

#include <array>

namespace mlir::raddle {

/// Every kernel flattens its loops into these. A map has rows and columns. A
/// reduction folds the columns of each row. A contraction sums over K.
/// A contraction inside another's operand adds an axis of its own after these:
/// in attention K is the keys, and the scores sum over a fifth.
enum Axis : unsigned { Batch, Row, Column, K, kNumRootAxes };

/// Sets of axes are bit masks.
constexpr unsigned bitOf(Axis axis) { return 1U << axis; }

/// `accumulator = kind(accumulator, element)`, in any order.
struct Combiner {
  vector::CombiningKind kind;
  Operation *op;
  /// Depends on no accumulator.
  Value element;
  /// The body subtracts the element.
  bool negated = false;
};

/// The element that changes no result, not even a zero's sign or a NaN.
TypedAttr getIdentity(vector::CombiningKind kind, Type type);

struct LoopNest {
  enum Kind { Plain, Elementwise, Reduction, Contraction };
  Kind kind = Plain;
  /// Why it cannot be tiled.
  StringRef obstacle;
  /// The loops of each axis, outermost first. Loops of one step are in none.
  /// Those of an elementwise op are all rows.
  std::array<SmallVector<unsigned, 4>, kNumRootAxes> loops;
  /// The loops of a small window, as in a stencil or a pool. A thread folds it
  /// by itself, so the op counts as elementwise.
  SmallVector<unsigned, 4> taps;
  /// One for each result of a reduction, a contraction or a window.
  SmallVector<Combiner, 2> combiners;
  /// What a contraction multiplies: the rows' operand, then the columns'.
  std::array<Value, 2> operands;

  static LoopNest classify(linalg::GenericOp op);
};

/// The trip count of each loop, or ShapedType::kDynamic.
SmallVector<int64_t> getStaticTripCounts(linalg::GenericOp op);

/// The size of a dimension that `loop` alone indexes. Upstream's helper misses
/// those in a map that is no projected permutation.
Value emitTripCount(ImplicitLocOpBuilder &b, linalg::GenericOp op,
                    unsigned loop);

/// Whether the op reads each element of `operand` in several iterations,
/// because its map leaves a loop out.
bool isBroadcast(linalg::GenericOp op, OpOperand &operand);

/// Whether a tile can hold such elements.
bool isTileElement(Type type);

/// Whether each op of a linalg or pad body has a form on tiles.
bool isTileBody(Block &body);

} // namespace mlir::raddle

#endif // RADDLE_CORE_FORMULA_LOOPNEST_H
