#include "Generics.h"

#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"

using namespace mlir;

Value raddle::buildGeneric(ImplicitLocOpBuilder &b, ValueRange inputs,
                           Value init, ArrayRef<AffineMap> maps,
                           ElementFn element) {
  SmallVector<utils::IteratorType> iterators;
  for (unsigned loop = 0; loop < maps.back().getNumDims(); ++loop)
    iterators.push_back(maps.back().isFunctionOfDim(loop)
                            ? utils::IteratorType::parallel
                            : utils::IteratorType::reduction);
  auto buildBody = [&](OpBuilder &nested, Location, ValueRange elements) {
    OpBuilder::InsertionGuard guard(b);
    b.setInsertionPointToEnd(nested.getInsertionBlock());
    linalg::YieldOp::create(b, element(elements));
  };
  return linalg::GenericOp::create(b, init.getType(), inputs, init, maps,
                                   iterators, buildBody)
      .getResult(0);
}

Value raddle::buildMap(ImplicitLocOpBuilder &b, ValueRange inputs, Value init,
                       ElementFn element) {
  SmallVector<AffineMap> maps(
      inputs.size() + 1,
      b.getMultiDimIdentityMap(cast<ShapedType>(init.getType()).getRank()));
  return buildGeneric(b, inputs, init, maps, element);
}

Value raddle::buildFill(ImplicitLocOpBuilder &b, Value scalar, Value init) {
  return buildMap(b, {}, init, [&](ValueRange) { return scalar; });
}

Value raddle::buildEmptyLike(ImplicitLocOpBuilder &b, Value tensor,
                             Type elementType) {
  auto type = cast<RankedTensorType>(tensor.getType());
  SmallVector<Value> sizes;
  for (int64_t dim = 0; dim < type.getRank(); ++dim)
    if (type.isDynamicDim(dim))
      sizes.push_back(tensor::DimOp::create(b, tensor, dim));
  return tensor::EmptyOp::create(b, type.clone(elementType), sizes);
}

Value raddle::castTensor(ImplicitLocOpBuilder &b, Value tensor, Type type) {
  if (tensor.getType() == type)
    return tensor;
  return tensor::CastOp::create(b, type, tensor);
}

bool raddle::coversOutput(linalg::LinalgOp op, OpOperand &init) {
  AffineMap map = op.getMatchingIndexingMap(&init);
  if (!map.isProjectedPermutation(/*allowZeroInResults=*/true))
    return false;
  for (auto [index, size] : llvm::zip(map.getResults(), op.getShape(&init)))
    if (isa<AffineConstantExpr>(index) && size != 1)
      return false;
  return true;
}

bool raddle::overwrites(linalg::LinalgOp op, OpOperand &init) {
  if (!coversOutput(op, init))
    return false;
  AffineMap map = op.getMatchingIndexingMap(&init);
  for (auto [loop, extent] : llvm::enumerate(op.getStaticLoopRanges()))
    if (!map.isFunctionOfDim(loop) && extent <= 0)
      return false;
  return true;
}

bool raddle::isInParallelRegion(Operation *op) {
  while ((op = op->getParentOp()))
    if (isa<scf::ForallOp, scf::ParallelOp, linalg::LinalgOp, gpu::LaunchOp>(
            op))
      return true;
  return false;
}

RankedTensorType raddle::getTensorType(Value buffer) {
  auto type = cast<ShapedType>(buffer.getType());
  return RankedTensorType::get(type.getShape(), type.getElementType());
}

bool raddle::isScalarCode(Operation *loop) {
  bool inserts = false;
  WalkResult walk = loop->walk([&](Operation *op) {
    inserts |= isa<tensor::InsertOp>(op);
    return WalkResult(success(
        llvm::none_of(op->getResultTypes(), llvm::IsaPred<ShapedType>) ||
        isa<tensor::InsertOp, scf::ForOp, scf::IfOp>(op)));
  });
  return inserts && !walk.wasInterrupted();
}
