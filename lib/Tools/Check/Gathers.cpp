// tensor.gather and tensor.scatter, for which upstream has no lowering.

#include "Rewrites.h"

#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"

using namespace mlir;

/// The position in `table` that a position in the slices stands for.
static SmallVector<Value> locate(ImplicitLocOpBuilder &builder, Value table,
                                 Value keys, ArrayRef<int64_t> keyedDims,
                                 ValueRange point) {
  size_t batch = cast<ShapedType>(keys.getType()).getRank() - 1;
  SmallVector<Value> position = point.drop_front(batch);
  if (std::cmp_not_equal(position.size(),
                         cast<ShapedType>(table.getType()).getRank()))
    for (int64_t dim : keyedDims)
      position.insert(position.begin() + dim, Value());
  for (auto [number, dim] : llvm::enumerate(keyedDims)) {
    SmallVector<Value> at = point.take_front(batch);
    at.push_back(arith::ConstantIndexOp::create(builder, number));
    position[dim] = getValueOrCreateCastToIndexLike(
        builder, builder.getLoc(), builder.getIndexType(),
        tensor::ExtractOp::create(builder, keys, at));
  }
  return position;
}

static Value expandGather(ImplicitLocOpBuilder &builder, tensor::GatherOp op) {
  SmallVector<Value> sizes;
  auto addSizes = [&](TypedValue<RankedTensorType> tensor,
                      ArrayRef<int64_t> skipped) {
    for (int64_t dim : llvm::seq(tensor.getType().getRank()))
      if (tensor.getType().isDynamicDim(dim) &&
          !llvm::is_contained(skipped, dim))
        sizes.push_back(tensor::DimOp::create(builder, tensor, dim));
  };
  addSizes(op.getIndices(), op.getIndices().getType().getRank() - 1);
  addSizes(op.getSource(), op.getGatherDims());
  return tensor::GenerateOp::create(
      builder, op.getType(), sizes,
      [&](OpBuilder &nested, Location loc, ValueRange point) {
        ImplicitLocOpBuilder body(loc, nested);
        SmallVector<Value> position = locate(
            body, op.getSource(), op.getIndices(), op.getGatherDims(), point);
        tensor::YieldOp::create(
            body, tensor::ExtractOp::create(body, op.getSource(), position));
      });
}

static Value expandScatter(ImplicitLocOpBuilder &builder,
                           tensor::ScatterOp op) {
  SmallVector<Value> sizes = getValueOrCreateConstantIndexOp(
      builder, op.getLoc(),
      tensor::getMixedSizes(builder, op.getLoc(), op.getSource()));
  auto repeat = [&](int64_t number) {
    return SmallVector<Value>(sizes.size(),
                              arith::ConstantIndexOp::create(builder, number));
  };
  auto insert = [&](OpBuilder &nested, Location loc, ValueRange point,
                    ValueRange dest) -> scf::ValueVector {
    ImplicitLocOpBuilder body(loc, nested);
    SmallVector<Value> position =
        locate(body, op.getDest(), op.getIndices(), op.getScatterDims(), point);
    return {tensor::InsertOp::create(
        body, tensor::ExtractOp::create(body, op.getSource(), point), dest[0],
        position)};
  };
  return scf::buildLoopNest(builder, op.getLoc(), repeat(0), sizes, repeat(1),
                            op.getDest(), insert)
      .results.front();
}

void raddle::expandGathers(ModuleOp module) {
  module.walk([](Operation *op) {
    if (!isa<tensor::GatherOp, tensor::ScatterOp>(op))
      return;
    ImplicitLocOpBuilder builder(op->getLoc(), op);
    auto gather = dyn_cast<tensor::GatherOp>(op);
    op->getResult(0).replaceAllUsesWith(
        gather ? expandGather(builder, gather)
               : expandScatter(builder, cast<tensor::ScatterOp>(op)));
    op->erase();
  });
}
