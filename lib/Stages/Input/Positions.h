// A program's indices and sizes as polynomials, which show where two are equal.

#ifndef RADDLE_LIB_STAGES_INPUT_POSITIONS_H
#define RADDLE_LIB_STAGES_INPUT_POSITIONS_H

#include "mlir/IR/Builders.h"
#include "mlir/IR/OpDefinition.h"
#include "raddle/Core/Index/Poly.h"

#include <set>

namespace mlir::raddle {

class Positions {
public:
  enum Tags : unsigned {
    kCounter = 1,
    /// A value from within the scope that no rule sees through.
    kOpaque = 2,
  };
  using Counters = std::map<AtomId, Value>;

  explicit Positions(Operation *scope = nullptr) : scope(scope) {}

  bool isInScope(Value value) const;
  /// Its value modulo 2^64. A narrower integer is sign-extended.
  Poly get(OpFoldResult integer);
  Poly getSize(Value shaped, int64_t dim);
  void bind(Value value, const Poly &poly) { values[value] = poly; }
  void bindSize(Value shaped, int64_t dim, const Poly &poly) {
    sizes[{shaped, dim}] = poly;
  }
  Poly addCounter() { return space.addLeaf(Interval::nonNegative(), kCounter); }
  bool isNonNegative(const Poly &poly) const {
    return space.getRange(poly).low >= 0 || knownSizes.contains(poly);
  }
  /// An `index`. All other leaves must be visible at the builder's place.
  Value emit(ImplicitLocOpBuilder &b, const Poly &poly,
             const Counters &counters = {}) const;

  IndexSpace space;

private:
  std::optional<Poly> derive(Value value);
  std::optional<Poly> deriveSize(Value shaped, int64_t dim);
  Poly addLeaf(Value value, std::optional<int64_t> dim);

  Operation *scope;
  DenseMap<Value, Poly> values;
  DenseMap<std::pair<Value, int64_t>, Poly> sizes;
  /// An integer, or a dimension of a tensor or memref.
  std::map<AtomId, std::pair<Value, std::optional<int64_t>>> leaves;
  std::set<Poly> knownSizes;
  unsigned depth = 0;
};

} // namespace mlir::raddle

#endif // RADDLE_LIB_STAGES_INPUT_POSITIONS_H
