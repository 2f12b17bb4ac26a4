// The sizes of tensors as polynomials over what the host knows.

#ifndef RADDLE_CORE_FORMULA_SIZES_H
#define RADDLE_CORE_FORMULA_SIZES_H

#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "raddle/Core/Index/Poly.h"

namespace mlir::raddle {

/// On a kernel's argument: a divisor of each of a tensor's sizes, or of an
/// index. The host has checked it.
constexpr StringLiteral kMultipleOfAttr = "raddle.multiple_of";

class Sizes {
public:
  /// What a leaf stands for: an index, or a size of a tensor, over `divisor`.
  struct Source {
    Value value;
    int64_t dim = 0;
    int64_t divisor = 1;
  };

  explicit Sizes(IndexSpace &space) : space(space) {}

  /// In the fewest leaves that the equalities learnt so far allow.
  Index getShape(Value tensor);
  Index getTripCounts(linalg::GenericOp op);
  Poly getScalar(OpFoldResult scalar, Interval range = Interval::nonNegative());
  /// For the offset of a slice, which may be negative if the slice is empty.
  Poly getOffset(OpFoldResult offset);
  Poly resolve(Poly poly);

  /// Only in leaves that exist wherever `tensor` does.
  Index getOwnShape(Value tensor);

  /// Takes in the equalities that `op` needs, which the host has asserted.
  void learn(Operation *op);
  /// Takes in the argument's kMultipleOfAttr.
  void learnDivisors(BlockArgument argument, ArrayRef<int64_t> divisors);

  const std::map<AtomId, Source> &getSources() const { return sources; }
  Value emitLeaf(ImplicitLocOpBuilder &b, AtomId leaf) const;

private:
  Poly getOwnScalar(OpFoldResult scalar, Interval range);
  std::optional<Index> deriveShape(OpResult result);
  Poly addLeaf(Source source, Interval range);
  void equate(const Poly &lhs, const Poly &rhs);

  IndexSpace &space;
  DenseMap<Value, Index> shapes;
  DenseMap<Value, Poly> scalars;
  /// Those that count as not negative only as offsets.
  DenseSet<Value> offsets;
  std::map<AtomId, Source> sources;
  std::map<AtomId, Poly> bindings;
};

/// The results of an indexing map at the given positions of its loops.
Index applyMap(AffineMap map, ArrayRef<Poly> loops, IndexSpace &space);

/// Carries an index across tensor.expand_shape, collapse_shape or cast, from
/// either side to the other.
Index reshapeIndex(Operation *reshape, ArrayRef<Poly> index, bool toResult,
                   Sizes &sizes, IndexSpace &space);

/// Carries an index in a slice to the tensor that the slice is of.
Index sliceIndex(OffsetSizeAndStrideOpInterface slice,
                 const llvm::SmallBitVector &dropped, ArrayRef<Poly> index,
                 Sizes &sizes);

bool isReshape(Operation *op);

} // namespace mlir::raddle

#endif // RADDLE_CORE_FORMULA_SIZES_H
