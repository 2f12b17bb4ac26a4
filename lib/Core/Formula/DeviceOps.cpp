#include "raddle/Core/Formula/DeviceOps.h"

#include "mlir/Dialect/Bufferization/IR/Bufferization.h"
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

template <typename... OpTys>
static bool isOneOf(OperationName name) {
  return ((name.getTypeID() == TypeID::get<OpTys>()) || ...);
}

unsigned raddle::getScalarCost(OperationName name) {
  if (isOneOf<arith::ConstantOp, linalg::IndexOp>(name))
    return 0;
  if (isOneOf<math::RsqrtOp, math::SqrtOp, math::ExpOp, math::Exp2Op,
              arith::DivFOp>(name))
    return 3;
  return isa_and_present<math::MathDialect>(name.getDialect()) &&
                 !isOneOf<math::AbsFOp, math::FmaOp>(name)
             ? 9
             : 1;
}

bool raddle::isLongFormula(OperationName name, Type type) {
  if (type.isF64() && getScalarCost(name) > 1)
    return true;
  return isOneOf<arith::RemFOp, math::SinOp, math::CosOp, math::TanOp,
                 math::PowFOp, math::FPowIOp, math::IPowIOp, math::AsinOp,
                 math::AcosOp, math::AtanOp, math::Atan2Op, math::SinhOp,
                 math::CoshOp, math::AsinhOp, math::AcoshOp, math::AtanhOp,
                 math::CbrtOp, math::ErfcOp, math::ExpM1Op, math::Log1pOp>(
      name);
}

unsigned raddle::getElementCost(Operation *op) {
  unsigned cost = 0;
  if (auto generic = dyn_cast<linalg::GenericOp>(op))
    for (Operation &inner : generic.getBody()->without_terminator())
      cost += getScalarCost(inner.getName());
  return cost;
}

bool raddle::hasTaps(Operation *op) {
  auto generic = dyn_cast<linalg::GenericOp>(op);
  return generic && !LoopNest::classify(generic).taps.empty();
}

bool raddle::interleaves(tensor::ConcatOp op) {
  return std::cmp_equal(op.getDim() + 1, op.getRank()) &&
         llvm::all_of(op.getInputs().getTypes(), [](Type type) {
           return cast<ShapedType>(type).getShape().back() == 1;
         });
}

tensor::InsertSliceOp raddle::findUpdate(Value result) {
  auto insert = result.getDefiningOp<tensor::InsertSliceOp>();
  auto goesToDest = [&](Operation *user) {
    auto output = dyn_cast<bufferization::MaterializeInDestinationOp>(user);
    return output && output.getDest() == insert.getDest();
  };
  return insert && llvm::any_of(result.getUsers(), goesToDest) ? insert
                                                               : nullptr;
}
