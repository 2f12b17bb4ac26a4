// Decides where a run-time check is made, and prefers the cheaper:
//
// 1. nowhere, if it is proved;
// 2. on the host, once for a whole nest of loops, if it can be made at their
//    corners and the op runs in every trip. That refuses no valid program;
// 3. at the op.

#ifndef RADDLE_LIB_INPUT_CHECKER_H
#define RADDLE_LIB_INPUT_CHECKER_H

#include "raddle/Analysis/Ranges.h"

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

  /// Checks the indices of an access to one element, divisors, and the steps of
  /// loops.
  void check(Operation *op);

  Ranges ranges;

private:
  /// Drops what is proved.
  void simplify(Demand &demand);
  bool takeCorners(Demand &demand, Operation *loop);
  bool isKnownBefore(const Poly &poly, Operation *loop) const;
  void assertBefore(Operation *loop, const Demand &demand, Location loc,
                    const Twine &message);

  void checkElement(Operation *op, Value shaped, ValueRange indices);
  void checkIndex(Operation *op, Value index, OpFoldResult size, int64_t dim);
  void checkDivision(Operation *op);
  void checkPositive(Operation *op, OpFoldResult number, const Twine &message);
  void checkAffineDivisors(Operation *op, AffineMap map, ValueRange operands);
  /// Marks the op with `check`, or else asserts what `emit` gives.
  void checkAtOp(Operation *op, int64_t check, const Twine &message,
                 function_ref<Value(ImplicitLocOpBuilder &)> emit);

  Ranges::SizeFn getSize;
};

} // namespace mlir::raddle

#endif // RADDLE_LIB_INPUT_CHECKER_H
