// A sparse tensor as plain lists: the form in which patterns change.

#ifndef RADDLE_LIB_STAGES_SPARSE_ENTRIES_H
#define RADDLE_LIB_STAGES_SPARSE_ENTRIES_H

#include "raddle/Core/Sparse/Code.h"
#include "raddle/Core/Sparse/Format.h"

namespace mlir::raddle {

struct CoordinateLists {
  /// The tensor's own.
  Values sizes;
  Value count;
  /// One for each dimension.
  Values lists;
  /// What they are known to be sorted by.
  SmallVector<Key> order = {};

  bool isEmpty() const { return Num{nullptr, count}.getConstant() == 0; }
};

struct Entries {
  CoordinateLists coordinates;
  Value values;
};

/// An element of a sparse tensor. It is zero where it is not present.
struct Element {
  Value value;
  /// Null stands for true.
  Value isPresent = {};
};

SmallVector<Key> getWholeKeys(ArrayRef<unsigned> dims);
SmallVector<Key> getRowMajorKeys(unsigned rank);
/// How many values a key takes in a tensor of these sizes.
Num getKeySize(Code &b, Key key, ValueRange sizes);
Values applyKeys(Code &b, ArrayRef<Key> keys, ValueRange place);
Values readKeys(Code &b, const CoordinateLists &coordinates, ArrayRef<Key> keys,
                Value entry);

/// Gives the old place of each entry, or null if none had to move.
Value sortBy(Code &b, CoordinateLists &coordinates, ArrayRef<Key> keys);
Entries sortBy(Code &b, Entries entries, ArrayRef<Key> keys);
/// The first entry of each run with equal keys.
Repeated findRuns(Code &b, const CoordinateLists &sorted, ArrayRef<Key> keys);
/// The end of a run is the start of the next, or else `end`.
Num getRunStart(Code &b, const Repeated &runs, Num run, Value end);

Entries makeEmptyEntries(Code &b, ValueRange sizes, Type element);
Entries pickEntries(Code &b, const Entries &entries, const Repeated &picked);
/// Joins two sets of lists, end to end.
Values joinLists(Code &b, ValueRange first, Num firstCount, ValueRange second,
                 Num secondCount);
Entries joinEntries(Code &b, const Entries &first, const Entries &second);
Entries addDuplicates(Code &b, const Entries &sorted);
/// The dimension `i` of the result is dimension `dims[i]`.
CoordinateLists permute(const CoordinateLists &coordinates,
                        ArrayRef<unsigned> dims);

/// `entries` must be sorted by all of their dimensions.
Element lookUp(Code &b, const Entries &entries, ValueRange place);

/// The elements of `dense`, in the order of `keys`.
Entries listElements(Code &b, Value dense, ArrayRef<Key> keys, bool keepZeros);
Value makeDense(Code &b, const Entries &entries, RankedTensorType type);

} // namespace mlir::raddle

#endif // RADDLE_LIB_STAGES_SPARSE_ENTRIES_H
