// Marks the ops that may not take the usual freedoms with their last bit. This
// is decided before kernels are formed, since a value and its readers may end
// up in different ones.
//
// - The fast division can be an ulp low even where the quotient is a whole
//   number, which a floor or a comparison would show.
// - A product that fused with one reader would be another number for the rest:
//   `max(x * s) - x * s` could be negative. That holds also if a front end's
//   fusion has written the product out in each reader.
//
// It also marks the functions that may take more freedom, since their results
// are rounded to 16 bits.

#include "raddle/Stages/Input/Passes.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/Matchers.h"
#include "mlir/IR/TypeUtilities.h"
#include "raddle/Core/Analysis/Choices.h"
#include "raddle/Core/Dialect/Raddle.h"

#include <map>

namespace mlir::raddle {
#define GEN_PASS_DEF_MARKROUNDINGS
#include "raddle/Stages/Input/Passes.h.inc"
} // namespace mlir::raddle

using namespace mlir;
using namespace mlir::raddle;

/// The value that holds the same numbers after `use`, if that only moves them.
static Value getMoved(OpOperand &use) {
  Operation *user = use.getOwner();
  if (auto generic = dyn_cast<linalg::GenericOp>(user))
    return generic.getMatchingBlockArgument(&use);
  Operation *parent = user->getParentOp();
  if (isa<linalg::YieldOp, tensor::YieldOp>(user) &&
      parent->getNumResults() != 0)
    return parent->getResult(use.getOperandNumber());
  StringRef dialect = user->getName().getDialectNamespace();
  bool moves = dialect == "tensor" || dialect == "vector" ||
               isa<arith::NegFOp, arith::SelectOp>(user);
  return moves && user->getNumResults() == 1 ? user->getResult(0) : Value();
}

static bool hasSeveralReaders(Value value, DenseMap<Value, bool> &known) {
  SmallVector<Value> path;
  for (; value && value.hasOneUse() && !known.contains(value);
       value = getMoved(*value.use_begin()))
    path.push_back(value);
  bool several = value && known.lookup_or(value, !value.use_empty());
  for (Value passed : path)
    known[passed] = several;
  return several;
}

/// Whether every reader rounds the value to 16 bits, with its relative error
/// unchanged. One that `saturates` may first be moved by 1, as in a GELU.
static bool endsInHalves(Value value, bool saturates, unsigned &budget) {
  return llvm::all_of(value.getUses(), [&](OpOperand &use) {
    Operation *user = use.getOwner();
    if (budget == 0)
      return false;
    --budget;
    if (Value moved = getMoved(use))
      return endsInHalves(moved, saturates, budget);
    if (isa<arith::TruncFOp>(user))
      return isHalf(getElementTypeOrSelf(user->getResult(0)));
    bool shifts = saturates && isa<arith::AddFOp, arith::SubFOp>(user) &&
                  matchPattern(user->getOperand(1 - use.getOperandNumber()),
                               m_OneFloat());
    return (shifts || isa<arith::MulFOp, arith::DivFOp>(user)) &&
           endsInHalves(user->getResult(0), false, budget);
  });
}

static bool mayBeCoarse(Operation *op) {
  if (!isa<math::TanhOp, math::ErfOp, math::LogOp>(op))
    return false;
  Value result = op->getResult(0);
  Type type = getElementTypeOrSelf(result);
  unsigned budget = 64;
  return isHalf(type) ||
         (type.isF32() && endsInHalves(result, !isa<math::LogOp>(op), budget));
}

/// Equal for scalars that are computed alike from the same tensors, in
/// whichever body. `hashes` holds those of the earlier ops.
static size_t hashValue(Value value, const DenseMap<Value, size_t> &hashes) {
  if (auto argument = dyn_cast<BlockArgument>(value))
    if (auto generic =
            dyn_cast<linalg::GenericOp>(argument.getOwner()->getParentOp()))
      value = generic->getOperand(argument.getArgNumber());
  return hashes.lookup_or(value, hash_value(value));
}

static size_t hashOp(Operation *op, const DenseMap<Value, size_t> &hashes) {
  SmallVector<size_t> operands = llvm::map_to_vector(
      op->getOperands(), [&](Value x) { return hashValue(x, hashes); });
  if (op->hasTrait<OpTrait::IsCommutative>())
    llvm::sort(operands);
  return llvm::hash_combine(op->getName(), op->hashProperties(),
                            llvm::hash_combine_range(operands));
}

namespace {
struct MarkRoundings : raddle::impl::MarkRoundingsBase<MarkRoundings> {
  void runOnOperation() override {
    auto mark = UnitAttr::get(&getContext());
    DenseSet<Operation *> beforeChoices = findOpsBeforeChoices(getOperation());
    for (Operation *op : beforeChoices)
      if (isa<arith::DivFOp>(op) &&
          !getElementTypeOrSelf(op->getResult(0)).isF64())
        op->setAttr(kExactAttr, mark);
    DenseMap<Value, bool> known;
    DenseMap<Value, size_t> hashes;
    std::map<std::pair<Operation *, size_t>, Operation *> firstProducts;
    getOperation().walk([&](Operation *op) {
      if (op->getNumResults() != 1 || op->getNumRegions() != 0)
        return;
      if (!beforeChoices.contains(op) && mayBeCoarse(op))
        op->setAttr(kCoarseAttr, mark);
      Value result = op->getResult(0);
      if (!isa<ShapedType>(result.getType()))
        hashes[result] = hashOp(op, hashes);
      if (!isa<arith::MulFOp, math::PowFOp, math::FPowIOp>(op))
        return;
      if (hasSeveralReaders(result, known))
        op->setAttr(kExactAttr, mark);
      auto body = op->getParentOfType<linalg::GenericOp>();
      if (!body)
        return;
      // Within one body, equal hashes are other elements of the same tensors.
      Operation *first =
          firstProducts
              .try_emplace({body->getParentOfType<FunctionOpInterface>(),
                            hashValue(result, hashes)},
                           op)
              .first->second;
      if (!body->isAncestor(first))
        for (Operation *product : {first, op})
          product->setAttr(kExactAttr, mark);
    });
  }
};
} // namespace
