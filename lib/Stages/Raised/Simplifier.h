// Rewrites terms under the prover's facts: it drops the choices that those
// decide, and joins the folds of a tiled reduction into one.

#ifndef RADDLE_LIB_STAGES_RAISED_SIMPLIFIER_H
#define RADDLE_LIB_STAGES_RAISED_SIMPLIFIER_H

#include "Term.h"

#include "mlir/Dialect/Vector/IR/VectorOps.h"

namespace mlir::raddle {

class Simplifier {
public:
  /// Replaces a Carried term. The facts are those that hold where it is read.
  using CarriedFn = function_ref<const Term *(const Term *)>;

  explicit Simplifier(Terms &terms, CarriedFn replaceCarried = nullptr)
      : terms(terms), prover(terms.prover), replaceCarried(replaceCarried) {}

  /// `limits` hold too.
  const Term *simplify(const Term *term, ArrayRef<Poly> limits = {});

private:
  const Term *simplifyChoice(const Term *choice);
  const Term *simplifyFold(Term fold);
  bool simplifySteps(Term &fold);
  bool absorbGuard(Term &fold);
  bool absorbPartialResults(Term &fold);
  bool absorbInnerFold(Term &fold);
  bool mergeVariables(Term &fold);
  bool merge(Term &fold, size_t outer, size_t inner, const Poly &stride);
  bool absorbEarlierFold(Term &fold);
  bool areSame(const Term *lhs, const Term *rhs) {
    return terms.canonicalize(lhs) == terms.canonicalize(rhs);
  }

  Terms &terms;
  Prover &prover;
  CarriedFn replaceCarried;
  std::map<Index, DenseMap<const Term *, const Term *>> memo;
};

StringRef getCombinerName(vector::CombiningKind kind, Type type);

/// What a step combines with the value under `label`, if it does only that and
/// may do so in any order. Else null.
const Term *findCombined(const Term *step, const Poly &label);

/// The strides `s` for which a position under `term` has `s * outer + inner`.
std::set<Poly> findStrides(const Term *term, const Poly &outer,
                           const Poly &inner);

/// The values from `first` on and below `end`.
struct Span {
  Poly first, end;
};

/// Takes the limits on `variable` alone out of `limits`, and narrows `span` to
/// them. An end of `span` that is open must be found among them.
std::optional<Span> takeSpan(Prover &prover, Index &limits,
                             const Poly &variable,
                             std::optional<Span> span = std::nullopt);

} // namespace mlir::raddle

#endif // RADDLE_LIB_STAGES_RAISED_SIMPLIFIER_H
