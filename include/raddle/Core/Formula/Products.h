// The matrix products of a Formula: any number that share a loop over K.

#ifndef RADDLE_CORE_FORMULA_PRODUCTS_H
#define RADDLE_CORE_FORMULA_PRODUCTS_H

#include "raddle/Core/Chips/Chip.h"
#include "raddle/Core/Formula/Attention.h"

namespace mlir::raddle {

/// How many neighbouring points share an element, across and along K. Both are
/// powers of two.
using Grains = std::array<int64_t, 2>;

struct ProductOperand {
  /// As stored, before it is widened.
  const Node *node;
  bool isUnsigned;
  /// The axis that it keeps, and the one that its product sums over.
  Axis across, along;
  bool isLeft;
  /// The node's positions count these, and not points.
  Grains grains = {1, 1};

  unsigned getAxes() const { return bitOf(across) | bitOf(along); }
  unsigned getDim(Axis axis) const { return (axis == along) == isLeft ? 1 : 0; }
  int64_t getGrain(Axis axis) const { return grains[axis == along]; }
  /// In grains.
  Poly getExtent(Formula &formula, Axis axis) const;
  bool operator==(const ProductOperand &) const = default;
};

/// One of the loads from which a larger operand is computed: 4-bit weights in
/// words, or their scales.
struct PackedLoad {
  const Node *load;
  Grains grains;
  /// Whether its lines run along K.
  bool isAlong;

  /// Its share of each of the operand's elements.
  double getBytes() const;
  /// A load of one element for each grain, in the place of `whole`.
  ProductOperand coarsen(Formula &formula, const ProductOperand &whole) const;
};

/// Those that vary along K. None unless they take less memory than the operand.
SmallVector<PackedLoad> findPackedLoads(Formula &formula,
                                        const ProductOperand &operand);

struct Product {
  const Node *node;
  ProductOperand lhs, rhs;
};

struct Products {
  /// In the order in which a step needs them. They stand side by side, as in a
  /// gated pair of matmuls, or are attention's scores and then its results.
  SmallVector<Product, 2> list;
  std::optional<Attention> attention;

  /// Where K has groups: the reduction whose terms the root's sums go into.
  const Node *groupSum = nullptr;
  /// The loads and ops of such a term, with their grains along the rows and the
  /// columns.
  SmallVector<std::pair<const Node *, Grains>, 0> scaling;
  /// The epilogue's loads that need no product.
  SmallVector<const Node *> inputs;
  /// Whether the epilogue is too long to be repeated for each element.
  bool hasLongEpilogue = false;
  /// The sizes of its narrowest result's elements, and of its widest values.
  int64_t leastResultBytes = 8, mostEpilogueBytes = 4;
  /// By the node of their operand.
  std::map<const Node *, SmallVector<PackedLoad>> packed;

  /// A result's right operand, with that of some scores which is the same
  /// matrix transposed.
  SmallVector<std::pair<ProductOperand, ProductOperand>, 0> twins;

  /// Gives nothing if an operand holds reductions that are no attention.
  static std::optional<Products> match(Formula &formula, const Chip &chip);
  /// With `swap`, the columns' operands are the left ones.
  Products arrange(bool swap) const;

  ArrayRef<PackedLoad> getPackedLoads(const ProductOperand &operand) const;
  /// The axes of the result's two dimensions, in the order of its tile.
  Axis getLeftAxis() const { return list.back().lhs.across; }
  Axis getRightAxis() const { return list.back().rhs.across; }
  /// Of what a walk along K carries.
  Type getSumType() const { return (groupSum ? groupSum : getRoot())->type; }
  const Node *getRoot() const { return list.back().node; }
  /// Those that the epilogue reads. They have one type.
  ArrayRef<Product> getResults() const {
    return ArrayRef(list).drop_front(getScores().size());
  }
  ArrayRef<Product> getScores() const {
    return ArrayRef(list).take_front(attention ? attention->numScores : 0);
  }
  /// The axes of attention that a tile holds whole.
  SmallVector<Axis, 3> getHeadAxes() const;
  /// One that several products share comes once.
  SmallVector<ProductOperand, 4> getOperands() const;
  /// Whether it is made from an earlier product.
  bool isComputed(const ProductOperand &operand) const {
    return attention && operand.isLeft && operand.along == K;
  }
  /// The others.
  SmallVector<ProductOperand, 4> getFetched() const;
};

} // namespace mlir::raddle

#endif // RADDLE_CORE_FORMULA_PRODUCTS_H
