// The matrix products of a Formula: any number that share a loop over K.

#ifndef RADDLE_CORE_FORMULA_PRODUCTS_H
#define RADDLE_CORE_FORMULA_PRODUCTS_H

#include "raddle/Core/Formula/Formula.h"

namespace mlir::raddle {

struct ProductOperand {
  /// As stored, before it is widened.
  const Node *node;
  bool isUnsigned;
  /// The axis that it keeps, and the one that its product sums over.
  Axis across, along;

  static ProductOperand of(const Node *widened, Axis across, Axis along);
  unsigned getAxes() const { return bitOf(across) | bitOf(along); }
  /// The rows' operand is the left one.
  unsigned getDim(Axis axis) const {
    return (axis == along) == (across == Row) ? 1 : 0;
  }
  bool operator==(const ProductOperand &) const = default;
};

/// A contraction whose left operand is a softmax over K:
///
///     logits  = scale * f(scores), or -inf outside `mask`
///     powers  = exp(logits - max(floor, maximum))
///     weights = powers / normalizer, or powers * normalizer
///
/// Equal questions get one node, so comparing nodes proves that the softmax
/// runs along the very keys that the contraction sums over.
struct Attention {
  /// The contraction of the queries and keys, over their head.
  const Node *scores = nullptr;
  /// `f(scores)`.
  const Node *unscaled = nullptr;
  double scale = 1;
  Bounds mask;
  /// Outside these, the logits are -inf unless a score is NaN or infinite.
  Bounds visible;
  vector::CombiningKind maximumKind = {};
  /// Null for -inf.
  const Node *floor = nullptr;
  /// The reduction of the powers. Of all the above, `normalizer` needs only it.
  const Node *sum = nullptr;
  const Node *normalizer = nullptr;
  bool divides = true;

  /// Whether the weights are the powers over their sum, or over a little more.
  /// Then they neither overflow nor all vanish, so the division may come last.
  bool dividesBySum() const;
  Axis getHeadAxis() const { return scores->summed; }
};

struct Product {
  const Node *node;
  ProductOperand lhs, rhs;
};

struct Products {
  /// In the order in which a step needs them. They stand side by side, as in a
  /// gated pair of matmuls, or are attention's scores and its root.
  SmallVector<Product, 2> list;
  std::optional<Attention> attention;

  /// Gives nothing if an operand holds reductions that are no attention.
  static std::optional<Products> match(Formula &formula);

  const Node *getRoot() const { return list.back().node; }
  /// Those that the epilogue reads. They have one type.
  ArrayRef<Product> getResults() const {
    return ArrayRef(list).drop_front(attention ? 1 : 0);
  }
  /// One that several products share comes once.
  SmallVector<ProductOperand, 4> getOperands() const;
  /// Whether it is made from an earlier product.
  bool isComputed(const ProductOperand &operand) const {
    return attention && operand == list.back().lhs;
  }
  /// The others.
  SmallVector<ProductOperand, 4> getFetched() const;
};

/// The longest head that one tile holds.
constexpr int64_t kMaxHead = 256;

} // namespace mlir::raddle

#endif // RADDLE_CORE_FORMULA_PRODUCTS_H
