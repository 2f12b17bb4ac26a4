// When a kernel's positions may have 32 bits.
//
// Sums and products wrap, so a position comes out right whenever it fits, even
// if its parts do not. A quotient is right only if its numerator fits, and that
// can be far larger than any tensor: `(44100 * i) / 48001` from an indexing
// map, or `-95999 * (x / 96) / 8` from a transpose between two reshapes.

#ifndef RADDLE_LIB_STAGES_SCHEDULED_NARROWPOSITIONS_H
#define RADDLE_LIB_STAGES_SCHEDULED_NARROWPOSITIONS_H

#include "raddle/Core/Formula/Formula.h"

namespace mlir::raddle {

class NarrowPositions {
public:
  NarrowPositions(func::FuncOp kernel, Formula &formula);

  /// In leaves that the host knows.
  const Bounds &getCondition() const { return condition; }
  /// Emits a leaf of the condition, or of the formula's sizes.
  Value emitLeaf(ImplicitLocOpBuilder &b, AtomId leaf) const;

private:
  void requireFits(const Poly &size);
  void requireQuotientsFit(const Poly &position);
  /// At least the magnitude, at every point of the domain.
  Poly bound(const Poly &position);
  Poly bound(AtomId id);
  Poly boundLeaf(AtomId leaf);
  Poly addHostLeaf(std::function<Value(ImplicitLocOpBuilder &)> emit);

  Formula &formula;
  Bounds condition;
  std::map<AtomId, Poly> bounds;
  std::map<AtomId, std::function<Value(ImplicitLocOpBuilder &)>> hostLeaves;
};

} // namespace mlir::raddle

#endif // RADDLE_LIB_STAGES_SCHEDULED_NARROWPOSITIONS_H
