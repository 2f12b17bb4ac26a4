// The algebra of positions: integer polynomials whose variables are leaves and
// floor quotients. It knows no IR.
//
// There is no remainder. `x mod d` is written `x - d * (x / d)`, so that taking
// a position apart and putting it together again cancels by itself:
//
//     row = x / 96     column = x - 96 * (x / 96)     96 * row + column = x
//
// That is how reshapes vanish, with static and dynamic sizes alike. Wide
// accesses follow from the same normal form: `1024 * block + 4 * lane + c` for
// c = 0..3 differ only in their constant, and every coefficient is a multiple
// of 4, so they are one aligned access of four elements.

#ifndef RADDLE_CORE_INDEX_POLY_H
#define RADDLE_CORE_INDEX_POLY_H

#include "mlir/Support/LLVM.h"
#include "llvm/ADT/STLFunctionalExtras.h"
#include "llvm/ADT/SmallVector.h"

#include <cstdint>
#include <deque>
#include <map>
#include <optional>
#include <string>

namespace mlir::raddle {

/// Names a leaf or a quotient of an IndexSpace.
using AtomId = unsigned;

class Poly {
public:
  struct Term {
    /// Sorted, and never empty.
    SmallVector<AtomId, 2> factors;
    int64_t coefficient;

    bool operator==(const Term &) const = default;
    bool operator<(const Term &other) const {
      return std::tie(factors, coefficient) <
             std::tie(other.factors, other.coefficient);
    }
  };

  Poly(int64_t constant = 0) : constant(constant) {}
  explicit Poly(const Term &term) : terms({term}) {}
  static Poly of(AtomId atom) { return Poly(Term{{atom}, 1}); }

  ArrayRef<Term> getTerms() const { return terms; }
  int64_t getConstant() const { return constant; }
  Poly withoutConstant() const { return *this - constant; }
  std::optional<int64_t> asConstant() const;
  std::optional<AtomId> asAtom() const;

  /// The greatest common divisor of the terms' coefficients; 0 with no terms.
  int64_t getTermDivisor() const;
  bool isMultipleOf(int64_t divisor) const;

  friend Poly operator+(const Poly &lhs, const Poly &rhs);
  friend Poly operator*(const Poly &lhs, const Poly &rhs);
  friend Poly operator-(const Poly &lhs, const Poly &rhs) {
    return lhs + rhs * -1;
  }
  bool operator==(const Poly &) const = default;
  bool operator<(const Poly &other) const {
    return std::tie(terms, constant) < std::tie(other.terms, other.constant);
  }

private:
  /// Sorted by factors, with no zero coefficient.
  SmallVector<Term, 2> terms;
  int64_t constant = 0;
};

/// One position for each dimension of a tensor, or for each loop.
using Index = SmallVector<Poly, 4>;

Poly product(ArrayRef<Poly> factors);
/// The row-major position of `index`.
Poly linearize(ArrayRef<Poly> index, ArrayRef<Poly> sizes);

/// A closed interval. An end at kUnbounded, or at its negation, is open.
struct Interval {
  static constexpr int64_t kUnbounded = int64_t{1} << 62;
  int64_t low = -kUnbounded;
  int64_t high = kUnbounded;

  static Interval nonNegative() { return {0, kUnbounded}; }
};

/// Owns the atoms that polynomials speak of.
class IndexSpace {
public:
  struct Atom {
    Interval range;
    /// Bits that the creator of a leaf chose. A quotient has its leaves'.
    unsigned tags = 0;
    bool isQuotient = false;
    Poly numerator, denominator;
  };

  Poly addLeaf(Interval range = {}, unsigned tags = 0);
  const Atom &getAtom(AtomId id) const { return atoms[id]; }

  /// Rounds down. The denominator must be positive wherever the result matters.
  Poly floorDiv(const Poly &numerator, const Poly &denominator);
  Poly mod(const Poly &numerator, const Poly &denominator) {
    return numerator - denominator * floorDiv(numerator, denominator);
  }
  /// Says what the caller knows of a quotient wherever it matters.
  void narrow(AtomId quotient, Interval range) {
    atoms[quotient].range = range;
  }
  /// The inverse of `linearize`. The outermost position does not wrap.
  Index delinearize(const Poly &position, ArrayRef<Poly> sizes);

  Interval getRange(const Poly &poly) const;
  unsigned getTags(const Poly &poly) const;
  bool dependsOn(const Poly &poly, AtomId leaf) const;

  Poly substitute(const Poly &poly, const std::map<AtomId, Poly> &leaves);
  int64_t evaluate(const Poly &poly,
                   function_ref<int64_t(AtomId)> leafValue) const;

  /// As in `96 * row + ((x + 3) / 4) - 1`.
  using NameFn = function_ref<std::string(AtomId leaf)>;
  std::string format(const Poly &poly, NameFn getName) const;

private:
  std::optional<Poly> cancelCommonFactor(const Poly &numerator,
                                         const Poly &denominator);
  Poly addQuotient(const Poly &numerator, const Poly &denominator);

  std::deque<Atom> atoms;
  std::map<std::pair<Poly, Poly>, AtomId> quotients;
};

/// A conjunction of `poly >= 0`, in a normal form: bounds that hold for the
/// same values compare equal, as `4x + 1 < 4n` and `4x + 2 < 4n` do.
class Bounds {
public:
  void requireNonNegative(const Poly &poly, const IndexSpace &space);
  /// Requires `low <= poly < high`.
  void requireWithin(const Poly &poly, const Poly &low, const Poly &high,
                     const IndexSpace &space);
  void intersect(const Bounds &other);
  /// Bounds that hold wherever these or `other` do.
  Bounds hull(const Bounds &other) const;

  bool isAlways() const { return !never && limits.empty(); }
  bool isNever() const { return never; }
  /// Maps terms to the constant in `terms + constant >= 0`.
  const std::map<Poly, int64_t> &getLimits() const { return limits; }

  /// As in `x - 4 >= 0 and -x + 1003 >= 0`.
  std::string format(const IndexSpace &space, IndexSpace::NameFn getName) const;

  bool operator==(const Bounds &) const = default;
  bool operator<(const Bounds &other) const {
    return std::tie(never, limits) < std::tie(other.never, other.limits);
  }

private:
  void tighten(const Poly &terms, int64_t constant);

  bool never = false;
  std::map<Poly, int64_t> limits;
};

} // namespace mlir::raddle

#endif // RADDLE_CORE_INDEX_POLY_H
