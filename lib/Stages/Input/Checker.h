// Decides where a run-time check is made, and prefers the cheaper:
//
// 1. nowhere, if it is proved;
// 2. on the host, once for a whole nest of loops, if it can be made at their
//    corners and the op runs in every trip. That refuses no valid program;
// 3. at the op.

#ifndef RADDLE_LIB_STAGES_INPUT_CHECKER_H
#define RADDLE_LIB_STAGES_INPUT_CHECKER_H

#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "raddle/Core/Analysis/Ranges.h"

namespace mlir::raddle {

/// All of `goals` must not be negative, unless one of `premises` is.
struct Demand {
  Index goals;
  Index premises = {};
};

/// Whether the op may run many times, and so perhaps on the device.
bool isInLoop(Operation *op);

class Checker {
public:
  explicit Checker(const Ranges::SizeFn &getSize)
      : ranges(getSize), getSize(getSize) {}

  /// Proves the demand of `op`, or asserts it in front of the loops around it.
  /// Says whether it did; otherwise the op needs a check of its own.
  bool discharge(Operation *op, Location loc, const Demand &demand,
                 const Twine &message);

  /// The same, but also right in front of an op that is in no loop.
  bool dischargeOnHost(Operation *op, const Demand &demand,
                       const Twine &message);
  bool proves(Demand demand);
  /// Makes `demand` speak of all of the counter's values, or says it cannot.
  bool takeCorners(Demand &demand, const Ranges::Counter &counter);
  /// If `holds` says that `demand` is met, a thread may be spared the check.
  void assertAt(ImplicitLocOpBuilder &b, Value holds, const Twine &message,
                const Demand &demand = {});

  /// Checks `lhs predicate rhs` for `op`, unless one of `counts` is zero. The
  /// predicate is `eq`, `sge` or `ult`.
  void require(Operation *op, Location loc, OpFoldResult lhs,
               arith::CmpIPredicate predicate, OpFoldResult rhs,
               const Twine &message, ArrayRef<OpFoldResult> counts = {});
  /// A product that wraps could land inside a tensor again.
  void requireSmallProduct(Operation *op, Location loc,
                           ArrayRef<OpFoldResult> factors, const Twine &message,
                           ArrayRef<OpFoldResult> counts = {});
  /// No size is negative, and their product does not wrap.
  void requireNewShape(Operation *op, ArrayRef<OpFoldResult> sizes);

  /// Checks accesses, views, divisors, and the steps of loops.
  void check(Operation *op);
  /// Finishes what `check` began for them, once all of `root` has been walked.
  void checkVectorDivisions(Operation *root);

  /// The results of an access's map, whose divisors it checks.
  SmallVector<Value> applyMap(Operation *op, AffineMap map,
                              ValueRange operands);

  /// A reinterpret_cast may hang over the end of its buffer, as long as no op
  /// reaches there. It and its slices are windows, unless they are proved to
  /// fit.
  bool isWindow(Value view) const { return windows.contains(view); }
  /// Checks a box of a window, unless a count or a gate is not positive.
  void checkWindow(Operation *op, Value view, ValueRange firsts,
                   ValueRange counts, ValueRange gates);
  void checkWindow(Operation *op, Value view);

  Ranges ranges;
  const Ranges::SizeFn getSize;

private:
  /// Where a view lies in a buffer of `capacity` elements.
  struct Window {
    Value capacity, offset;
    SmallVector<Value> strides;
  };
  struct VectorDivision {
    Operation *op;
    int64_t check;
    Value passes;
  };

  /// Drops what is proved.
  void simplify(Demand &demand);
  bool takeCorners(Demand &demand, Operation *loop);
  bool isKnownBefore(const Poly &poly, Operation *loop) const;
  bool isMadeOfSizes(const Poly &poly) const;
  Value findDoubt(Operation *op, const Demand &demand);
  void assertBefore(Operation *loop, const Demand &demand, Location loc,
                    const Twine &message);

  void checkElement(Operation *op, Value shaped, ValueRange indices);
  void checkIndex(Operation *op, Value index, OpFoldResult size, int64_t dim);
  void checkStep(scf::ForOp loop);
  void checkDivision(Operation *op);
  void checkPositive(Operation *op, OpFoldResult number, const Twine &message);
  void checkAffineDivisors(Operation *op, AffineMap map, ValueRange operands);
  /// Marks the op with `check`, or else asserts what `emit` gives.
  void checkAtOp(Operation *op, int64_t check, const Twine &message,
                 function_ref<Value(ImplicitLocOpBuilder &)> emit,
                 const Demand &demand = {});

  /// Says whether the op is a vector's access to memory.
  bool checkVectorAccess(Operation *op);
  void deferVectorDivision(Operation *op, int64_t check);

  SmallVector<OpFoldResult> getSizes(Value shaped) const;
  void checkView(Operation *op);
  void checkCast(memref::CastOp op);
  void checkByteView(memref::ViewOp op);
  void openWindow(memref::ReinterpretCastOp op);
  void narrowWindow(memref::SubViewOp op);
  static Window moveWindow(Operation *op, Window window, ValueRange indices);
  /// The lowest and the highest place of its first `counts` elements.
  std::array<Value, 2> findEnds(Operation *op, const Window &window,
                                ValueRange counts);

  DenseMap<Value, Window> windows;
  SmallVector<VectorDivision> divisions;
};

} // namespace mlir::raddle

#endif // RADDLE_LIB_STAGES_INPUT_CHECKER_H
