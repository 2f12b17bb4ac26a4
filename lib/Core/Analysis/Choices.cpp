// Walks backward from each choice, along values that hold floats.

#include "raddle/Core/Analysis/Choices.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/IR/TypeUtilities.h"
#include "mlir/Interfaces/FunctionInterfaces.h"

using namespace mlir;

static bool isChoice(Operation *op) {
  if (auto compare = dyn_cast<arith::CmpFOp>(op))
    return compare.getLhs() != compare.getRhs() &&
           compare.getPredicate() != arith::CmpFPredicate::ORD &&
           compare.getPredicate() != arith::CmpFPredicate::UNO;
  // Rounding to nearest forgives an ulp except at a tie, and f8 has many ties.
  if (auto narrowing = dyn_cast<arith::TruncFOp>(op))
    return narrowing.getRoundingmode() ||
           getElementTypeOrSelf(narrowing.getType()).getIntOrFloatBitWidth() <=
               8;
  return isa<math::FloorOp, math::CeilOp, math::RoundOp, math::RoundEvenOp,
             math::TruncOp, arith::FPToSIOp, arith::FPToUIOp, arith::RemFOp,
             arith::BitcastOp, vector::BitCastOp>(op);
}

namespace {
class BackwardWalk {
public:
  explicit BackwardWalk(Operation *root) : root(root) {}

  DenseSet<Operation *> run() && {
    root->walk([&](Operation *op) {
      if (isChoice(op))
        reachOperands(op);
      op->getAttrDictionary().walk([&](SymbolRefAttr symbol) {
        mentioned.insert(symbol.getLeafReference());
      });
    });
    while (!worklist.empty())
      visit(worklist.pop_back_val());
    return std::move(reached);
  }

private:
  bool mayBeCalled(FunctionOpInterface function) const {
    return mentioned.contains(function.getNameAttr());
  }

  /// Whether the op hands values on in a way that def-use chains do not show.
  bool passesOutOfSight(Operation *op) const {
    if (op->hasTrait<OpTrait::ReturnLike>())
      if (auto function = dyn_cast<FunctionOpInterface>(op->getParentOp()))
        return mayBeCalled(function);
    return isa<CallOpInterface, BranchOpInterface, gpu::LaunchFuncOp>(op) ||
           llvm::any_of(op->getOperandTypes(), llvm::IsaPred<BaseMemRefType>);
  }

  void reach(Value value) {
    if (isa<FloatType, ComplexType>(getElementTypeOrSelf(value)) &&
        seen.insert(value).second)
      worklist.push_back(value);
  }

  void reachOperands(Operation *op) {
    for (Value operand : op->getOperands())
      reach(operand);
  }

  /// A result may come of any operand, and of anything that a region yields.
  void reach(Operation *op) {
    if (!reached.insert(op).second)
      return;
    reachOperands(op);
    for (Region &region : op->getRegions())
      for (Block &block : region)
        if (!block.empty())
          block.back().walk([&](Operation *last) { reachOperands(last); });
  }

  /// All memory, and all arguments of calls and branches, count as one place.
  void reachAllOutOfSight() {
    if (std::exchange(hasLostSight, true))
      return;
    root->walk([&](Operation *op) {
      if (passesOutOfSight(op))
        reach(op);
    });
  }

  void visit(Value value) {
    if (isa<BaseMemRefType>(value.getType()))
      return reachAllOutOfSight();
    if (Operation *op = value.getDefiningOp())
      return isa<CallOpInterface>(op) ? reachAllOutOfSight() : reach(op);
    visit(cast<BlockArgument>(value));
  }

  void visit(BlockArgument argument) {
    Operation *owner = argument.getOwner()->getParentOp();
    if (!argument.getOwner()->isEntryBlock())
      return reachAllOutOfSight();
    if (auto function = dyn_cast<FunctionOpInterface>(owner)) {
      if (mayBeCalled(function))
        reachAllOutOfSight();
      return;
    }
    if (auto structured = dyn_cast<linalg::LinalgOp>(owner)) {
      OpOperand &operand = owner->getOpOperand(argument.getArgNumber());
      if (structured.isDpsInput(&operand))
        return reach(operand.get());
    }
    reach(owner);
  }

  Operation *root;
  SmallVector<Value> worklist;
  DenseSet<Value> seen;
  /// The symbols that some op under `root` names.
  DenseSet<StringAttr> mentioned;
  DenseSet<Operation *> reached;
  bool hasLostSight = false;
};
} // namespace

DenseSet<Operation *> raddle::findOpsBeforeChoices(Operation *root) {
  return BackwardWalk(root).run();
}
