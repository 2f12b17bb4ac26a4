// Runs while the program still has the user's ops.

#include "mlir/Dialect/Bufferization/IR/Bufferization.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/SparseTensor/IR/SparseTensor.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "raddle/Core/Sparse/Code.h"
#include "raddle/Core/Sparse/ExpandTypes.h"
#include "raddle/Core/Sparse/Format.h"
#include "raddle/Stages/Input/Passes.h"

namespace mlir::raddle {
#define GEN_PASS_DEF_PREPARESPARSE
#include "raddle/Stages/Input/Passes.h.inc"
} // namespace mlir::raddle

using namespace mlir;
using namespace mlir::raddle;

static bool isTensor(Value value) { return isa<TensorType>(value.getType()); }

static Value convertElementwise(Code &b, Operation *op, OpResult result) {
  if (auto choice = dyn_cast<arith::SelectOp>(op);
      choice && !isTensor(choice.getCondition()))
    return b.branch(
        b.of(choice.getCondition()),
        [&] { return Values{choice.getTrueValue()}; },
        [&] { return Values{choice.getFalseValue()}; })[0];
  auto type = cast<RankedTensorType>(result.getType());
  Values inputs = llvm::filter_to_vector(op->getOperands(), isTensor);
  Value init = b.empty(b.getSizes(inputs[0]), type);
  init.setType(type);
  auto buildBody = [&](OpBuilder &nested, Location loc, ValueRange elements) {
    IRMapping mapping;
    mapping.map(inputs, elements.drop_back());
    Operation *scalar = nested.clone(*op, mapping);
    for (Value value : scalar->getResults())
      value.setType(getElementTypeOrSelf(value));
    linalg::YieldOp::create(nested, loc,
                            scalar->getResult(result.getResultNumber()));
  };
  return linalg::GenericOp::create(
             b, type, inputs, init,
             SmallVector(inputs.size() + 1,
                         b.getMultiDimIdentityMap(type.getRank())),
             SmallVector(type.getRank(), utils::IteratorType::parallel),
             buildBody)
      .getResult(0);
}

/// Also true of what has no dense form either, and is refused later.
static bool staysSparse(Operation *op) {
  return handsValuesOn(op) ||
         isa<sparse_tensor::SparseTensorDialect, scf::SCFDialect>(
             op->getDialect()) ||
         isa<linalg::LinalgOp, arith::ConstantOp, tensor::DimOp,
             tensor::EmptyOp, tensor::ExtractOp, tensor::ExpandShapeOp,
             tensor::CollapseShapeOp, tensor::ExtractSliceOp, tensor::ConcatOp,
             tensor::ParallelInsertSliceOp, bufferization::AllocTensorOp,
             bufferization::DeallocTensorOp>(op) ||
         (isa<tensor::CastOp>(op) && isSparse(op->getOperand(0).getType()) &&
          isSparse(op->getResult(0).getType()));
}

void raddle::makeOpDense(Operation *op) {
  Code b(op);
  auto getDense = [](Value value) {
    return cast<RankedTensorType>(value.getType()).dropEncoding();
  };
  for (OpOperand &operand : op->getOpOperands())
    if (isSparse(operand.get().getType()))
      operand.set(sparse_tensor::ConvertOp::create(b, getDense(operand.get()),
                                                   operand.get()));
  b.setInsertionPointAfter(op);
  for (Value result : op->getResults()) {
    if (!isSparse(result.getType()))
      continue;
    auto back = sparse_tensor::ConvertOp::create(b, result.getType(), result);
    result.replaceAllUsesExcept(back, back);
    result.setType(getDense(result));
  }
}

namespace {
struct PrepareSparse : raddle::impl::PrepareSparseBase<PrepareSparse> {
  void runOnOperation() override {
    getOperation().walk([](Operation *op) {
      if (!touchesSparse(op) || staysSparse(op))
        return;
      if (!OpTrait::hasElementwiseMappableTraits(op))
        return makeOpDense(op);
      Code b(op);
      for (OpResult result : op->getResults())
        result.replaceAllUsesWith(convertElementwise(b, op, result));
      op->erase();
    });
  }
};
} // namespace
