// Answers "this element of this tensor" with a node of a Formula.

#ifndef RADDLE_LIB_CORE_FORMULA_EVALUATOR_H
#define RADDLE_LIB_CORE_FORMULA_EVALUATOR_H

#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "raddle/Core/Formula/Formula.h"

namespace mlir::raddle {

class Evaluator {
public:
  /// How an element is being read.
  struct Demand {
    Mask mask;
    bool isBroadcast = false;
    bool mayOverlap = false;
    /// Whether a check may turn a live lane's load off.
    bool needsFill = false;
    bool isTap = false;
  };

  explicit Evaluator(Formula &formula)
      : formula(formula), space(formula.space), sizes(formula.sizes) {}

  const Node *evaluate(Value tensor, ArrayRef<Poly> index,
                       const Demand &demand);

private:
  /// One iteration of a linalg or pad body.
  struct Iteration {
    Block *body;
    Index loops;
    /// Narrows after each assertion, so that what it guards is not read.
    Demand demand;
    DenseMap<Value, const Node *> values = DenseMap<Value, const Node *>();
    SmallVector<std::pair<const Node *, Operation *>> assertions = {};
  };

  /// `placement` is null unless the result is a member's own element.
  const Node *derive(OpResult result, ArrayRef<Poly> index,
                     const Demand &demand, const Domain::Placement *placement);
  const Node *derivePad(tensor::PadOp op, ArrayRef<Poly> index,
                        const Demand &demand);
  const Node *deriveInsert(tensor::InsertSliceOp op, ArrayRef<Poly> index,
                           const Demand &demand);
  const Node *deriveConcat(tensor::ConcatOp op, ArrayRef<Poly> index,
                           const Demand &demand);
  /// `source[index]` where `inside` holds, else `outside`.
  const Node *overlay(Value source, ArrayRef<Poly> index, const Bounds &inside,
                      const Demand &demand,
                      function_ref<const Node *()> outside);
  const Node *choose(const Bounds &inside, const Node *inner, const Node *outer,
                     Location loc);

  SmallVector<const Node *> evaluateGeneric(linalg::GenericOp op,
                                            const Index &loops,
                                            const Demand &demand);
  /// Folds the window in its written order.
  SmallVector<const Node *> foldTaps(linalg::GenericOp op, const LoopNest &nest,
                                     const Index &loops, const Demand &demand);
  const Node *getTerm(const Combiner &combiner, Type type,
                      Iteration &iteration);
  const Node *combine(const Combiner &combiner, const Node *lhs,
                      const Node *rhs);
  const Node *getPosition(const Poly &position, Type type, Location loc);
  /// A reduction that keeps the one term at a column that earlier ones have
  /// found, as an argmax's value does, is a gather. Gives null for any other.
  const Node *pickTerm(const Combiner &combiner, const Node *term,
                       const Iteration &iteration);
  /// Whether a member is read at the point that computes it.
  bool isOwn(Value member, ArrayRef<Poly> index);
  const Node *reduce(const Combiner &combiner, const Node *init,
                     Iteration &iteration);
  const Node *contract(const LoopNest &nest, Axis summed, const Node *init,
                       Iteration &iteration);

  const Node *gather(tensor::ExtractOp op, Iteration &iteration);
  const Node *getSafeDivisor(Operation *division,
                             ArrayRef<const Node *> operands, const Mask &mask);
  bool isInside(const Poly &position, const Poly &size);
  /// `holds`, after reporting the live points at which it does not.
  const Node *check(const Node *holds, const Mask &mask, Location loc,
                    StringRef message);
  const Node *excuseDeadLanes(const Node *holds, const Mask &mask);
  const Node *compare(arith::CmpIPredicate predicate, const Node *lhs,
                      const Node *rhs);

  void runAssertions(Iteration &iteration);
  const Node *checked(const Node *value, const Iteration &iteration);
  const Node *scalar(Value value, Iteration &iteration);
  const Node *scalarOp(Operation *op, Iteration &iteration);
  Poly toPosition(const Node *node);

  template <typename OpTy>
  const Node *apply(Type type, ArrayRef<const Node *> operands) {
    Location loc = operands.back()->loc;
    return apply(OperationName(OpTy::getOperationName(), loc.getContext()), {},
                 type, operands, loc);
  }
  const Node *apply(OperationName name, DictionaryAttr attributes, Type type,
                    ArrayRef<const Node *> operands, Location loc);
  const Node *add(const Node *lhs, const Node *rhs);
  const Node *convert(const Node *node, Type type, bool isSigned = true);
  const Node *constant(TypedAttr value, Location loc);

  Formula &formula;
  IndexSpace &space;
  Sizes &sizes;
  /// Equal questions get one node, so that a value is loaded and computed once.
  std::map<std::tuple<const void *, Index, Mask>, SmallVector<const Node *>>
      answers;
  std::map<SmallVector<const void *>, const Node *> applications;
  DenseMap<Attribute, const Node *> constants;
  std::map<Poly, const Node *> positions;
  DenseMap<Value, const Node *> scalars;
  DenseMap<const Node *, Poly> leaves;
  /// Whether the question comes from a contraction's operand.
  bool isInOperand = false;
};

} // namespace mlir::raddle

#endif // RADDLE_LIB_CORE_FORMULA_EVALUATOR_H
