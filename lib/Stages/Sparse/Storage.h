// A sparse tensor as the arrays of its format, while a function is compiled.

#ifndef RADDLE_LIB_STAGES_SPARSE_STORAGE_H
#define RADDLE_LIB_STAGES_SPARSE_STORAGE_H

#include "Entries.h"

#include <deque>
#include <memory>

namespace mlir::raddle {

/// Which entries a tensor has. Ops that keep them share one SparsePattern, and
/// with it all that was derived from it.
class SparsePattern : public std::enable_shared_from_this<SparsePattern> {
public:
  /// `arrays` are the format's, without the values, and all stand before `b`.
  SparsePattern(Code &b, const Format &format, ValueRange sizes,
                ValueRange arrays);
  SparsePattern(const SparsePattern &) = delete;
  SparsePattern &operator=(const SparsePattern &) = delete;
  ~SparsePattern();

  Values getArrays() const;
  Num getLevelSize(Code &b, size_t level) const;
  /// How many places the levels before `depth` have together.
  Num countPlaces(Code &b, size_t depth) const;

  /// Code built before this op runs once, even if a loop needs it.
  Operation *getAnchor() const { return anchor; }
  /// In the order of the values.
  const CoordinateLists &getCoordinates();
  void setCoordinates(const CoordinateLists &known) { listed = known; }

  struct Sorted {
    CoordinateLists coordinates;
    /// Where each entry's value is. Null if none moved.
    Value places;
  };
  const Sorted &getSorted(ArrayRef<Key> keys);

  Format format;
  Values sizes;
  /// By level. Null where a level has none.
  Values positions, coordinates;

private:
  Value findParents(Code &b, size_t level) const;

  Operation *anchor;
  std::optional<CoordinateLists> listed;
  std::deque<std::pair<SmallVector<Key>, Sorted>> sorted;
};

struct Storage {
  std::shared_ptr<SparsePattern> pattern;
  Value values;

  Entries getEntries() const { return {pattern->getCoordinates(), values}; }
};

/// Whether tensors of the two formats can share a SparsePattern.
bool haveSameLevels(const Format &lhs, const Format &rhs);
void requireWholeBlocks(Code &b, const Format &format, ValueRange sizes);
/// The product, which must not overflow. It is for host code.
Num multiplySizes(Code &b, ValueRange sizes);
/// A list of constants.
Value makeIndexList(Code &b, ArrayRef<APInt> items, Type element);

/// `entries` may be in any order, but must have no duplicates.
Storage store(Code &b, const Entries &entries, const Format &format);
/// Sorts and packs a constant while compiling. Fails after reporting an error.
FailureOr<Storage> storeConstant(Code &b, ElementsAttr constant,
                                 const Format &format);
/// The same constant with all of its zeros, and no encoding.
DenseElementsAttr spreadConstant(SparseElementsAttr constant);

} // namespace mlir::raddle

#endif // RADDLE_LIB_STAGES_SPARSE_STORAGE_H
