// Arithmetic on positions stays polynomial, and logic on their comparisons
// stays a choice. Any other op is only applied.

#include "Interpreter.h"

using namespace mlir;
using namespace mlir::raddle;

/// Sizes times such coefficients stay far from wrapping.
static bool isModerate(const Poly &poly) {
  return llvm::isInt<48>(poly.getConstant()) && poly.getTerms().size() <= 16 &&
         llvm::all_of(poly.getTerms(), [](const Poly::Term &term) {
           return llvm::isInt<28>(term.coefficient) && term.factors.size() <= 3;
         });
}

static std::optional<Poly> ifModerate(const Poly &poly) {
  return isModerate(poly) ? std::optional(poly) : std::nullopt;
}

static std::optional<Poly> multiply(Prover &prover, const Poly &lhs,
                                    const Poly &rhs) {
  if (!llvm::isInt<31>(lhs.getConstant()) ||
      !llvm::isInt<31>(rhs.getConstant()))
    return std::nullopt;
  return ifModerate(prover.multiply(lhs, rhs));
}

std::optional<Poly> Interpreter::evaluate(AffineExpr expr, unsigned dims,
                                          ArrayRef<Poly> operands) {
  if (auto constant = dyn_cast<AffineConstantExpr>(expr))
    return ifModerate(constant.getValue());
  if (auto dim = dyn_cast<AffineDimExpr>(expr))
    return operands[dim.getPosition()];
  if (auto symbol = dyn_cast<AffineSymbolExpr>(expr))
    return operands[dims + symbol.getPosition()];
  auto binary = cast<AffineBinaryOpExpr>(expr);
  std::optional<Poly> lhs = evaluate(binary.getLHS(), dims, operands);
  std::optional<Poly> rhs = evaluate(binary.getRHS(), dims, operands);
  if (!lhs || !rhs)
    return std::nullopt;
  if (expr.getKind() == AffineExprKind::Add)
    return ifModerate(*lhs + *rhs);
  if (expr.getKind() == AffineExprKind::Mul)
    return multiply(prover, *lhs, *rhs);
  if (rhs->asConstant().value_or(0) < 1)
    return std::nullopt;
  if (expr.getKind() == AffineExprKind::Mod)
    return ifModerate(prover.space.mod(*lhs, *rhs));
  return prover.space.floorDiv(
      expr.getKind() == AffineExprKind::CeilDiv ? *lhs + *rhs - 1 : *lhs, *rhs);
}

/// Null if it is no polynomial.
const Term *Interpreter::evaluateAffine(Operation *op, AffineMap map) {
  Index operands = getIndices(getAsOpFoldResult(op->getOperands()));
  Index results;
  for (AffineExpr expr : map.getResults()) {
    std::optional<Poly> result = evaluate(expr, map.getNumDims(), operands);
    if (!result)
      return nullptr;
    results.push_back(*result);
  }
  return terms.position(
      prover.getExtreme(results, isa<affine::AffineMinOp>(op)));
}

std::optional<Poly> Interpreter::evaluateIndex(Operation *op, const Poly &lhs,
                                               const Poly &rhs) {
  using namespace arith;
  if (isa<AddIOp, SubIOp>(op))
    return ifModerate(isa<AddIOp>(op) ? lhs + rhs : lhs - rhs);
  if (isa<MulIOp>(op))
    return multiply(prover, lhs, rhs);
  // A body computes what it says, at each of its points.
  if (!point.empty())
    return std::nullopt;
  if (isa<MinUIOp, MaxUIOp, DivSIOp, DivUIOp, RemSIOp, RemUIOp, CeilDivUIOp>(
          op) &&
      !prover.provesAll({lhs, rhs}))
    return std::nullopt;
  if (isa<MinSIOp, MaxSIOp, MinUIOp, MaxUIOp>(op))
    return prover.getExtreme({lhs, rhs}, isa<MinSIOp, MinUIOp>(op));
  if (rhs.asConstant().value_or(0) < 1)
    return std::nullopt;
  if (isa<DivSIOp, DivUIOp, FloorDivSIOp>(op))
    return prover.space.floorDiv(lhs, rhs);
  if (isa<CeilDivSIOp, CeilDivUIOp>(op))
    return prover.space.floorDiv(lhs + rhs - 1, rhs);
  if (isa<RemSIOp, RemUIOp>(op))
    return ifModerate(prover.space.mod(lhs, rhs));
  return std::nullopt;
}

/// Null unless the op makes, joins or applies masks.
const Term *Interpreter::evaluateMask(Operation *op,
                                      ArrayRef<const Term *> operands) {
  const Term *yes = terms.constant(BoolAttr::get(op->getContext(), true));
  const Term *no = terms.constant(BoolAttr::get(op->getContext(), false));
  if (isa<arith::SelectOp>(op))
    return terms.select(operands[0], operands[1], operands[2]);
  if (isa<arith::AndIOp, arith::OrIOp, arith::XOrIOp>(op) &&
      llvm::all_of(operands, Terms::isMask)) {
    const Term *ifSet = isa<arith::AndIOp>(op) ? operands[1]
                        : isa<arith::OrIOp>(op)
                            ? yes
                            : terms.select(operands[1], no, yes);
    return terms.select(operands[0], ifSet,
                        isa<arith::AndIOp>(op) ? no : operands[1]);
  }

  auto compare = dyn_cast<arith::CmpIOp>(op);
  if (!compare || operands[0]->kind != Term::Position ||
      operands[1]->kind != Term::Position)
    return nullptr;
  using enum arith::CmpIPredicate;
  arith::CmpIPredicate predicate = compare.getPredicate();
  Poly less = operands[0]->index.front();
  Poly greater = operands[1]->index.front();
  if (predicate == eq || predicate == ne) {
    // One limit has an opposite, which two have not.
    Index equal = {less - greater, greater - less};
    llvm::erase_if(equal, [&](const Poly &x) { return prover.proves(x); });
    return predicate == eq ? terms.choose(equal, yes, no)
                           : terms.choose(equal, no, yes);
  }
  if (llvm::is_contained({ult, ule, ugt, uge}, predicate) &&
      !prover.provesAll({less, greater}))
    return nullptr;
  if (llvm::is_contained({sgt, sge, ugt, uge}, predicate))
    std::swap(less, greater);
  return terms.choose(greater - less -
                          llvm::is_contained({slt, sgt, ult, ugt}, predicate),
                      yes, no);
}

Array Interpreter::applyElementwise(Operation *op) {
  Array result;
  SmallVector<const Term *> operands;
  for (Value operand : op->getOperands()) {
    // Only a select's condition may be a scalar beside tiles, and it is first.
    Array own = get(operand);
    if (!result.sizes.empty())
      requireSameSizes(result.sizes, own.sizes);
    result.sizes = own.sizes;
    operands.push_back(own.element);
  }

  if (operands.size() == 2 && operands[0]->kind == Term::Position &&
      operands[1]->kind == Term::Position)
    if (std::optional<Poly> position =
            evaluateIndex(op, operands[0]->index[0], operands[1]->index[0]))
      result.element = terms.position(*position);
  if (!result.element && point.empty())
    result.element = evaluateMask(op, operands);
  if (!result.element)
    result.element = terms.apply(op->getName().getStringRef(),
                                 getElementTypeOrSelf(op->getResult(0)),
                                 operands, op->getAttrDictionary());
  return result;
}
