#include "raddle/Core/Formula/DeviceOps.h"

#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/Transforms/RegionUtils.h"
#include "raddle/Core/Formula/LoopNest.h"
#include "raddle/Core/Formula/Sizes.h"

using namespace mlir;
using namespace mlir::raddle;

SetVector<Value> raddle::getUsedValues(Operation *op) {
  SetVector<Value> values(op->operand_begin(), op->operand_end());
  getUsedValuesDefinedAbove(op->getRegions(), values);
  return values;
}

bool raddle::isDeviceOp(Operation *op) {
  if (auto generic = dyn_cast<linalg::GenericOp>(op))
    return generic.hasPureTensorSemantics() && op->getNumResults() != 0;
  if (!isReshape(op) && !isa<tensor::PadOp, tensor::ExtractSliceOp,
                             tensor::InsertSliceOp, tensor::ConcatOp>(op))
    return false;
  auto type = dyn_cast<RankedTensorType>(op->getResult(0).getType());
  return type && !op->hasAttr(kInPlaceAttr) &&
         isa<RankedTensorType>(op->getOperand(0).getType()) &&
         isTileElement(type.getElementType());
}

unsigned raddle::getElementCost(Operation *op) {
  unsigned cost = 0;
  if (auto generic = dyn_cast<linalg::GenericOp>(op))
    for (Operation &inner : generic.getBody()->without_terminator()) {
      if (isa<math::RsqrtOp, math::SqrtOp, math::ExpOp, arith::DivFOp>(inner))
        cost += 3;
      else if (isa_and_present<math::MathDialect>(inner.getDialect()))
        cost += 9;
      else if (!isa<arith::ConstantOp, linalg::IndexOp>(inner))
        ++cost;
    }
  return cost;
}
