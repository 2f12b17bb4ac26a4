// Front ends make a mask once, as a tensor, for all heads and layers. Stored,
// it would no longer show which tiles it hides.

#include "Attention.h"

#include "mlir/IR/Matchers.h"
#include "raddle/Core/Dialect/Raddle.h"
#include "raddle/Core/Formula/LoopNest.h"
#include "raddle/Stages/Fused/Plan.h"

using namespace mlir;
using namespace mlir::raddle;
using linalg::GenericOp;

/// How many ops a search looks at.
constexpr unsigned kMaxOps = 96;

static bool isMap(Operation *op) {
  auto generic = dyn_cast<GenericOp>(op);
  return generic && !isOnPlainRoute(op) && !hasTaps(op) &&
         LoopNest::classify(generic).kind == LoopNest::Elementwise;
}

/// Adds the op if it only compares, counts and selects, and reads no tensor of
/// its own size that is made otherwise.
static bool addMaskOp(Operation *op, DenseSet<Operation *> &ops,
                      unsigned &budget) {
  if (!op || budget == 0 || !isDeviceOp(op))
    return false;
  --budget;
  auto follow = [&](Value input) {
    return addMaskOp(input.getDefiningOp(), ops, budget);
  };
  auto generic = dyn_cast<GenericOp>(op);
  if (!generic)
    return (isReshape(op) || isa<tensor::ExtractSliceOp>(op)) &&
           follow(op->getOperand(0));
  if (!isMap(generic) ||
      !llvm::all_of(generic.getBody()->without_terminator(), [](Operation &x) {
        return isa<arith::ConstantOp, linalg::IndexOp, arith::AddIOp,
                   arith::SubIOp, arith::CmpIOp, arith::AndIOp, arith::OrIOp,
                   arith::XOrIOp, arith::SelectOp, arith::IndexCastOp,
                   arith::ExtSIOp, arith::TruncIOp, arith::ExtFOp,
                   arith::TruncFOp>(x);
      }))
    return false;
  bool isMask = true;
  for (OpOperand *input : generic.getDpsInputOperands())
    isMask &= follow(input->get()) || isBroadcast(generic, *input) ||
              matchPattern(input->get(), m_Constant());
  if (isMask)
    ops.insert(op);
  return isMask;
}

DenseSet<Operation *> raddle::findMaskOps(const Attentions &attentions) {
  DenseSet<Operation *> ops;
  for (const AttentionSteps &steps : llvm::make_second_range(attentions))
    for (Operation *step : steps.ops)
      for (Value operand : step->getOperands())
        if (unsigned budget = kMaxOps;
            !steps.ops.contains(operand.getDefiningOp()) && isMap(step))
          addMaskOp(operand.getDefiningOp(), ops, budget);
  return ops;
}
