// The host's side of a raised nest: its numbers, and the slices and pads
// through which its ops see their operands.

#ifndef RADDLE_LIB_STAGES_RAISED_WINDOWS_H
#define RADDLE_LIB_STAGES_RAISED_WINDOWS_H

#include "Interpreter.h"
#include "raddle/Core/Index/PolyEmitter.h"

namespace mlir::raddle {

/// The points of a tensor, or of an op. Each variable starts at 0.
struct PointSet {
  Index variables = {}, extents = {};
  /// Whether the nest may have left some out, so that their loads are unsafe.
  bool mayBeOff = false;

  Index getLimits() const { return Terms::inside(variables, extents); }
};

/// A box within a domain, and an element of it.
struct Part {
  Index offsets = {};
  PointSet domain;
  const Term *element = nullptr;
};

struct Operand {
  Value tensor;
  /// In the dimensions of its reader's domain.
  SmallVector<AffineExpr> index;
};

class HostEmitter {
public:
  using VariableFn = function_ref<Value(AtomId)>;

  /// Builds in front of `root`.
  HostEmitter(Operation *root, Terms &terms, const Effects &effects,
              Refusal &refusal)
      : b(root->getLoc(), root), terms(terms), prover(terms.prover),
        effects(effects), refusal(refusal) {}

  void refuse(const Term *term, StringRef why);
  bool isRefused() const { return refusal.loc || terms.isExhausted(); }

  Value emit(const Poly &poly, ImplicitLocOpBuilder &at,
             VariableFn getVariable = nullptr);
  Value emitLimits(ArrayRef<Poly> limits, ImplicitLocOpBuilder &at,
                   VariableFn getVariable = nullptr);
  /// Of `type`, if there is one.
  Value emitEmpty(ArrayRef<Poly> sizes, Type element, Type type = {});
  Value emitSubView(Value buffer, const Part &part);
  Value emitInsertion(Value inner, const Part &part, Value outer,
                      const PointSet &domain);
  /// Nothing unless the term is a load, or one with a constant around it.
  std::optional<Operand> emitWindow(const Term *term, const PointSet &domain);

  ImplicitLocOpBuilder b;

private:
  /// One dimension of a window, in the positions of its source.
  struct Cut {
    AffineExpr index;
    Poly first, size;
  };

  Value emitNumber(const Poly &poly);
  SmallVector<OpFoldResult> emitAll(ArrayRef<Poly> polys);
  Value getTensor(Value source);
  std::optional<AffineExpr> toAffine(const Poly &poly, const PointSet &domain);
  std::optional<Cut> findCut(const Poly &position, const Poly &size,
                             const PointSet &domain);

  Terms &terms;
  Prover &prover;
  const Effects &effects;
  Refusal &refusal;
  std::map<Poly, Value> numbers;
  DenseMap<Value, Value> snapshots;
};

} // namespace mlir::raddle

#endif // RADDLE_LIB_STAGES_RAISED_WINDOWS_H
