// The three ways to compute one result of a linalg.generic on sparse tensors.

#ifndef RADDLE_LIB_STAGES_SPARSE_ROUTES_H
#define RADDLE_LIB_STAGES_SPARSE_ROUTES_H

#include "Body.h"
#include "Storage.h"
#include "raddle/Core/Chips/Chip.h"

namespace mlir::raddle {

/// A dense result, or else the entries of a sparse one.
struct Outcome {
  Value dense;
  Entries entries = {};
};

/// An op whose sparse operands all have one pattern, under one indexing map.
struct OnePattern {
  Body body;
  SparsePattern &pattern;
  /// The loop of each of the pattern's dimensions.
  SmallVector<unsigned> loops;
  /// By operand: the values of those that have the pattern, else null.
  Values values;
  Values extents;

  BitVector getSparseOperands() const;
};

/// For a result that is indexed by just the pattern's loops: one dense op over
/// the entries. Gives their new values, or null if other elements matter too.
Value sampleAtEntries(Code &b, const OnePattern &problem);

/// For a dense result that sums, or the like, over some of the pattern's loops:
/// kernels that share the entries evenly. Replaces the op's result, and the
/// elementwise ops after it. Returns false if the body is no such reduction.
bool reduceEntries(const OnePattern &problem, const Chip &chip);

/// For any op. `operands` has the entries of each that is sparse.
Outcome mergeEntries(Code &b, const Body &body, ArrayRef<Entries> operands);

} // namespace mlir::raddle

#endif // RADDLE_LIB_STAGES_SPARSE_ROUTES_H
