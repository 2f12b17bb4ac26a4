// Decides inequalities between polynomials that hold minima and maxima, as the
// bounds of tiles do. It knows no IR.
//
// Each product of atoms is one unknown of a linear program. A minimum is below
// all of its candidates; where a solution leaves it equal to none of them, each
// is tried in turn. So it sees that the offset and the low padding of a tiled
// pad cancel:
//
//     max(0, 8 * block - 1) - max(0, 1 - 8 * block) = 8 * block - 1
//
// A "no" may only mean that it gave up.

#ifndef RADDLE_CORE_INDEX_PROVER_H
#define RADDLE_CORE_INDEX_PROVER_H

#include "raddle/Core/Index/Poly.h"
#include <optional>
#include <set>

namespace mlir::raddle {

/// The values of some leaves.
using Substitution = std::map<AtomId, Poly>;

/// A list of *limits* stands for the conjunction of `limit >= 0`.
class Prover {
public:
  struct Extreme {
    bool isMinimum;
    Index candidates;
  };

  /// Its limits are facts while it lives.
  class Scope {
  public:
    explicit Scope(Prover &prover, ArrayRef<Poly> limits = {})
        : prover(prover), start(prover.facts.size()) {
      llvm::append_range(prover.facts, limits);
    }
    Scope(const Scope &) = delete;
    ~Scope() { prover.facts.truncate(start); }

  private:
    Prover &prover;
    size_t start;
  };

  Poly getExtreme(const Index &candidates, bool isMinimum);
  Poly min(const Poly &a, const Poly &b) { return getExtreme({a, b}, true); }
  Poly max(const Poly &a, const Poly &b) { return getExtreme({a, b}, false); }
  /// Null for any other atom.
  const Extreme *findExtreme(AtomId atom) const;
  /// Also learns the product's sign, for the current scope.
  Poly multiply(const Poly &lhs, const Poly &rhs);

  // These three see through quotients and extremes.
  void collectLeaves(const Poly &poly, std::set<AtomId> &leaves) const;
  bool dependsOn(const Poly &poly, const Poly &leaf) const;
  Poly substitute(const Poly &poly, const Substitution &values);

  ArrayRef<Poly> getFacts() const { return facts; }
  bool contradicts(ArrayRef<Poly> limits);
  bool proves(const Poly &limit) { return contradicts(-1 - limit); }
  bool provesAll(ArrayRef<Poly> limits);
  bool provesEqual(const Poly &lhs, const Poly &rhs) {
    return provesAll({lhs - rhs, rhs - lhs});
  }

  /// An equal polynomial, with fewer extremes and quotients if there is one.
  Poly simplify(const Poly &poly);
  /// Limits that say the same, or nothing if they never hold. Of two that imply
  /// each other, the one with the lower tags stays.
  std::optional<Index> simplifyLimits(ArrayRef<Poly> limits);

  /// From then on it proves only what is trivial.
  bool isExhausted() const { return budget <= 0; }

  IndexSpace space;

private:
  class LinearProgram;

  void collectAtoms(const Poly &poly, std::set<AtomId> &atoms) const;
  /// The polynomial, with each choice of a candidate for each extreme.
  void collectVariants(const Poly &poly, std::set<Poly> &variants);
  std::optional<AtomId> findFirstExtreme(const Poly &poly) const;
  Poly simplifyAtom(AtomId atom);

  std::map<AtomId, Extreme> extremes;
  std::map<std::pair<bool, Index>, AtomId> extremeAtoms;
  Index facts;
  std::map<Index, bool> answers;
  /// The linear programs that it may still solve.
  int64_t budget = 20000;
};

/// `c`, where `poly` is `c * leaf` plus terms that do not have `leaf` as a
/// factor.
Poly getCoefficient(const Poly &poly, const Poly &leaf);

} // namespace mlir::raddle

#endif // RADDLE_CORE_INDEX_PROVER_H
