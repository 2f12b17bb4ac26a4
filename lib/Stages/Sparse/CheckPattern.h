// Checks arrays from outside before they are taken for a pattern.
//
// The host does not wait for the verdict, so later kernels run either way. They
// get a copy of the arrays, which after a failure holds a made-up valid pattern
// of the same lengths.

#ifndef RADDLE_LIB_STAGES_SPARSE_CHECKPATTERN_H
#define RADDLE_LIB_STAGES_SPARSE_CHECKPATTERN_H

#include "raddle/Core/Sparse/Code.h"
#include "raddle/Core/Sparse/Format.h"

namespace mlir::raddle {

/// The first `count` rows of one column. A list is one column.
struct Column {
  Value array;
  int64_t column;
  Num count;

  Values getPlace(Num row) const;
};

/// A compressed level and the singletons after it: each of `parents` has a
/// stretch of their coordinates.
struct LevelGroup {
  size_t first;
  Num parents;
  Column positions;
  SmallVector<Column> coordinates = {};
  /// Of the levels.
  Values sizes = {};
  bool isOrdered = true;
  bool isUnique = true;
};

/// Gives the pattern's arrays. The columns must have been found long enough.
Values checkOnDevice(Code &b, ArrayRef<LevelGroup> groups);

/// The same for a pattern of constants. Fails after reporting an error.
FailureOr<Values> checkWhileCompiling(Code &b, ArrayRef<LevelGroup> groups);

} // namespace mlir::raddle

#endif // RADDLE_LIB_STAGES_SPARSE_CHECKPATTERN_H
