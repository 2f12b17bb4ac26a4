// Attention: contractions whose left operands are made from the scores of
// earlier ones, within the same walk along K.
//
// In the forward pass the weights hold a softmax along K. Its gradients need
// none, as they take the weights from the log-sum-exp. For the gradients of the
// keys and values, the rows are keys and K counts queries; the names here are
// those of the forward pass.

#ifndef RADDLE_CORE_FORMULA_ATTENTION_H
#define RADDLE_CORE_FORMULA_ATTENTION_H

#include "raddle/Core/Formula/Formula.h"

namespace mlir::raddle {

/// A comparison of integers, as `positions + data >= 0`. That is what it says
/// while its data, and the positions in `narrow`, are at most `kMaxTerm` in
/// magnitude, since then nothing wraps.
struct KeyLimit {
  static constexpr int64_t kMaxTerm = 1 << 27;

  Poly positions;
  /// Each with its sign. None varies along K.
  SmallVector<std::pair<const Node *, int64_t>, 2> data = {};
  Index narrow = {};
  /// Whether the data must not be negative either.
  bool isUnsigned = false;

  bool operator==(const KeyLimit &) const = default;
};

/// A select, or a sum with a select of 0, that leaves a tile of scores
/// as it is where some condition holds.
struct KeyMask {
  const Node *node;
  /// The number of that operand.
  unsigned kept;
  /// The condition needs each, and follows from them if they are complete.
  SmallVector<KeyLimit, 2> limits = {};
  bool isComplete = false;
  /// What the other elements become, or gain, if that is a constant.
  std::optional<double> fill = {};

  bool hides() const { return fill == -HUGE_VAL; }

  static std::optional<KeyMask> match(const Formula &formula, const Node *node);
};

/// The weights are
///
///     exp(rate * logits - shift) * gates * factors
///
/// where the shift and the factors are the row's own, and may need its maximum
/// of the logits and its sums of such powers. A walk takes the powers against
/// its running maximum instead, and corrects for that at the end.
///
/// Equal questions get one node, so comparing nodes proves that the reductions
/// run along the very keys that the contraction sums over.
struct Softmax {
  struct Factor {
    enum Kind { Times, Over, ZeroUnless, ZeroIf } kind;
    const Node *node;
  };

  const Node *logits = nullptr, *powers = nullptr;
  /// For base 2.
  double rate = 1;
  /// Such as dropout's. They need no score.
  SmallVector<const Node *, 1> gates;
  /// From the powers outward.
  SmallVector<Factor, 2> factors;
  /// Null if the program takes none.
  const Node *maximum = nullptr;
  /// Sums of powers, and maxima of shifted logits, each after those it needs.
  SmallVector<const Node *, 1> others;

  /// Products within the logits that the walk leaves to its exponents, each
  /// with its other operand, and their constants' product.
  SmallVector<std::pair<const Node *, const Node *>, 1> scalings;
  double scale = 1;
  /// The walk takes no powers against less than these. They keep small weights
  /// as small as they are written, where narrowing those loses bits.
  SmallVector<const Node *, 1> floors;
  /// Whether the greatest weight as written is near enough to 1 that it makes
  /// no difference to narrow another.
  bool isWellScaled = false;

  static std::optional<Softmax> match(const Formula &formula,
                                      const Node *weights);
};

struct Attention {
  /// How many of the products make scores. They come first.
  size_t numScores = 0;
  std::optional<Softmax> softmax = {};
  /// Each after those that it needs.
  SmallVector<KeyMask, 1> masks = {};
  /// Outside any of these all weights are zero, unless something is NaN or
  /// infinite.
  SmallVector<KeyLimit, 2> visible = {};
  /// Whether that is so only in rows that all masks leave some key. Front ends
  /// often fill with the lowest float, and then any other row weighs all keys.
  bool hasFiniteFill = false;
  /// A guess. Nothing if all rows seem to see as many keys.
  std::optional<bool> laterRowsSeeMore = {};

  /// In KeyMasks.cpp.
  void findMasks(const Formula &formula, ArrayRef<const Node *> weights);
};

/// The longest head that one tile holds. A dynamic one is no longer, nor empty.
constexpr int64_t kMaxHead = 256;

bool needsScores(const Formula &formula, const Node *node);
/// The weights' steps are kept in f32, whatever the program rounds between
/// them.
const Node *stripRounding(const Node *node);
std::optional<double> asFloat(const Node *node);

} // namespace mlir::raddle

#endif // RADDLE_CORE_FORMULA_ATTENTION_H
