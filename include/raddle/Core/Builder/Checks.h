// The checks that an op in a body carries as a mark. Unlike a cf.assert, a mark
// does not change what fuses: it is obeyed wherever the op's value is computed.

#ifndef RADDLE_CORE_BUILDER_CHECKS_H
#define RADDLE_CORE_BUILDER_CHECKS_H

#include "mlir/IR/Builders.h"

namespace mlir::raddle {

/// An `array<i64>`: the dimensions of a tensor.extract whose index is checked,
/// or the DivisionChecks of an integer division.
constexpr StringLiteral kCheckedAttr = "raddle.checked";

/// On a cf.assert that the compiler added. It only protects the ops behind it,
/// and may be left out where none of them runs.
constexpr StringLiteral kGuardAttr = "raddle.guard";

enum DivisionCheck : int64_t { kZeroDivisor, kOverflowingQuotient };

ArrayRef<int64_t> getChecks(Operation *op);
std::string describeIndexCheck(int64_t dim);
StringRef describeDivisionCheck(int64_t check);

/// Whether the op is an integer division or remainder of arith.
bool isIntegerDivision(Operation *op);
/// Whether the op may run where the program does not run it. Upstream's
/// `isPure` also says so of `floordivsi` and the remainders, whatever their
/// divisor.
bool canSpeculate(Operation *op);
/// An `i1`, or a vector of them, that is true where the division passes.
Value emitDivisionCheck(ImplicitLocOpBuilder &b, Operation *division,
                        int64_t check);

void assertGuard(ImplicitLocOpBuilder &b, Value holds, StringRef message);
/// Asserts the lanes of `holds` where `on` is true or null, and gives those
/// that pass. A tile's thread goes on, so the caller masks what they guard.
Value assertLanes(ImplicitLocOpBuilder &b, Value on, Value holds,
                  StringRef message);
/// The lanes that pass, if assertLanes made this cf.assert. Else null.
Value getAssertedLanes(Operation *op);

/// Replaces the marks under `root` with assertions in front of their ops.
void assertMarkedChecks(Operation *root);

} // namespace mlir::raddle

#endif // RADDLE_CORE_BUILDER_CHECKS_H
