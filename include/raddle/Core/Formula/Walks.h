// How often a reduction kernel has to walk along its rows.
//
// A reduction that needs another's result waits for the next walk, unless it is
// online: it can be folded against what the other has found so far, and be
// corrected when that changes. In a softmax, the sum of exp(x - m) for one m
// becomes that for another through a factor. In an argmax, the first place at
// which x = m stands while m does, and is forgotten when m grows.

#ifndef RADDLE_CORE_FORMULA_WALKS_H
#define RADDLE_CORE_FORMULA_WALKS_H

#include "raddle/Core/Formula/Formula.h"

namespace mlir::raddle {

/// A maximum or minimum as its readers see it, with its start value.
struct Extreme {
  const Node *value, *reduction;
};

struct Fold {
  const Node *reduction;
  /// It sums `exp(x - shift)`, where `shift` is the maximum of `x`.
  std::optional<Extreme> shift = {};
  /// Its terms count only where each of these equals its own term.
  SmallVector<Extreme, 2> keys = {};
  /// The constant that stands for the others.
  const Node *otherwise = nullptr;

  bool isOnline() const { return shift || !keys.empty(); }
};

/// Each fold comes after those that it needs.
using Walk = SmallVector<Fold>;

/// Those that reduce. One more stores what spans the columns.
SmallVector<Walk> planWalks(const Formula &formula, bool mayBeOnline);

inline bool isOnline(const Walk &walk) {
  return llvm::any_of(walk, [](const Fold &fold) { return fold.isOnline(); });
}

} // namespace mlir::raddle

#endif // RADDLE_CORE_FORMULA_WALKS_H
