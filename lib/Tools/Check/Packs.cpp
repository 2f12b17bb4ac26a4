// Packing, element by element from its definition. Upstream's decomposition
// refuses dynamic tile sizes.

#include "Rewrites.h"

#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/Dialect/Tensor/Utils/Utils.h"
#include "mlir/Dialect/Utils/IndexingUtils.h"

using namespace mlir;

template <typename Op>
static void generateResult(
    Op op, function_ref<Value(ImplicitLocOpBuilder &, ValueRange, ValueRange)>
               getElement) {
  ImplicitLocOpBuilder builder(op.getLoc(), op);
  SmallVector<Value> tiles =
      getValueOrCreateConstantIndexOp(builder, op.getLoc(), op.getMixedTiles());
  Value dest = op.getDest();
  Value generated = tensor::GenerateOp::create(
      builder, dest.getType(),
      tensor::createDynamicDimValues(builder, op.getLoc(), dest),
      [&](OpBuilder &nested, Location loc, ValueRange indices) {
        ImplicitLocOpBuilder body(loc, nested);
        tensor::YieldOp::create(body, getElement(body, indices, tiles));
      });
  op->getResult(0).replaceAllUsesWith(generated);
  op.erase();
}

static void expandPack(linalg::PackOp op) {
  generateResult(
      op,
      [&](ImplicitLocOpBuilder &builder, ValueRange packed,
          ValueRange tiles) -> Value {
        size_t rank = op.getSourceRank();
        SmallVector<Value> indices = packed.take_front(rank);
        if (!op.getOuterDimsPerm().empty())
          applyPermutationToVector(
              indices, invertPermutationVector(op.getOuterDimsPerm()));
        Value inside = arith::ConstantIntOp::create(builder, 1, 1);
        for (auto [dim, tile, inner] : llvm::zip_equal(
                 op.getInnerDimsPos(), tiles, packed.drop_front(rank))) {
          indices[dim] = arith::AddIOp::create(
              builder, arith::MulIOp::create(builder, indices[dim], tile),
              inner);
          inside = arith::AndIOp::create(
              builder, inside,
              arith::CmpIOp::create(
                  builder, arith::CmpIPredicate::ult, indices[dim],
                  tensor::DimOp::create(builder, op.getSource(), dim)));
        }
        Value padding = op.getPaddingValue();
        if (!padding)
          return tensor::ExtractOp::create(builder, op.getSource(), indices);
        auto branch = scf::IfOp::create(
            builder, inside,
            [&](OpBuilder &then, Location loc) {
              Value element =
                  tensor::ExtractOp::create(then, loc, op.getSource(), indices);
              scf::YieldOp::create(then, loc, element);
            },
            [&](OpBuilder &otherwise, Location loc) {
              scf::YieldOp::create(otherwise, loc, padding);
            });
        return branch.getResult(0);
      });
}

static void expandUnpack(linalg::UnPackOp op) {
  generateResult(
      op,
      [&](ImplicitLocOpBuilder &builder, ValueRange unpacked,
          ValueRange tiles) -> Value {
        SmallVector<Value> indices = unpacked;
        SmallVector<Value> inner;
        for (auto [dim, tile] : llvm::zip_equal(op.getInnerDimsPos(), tiles)) {
          inner.push_back(arith::RemUIOp::create(builder, unpacked[dim], tile));
          indices[dim] = arith::DivUIOp::create(builder, unpacked[dim], tile);
        }
        if (!op.getOuterDimsPerm().empty())
          applyPermutationToVector(indices, op.getOuterDimsPerm());
        indices.append(inner);
        return tensor::ExtractOp::create(builder, op.getSource(), indices);
      });
}

void raddle::expandPacks(ModuleOp module) {
  module.walk([](Operation *op) {
    if (op->getNumResults() == 0)
      return;
    if (auto pack = dyn_cast<linalg::PackOp>(op))
      expandPack(pack);
    else if (auto unpack = dyn_cast<linalg::UnPackOp>(op))
      expandUnpack(unpack);
  });
}
