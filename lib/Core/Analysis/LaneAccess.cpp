#include "raddle/Core/Analysis/LaneAccess.h"

#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace mlir::raddle;

ArrayRef<int64_t> raddle::getLaneShape(Value value) {
  auto type = dyn_cast<VectorType>(value.getType());
  return type ? type.getShape() : ArrayRef<int64_t>();
}

std::optional<LaneAccess> raddle::describeAccess(Operation *op) {
  auto trailing = [](LaneAccess access) {
    size_t rank = getLaneShape(access.data).size();
    for (size_t dim = 0; dim < rank; ++dim)
      access.dims.emplace_back(access.indices.size() - rank + dim);
    access.isInBounds.assign(rank, true);
    return access;
  };
  auto transfer = [](auto op, Value data, Value fill) {
    LaneAccess access{op.getBase(), op.getIndices(), data, op.getMask(), fill};
    for (AffineExpr index : op.getPermutationMap().getResults()) {
      auto dim = dyn_cast<AffineDimExpr>(index);
      access.dims.push_back(dim ? std::optional(dim.getPosition())
                                : std::nullopt);
    }
    access.isInBounds = op.getInBoundsValues();
    return access;
  };
  auto indexed = [](auto op, Value data, Value fill) {
    LaneAccess access{op.getBase(), op.getOffsets(), data, op.getMask(), fill};
    access.offsets = op.getIndices();
    return access;
  };
  return TypeSwitch<Operation *, std::optional<LaneAccess>>(op)
      .Case([&](vector::GatherOp gather) {
        return indexed(gather, gather, gather.getPassThru());
      })
      .Case([&](vector::ScatterOp scatter) {
        return indexed(scatter, scatter.getValueToStore(), nullptr);
      })
      .Case<memref::LoadOp, vector::LoadOp, tensor::ExtractOp>([&](auto load) {
        return trailing({op->getOperand(0), load.getIndices(), load});
      })
      .Case<memref::StoreOp, vector::StoreOp, tensor::InsertOp>(
          [&](auto store) {
            return trailing(
                {op->getOperand(1), store.getIndices(), op->getOperand(0)});
          })
      .Case([&](vector::MaskedLoadOp load) {
        return trailing({load.getBase(), load.getIndices(), load,
                         load.getMask(), load.getPassThru()});
      })
      .Case([&](vector::MaskedStoreOp store) {
        return trailing({store.getBase(), store.getIndices(),
                         store.getValueToStore(), store.getMask()});
      })
      .Case([&](vector::TransferReadOp read) {
        return transfer(read, read, read.getPadding());
      })
      .Case([&](vector::TransferWriteOp write) {
        return transfer(write, write.getValueToStore(), nullptr);
      })
      .Default(std::nullopt);
}
