// How a sparse tensor is stored, and how the host builds and reads that.
//
// Storage is a list of levels, outermost first, and then the values. It is
// always sorted, has no duplicates, and each array has its exact length.

#ifndef RADDLE_CORE_SPARSE_FORMAT_H
#define RADDLE_CORE_SPARSE_FORMAT_H

#include "mlir/IR/BuiltinTypes.h"
#include "llvm/Support/Error.h"

#include <vector>

namespace mlir::raddle {

/// On a linalg op, the user's leave to add its terms in any order. On an atomic
/// addition, leave to flush subnormals as the instruction does.
constexpr StringLiteral kAtomicsAttr = "raddle.atomics";

bool isSparse(Type type);
/// Whether an operand or a result of `op` is a sparse tensor.
bool touchesSparse(Operation *op);
/// Whether there is a sparse tensor or an op of its dialect inside `root`.
bool usesSparse(Operation *root);

/// `coordinate[dim] / divisor % modulus`: what a level holds, or a sort
/// compares.
struct Key {
  unsigned dim;
  int64_t divisor = 1;
  /// Zero for none.
  int64_t modulus = 0;

  bool operator==(const Key &) const = default;
};

struct Level {
  enum Kind { Dense, Compressed, Singleton };
  Kind kind;
  Key key;

  bool operator==(const Level &) const = default;
};

/// The positions and coordinates of a tensor, in host memory.
struct HostPattern {
  /// In the order of Format::getArrayTypes.
  SmallVector<std::vector<int64_t>> arrays;
  SmallVector<int64_t> levelSizes;
};

struct PackedEntries {
  HostPattern pattern;
  int64_t slots = 1;
  /// Where each entry's value goes. Duplicates share a slot.
  std::vector<int64_t> slotOfEntry;
};

struct Format {
  /// Why a sparse type has no Format. Empty if it has one.
  static StringRef findObstacle(RankedTensorType type);
  /// Reports that obstacle.
  static LogicalResult verify(Type sparseType, Location loc);
  explicit Format(Type sparseType);

  SmallVector<Key> getKeys() const;
  /// What a size must be a multiple of.
  int64_t getBlockSize(unsigned dim) const;
  /// The end of the singleton levels that follow `level`.
  size_t skipSingletons(size_t level) const;

  /// Each level's positions and coordinates, where it has them, then the
  /// values.
  SmallVector<Type> getArrayTypes() const;
  /// What a compiled function takes or returns: the arrays, then each level's
  /// size.
  SmallVector<Type> getFlatTypes() const;

  /// `coordinates` has one row for each entry, in any order, inside `shape`.
  llvm::Expected<PackedEntries> pack(ArrayRef<int64_t> shape,
                                     ArrayRef<int64_t> coordinates) const;
  SmallVector<int64_t> getShape(const HostPattern &pattern) const;
  /// Calls `visit` with the coordinates and the slot of each stored value.
  void forEachEntry(const HostPattern &pattern,
                    function_ref<void(ArrayRef<int64_t>, int64_t)> visit) const;

  RankedTensorType type;
  SmallVector<Level> levels;
  Type positionType, coordinateType;
};

/// The largest position or coordinate that `type` holds.
int64_t getLargestIndex(Type type);

} // namespace mlir::raddle

#endif // RADDLE_CORE_SPARSE_FORMAT_H
