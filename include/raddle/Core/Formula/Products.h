// The matrix products of a Formula: one contraction, or the two of attention.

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
  /// The contraction of the queries and keys, over the inner axis.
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
};

struct Products {
  /// The root.
  const Node *contraction;
  /// Left and right. In attention: queries, keys, weights and values.
  SmallVector<ProductOperand, 4> operands;
  std::optional<Attention> attention;

  /// Gives nothing if an operand holds reductions that are no attention.
  static std::optional<Products> match(Formula &formula);

  /// Those that come from memory.
  SmallVector<ProductOperand, 3> getFetched() const;
};

/// The longest head that one tile holds.
constexpr int64_t kMaxHead = 256;

} // namespace mlir::raddle

#endif // RADDLE_CORE_FORMULA_PRODUCTS_H
