// Running sums, products and extremes along one axis, in linear work.

#ifndef RADDLE_LIB_STAGES_INPUT_SCANS_H
#define RADDLE_LIB_STAGES_INPUT_SCANS_H

#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "raddle/Core/Sparse/Code.h"

namespace mlir::raddle {

struct Scan {
  vector::CombiningKind kind;
  int64_t axis;
  /// It runs from the last element to the first.
  bool isReversed = false;
  /// A result leaves out the element at its own place.
  bool isExclusive = false;
};

/// A box of a tensor, or of a memref with no layout.
struct ScanOperand {
  Value array;
  /// Where the box begins, in each dimension of the array.
  Values offsets;
  /// The array's dimension for each of the box's.
  SmallVector<int64_t> dims;
};

/// Launches the scan of `source` into the memref `dest`, which may be the same
/// box. `start` is a scalar, or a tensor that lacks the axis. The launches
/// check nothing.
void buildScan(Code &b, const Scan &scan, ValueRange sizes,
               const ScanOperand &source, const ScanOperand &dest, Value start);

ScanOperand takeWhole(Code &b, Value array);

/// A buffer for results of these sizes.
Value allocateResults(Code &b, ValueRange sizes, Type element);

} // namespace mlir::raddle

#endif // RADDLE_LIB_STAGES_INPUT_SCANS_H
