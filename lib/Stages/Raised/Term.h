// One element of a tensor, vector or buffer, as an expression in its
// coordinates. Slices, pads, masks and copies leave only positions and choices.
//
// After `insert_slice %tile into %all[64 * t]`, the element at `c` is
//
//     if c - 64 * t >= 0 and 64 * t + 63 - c >= 0
//       then tile(c - 64 * t) else all(c)

#ifndef RADDLE_LIB_STAGES_RAISED_TERM_H
#define RADDLE_LIB_STAGES_RAISED_TERM_H

#include "mlir/IR/Operation.h"
#include "raddle/Core/Index/Prover.h"

namespace mlir::raddle {

/// The tags of the leaves that are not the host's numbers.
enum VariableTag : unsigned {
  kVariable = 1,
  /// It counts the trips of one of the program's loops.
  kCounter = 2,
};

/// Equal terms are one object.
struct Term {
  enum Kind {
    Unknown,  ///< Has no form here. It does no harm if nothing needs it.
    Constant, ///< `attribute`.
    Scalar,   ///< `value`, from outside the nest.
    Position, ///< The `index` that is `index[0]`.
    Load,     ///< `value[index]`, as it was before the nest.
    Gather,   ///< `value[operands]`.
    Carried,  ///< At `index`, what earlier trips left under `labels[0]`.
    Apply,    ///< The op `name`, with `attribute` as its attributes.
    Choice,   ///< The first operand where `limits` hold, else the second.
    /// Visits the points of the variables `index` where `limits` hold, in
    /// order. The operands are a start and then a step for each of `labels`.
    /// It is the last value of the one at `number`.
    Fold,
  };

  Kind kind = Unknown;
  Type type = {};
  SmallVector<const Term *, 2> operands = {};
  Index index = {}, limits = {}, labels = {};
  Value value = {};
  Attribute attribute = {};
  StringAttr name = {};
  size_t number = 0;

  /// That of the first op to give it.
  LocationAttr loc = {};
  /// The variables and labels that it depends on, and does not bind.
  std::set<AtomId> leaves = {};
  /// How deep its folds nest.
  unsigned height = 0;

  bool dependsOn(const Poly &leaf) const {
    return leaves.contains(*leaf.asAtom());
  }
  ArrayRef<const Term *> getStarts() const {
    return ArrayRef(operands).take_front(labels.size());
  }
  ArrayRef<const Term *> getSteps() const {
    return ArrayRef(operands).drop_front(labels.size());
  }
  template <typename... OpTys>
  bool applies() const {
    return kind == Apply && ((name == OpTys::getOperationName()) || ...);
  }
};

/// A scalar is an array of rank 0.
struct Array {
  Index sizes;
  /// In the variables of Terms::getCoordinates.
  const Term *element = nullptr;
};

class Terms {
public:
  explicit Terms(Location loc) : loc(loc) {}

  Poly addVariable(unsigned tags = kVariable) {
    return prover.space.addLeaf({}, tags | kVariable);
  }
  /// The same variables for every array.
  Index getCoordinates(size_t rank);
  /// The limits that `index` lies within `sizes`.
  static Index inside(ArrayRef<Poly> index, ArrayRef<Poly> sizes);

  const Term *make(Term term);
  const Term *constant(TypedAttr value);
  const Term *zero(Type type);
  const Term *position(const Poly &poly);
  const Term *carried(const Poly &label, Type type, ArrayRef<Poly> index = {});
  const Term *apply(StringRef name, Type type, ArrayRef<const Term *> operands,
                    Attribute attributes = {});
  const Term *choose(ArrayRef<Poly> limits, const Term *then,
                     const Term *otherwise);
  /// `flag` is an `i1`.
  const Term *select(const Term *flag, const Term *then, const Term *otherwise);
  /// Whether the `i1` depends on positions alone.
  static bool isMask(const Term *flag);

  const Term *substitute(const Term *term, const Substitution &values);
  Index substitute(ArrayRef<Poly> polys, const Substitution &values);
  Substitution bindCoordinates(ArrayRef<Poly> index);
  const Term *at(const Array &array, ArrayRef<Poly> index) {
    return substitute(array.element, bindCoordinates(index));
  }
  /// Renames the variables that folds bind, so that folds which differ only in
  /// those become one term.
  const Term *canonicalize(const Term *term);

  /// Visits each term under `root` once, `root` first.
  static void walk(const Term *root, function_ref<void(const Term *)> visit);

  bool isExhausted() const;

  Prover prover;
  /// For the terms that are made next.
  Location loc;

private:
  struct Less {
    bool operator()(const Term &lhs, const Term &rhs) const;
  };
  using Memo = DenseMap<const Term *, const Term *>;

  const Term *substitute(const Term *term, const Substitution &values,
                         Memo &memo);

  std::set<Term, Less> terms;
  Index coordinates;
  /// By a fold's height, and the variable's place in it.
  std::map<std::tuple<unsigned, size_t, unsigned>, Poly> boundVariables;
  Memo canonical;
};

} // namespace mlir::raddle

#endif // RADDLE_LIB_STAGES_RAISED_TERM_H
