#include "raddle/Core/Analysis/ValueFlow.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Bufferization/IR/Bufferization.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"

using namespace mlir;
using namespace mlir::raddle;

using bufferization::getOwnerOfValue;

bool raddle::isTensorView(Operation *op) {
  return isa_and_present<tensor::CastOp, tensor::ExpandShapeOp,
                         tensor::CollapseShapeOp, tensor::ReshapeOp,
                         tensor::ExtractSliceOp>(op);
}

static OpOperand *getYielded(Region &region, unsigned number) {
  return &region.front().getTerminator()->getOpOperand(number);
}

SmallVector<OpOperand *> raddle::getIncoming(Value join) {
  Operation *op = getOwnerOfValue(join);
  auto argument = dyn_cast<BlockArgument>(join);
  unsigned number = argument ? argument.getArgNumber()
                             : cast<OpResult>(join).getResultNumber();
  if (auto loop = dyn_cast<scf::ForOp>(op)) {
    if (join == loop.getInductionVar())
      return {};
    number -= argument ? 1 : 0;
    return {&loop.getInitArgsMutable()[number],
            getYielded(loop.getRegion(), number)};
  }
  if (auto loop = dyn_cast<scf::WhileOp>(op)) {
    if (argument && argument.getOwner() == loop.getBeforeBody())
      return {&op->getOpOperand(number), getYielded(loop.getAfter(), number)};
    return {getYielded(loop.getBefore(), number + 1)};
  }
  if (isa<scf::IfOp, scf::IndexSwitchOp>(op))
    return llvm::map_to_vector(op->getRegions(), [&](Region &region) {
      return getYielded(region, number);
    });
  if (isa<arith::SelectOp>(op) && !isa<ShapedType>(op->getOperand(0).getType()))
    return {&op->getOpOperand(1), &op->getOpOperand(2)};
  return {};
}

Value raddle::getDestination(Value tensor) {
  if (!isa<TensorType>(tensor.getType()))
    return nullptr;
  Operation *op = getOwnerOfValue(tensor);
  if (auto argument = dyn_cast<BlockArgument>(tensor)) {
    auto loop = dyn_cast<scf::ForallOp>(op);
    return loop ? loop.getTiedOpOperand(argument)->get() : Value();
  }
  if (auto scatter = dyn_cast<vector::ScatterOp>(op))
    return scatter.getBase();
  auto update = dyn_cast<DestinationStyleOpInterface>(op);
  return update ? update.getTiedOpOperand(cast<OpResult>(tensor))->get()
                : Value();
}

SmallVector<Value> raddle::getSources(Value value) {
  Operation *op = value.getDefiningOp();
  if (isTensorView(op) ||
      isa_and_present<ViewLikeOpInterface, memref::TransposeOp>(op))
    return {op->getOperand(0)};
  if (Value destination = getDestination(value))
    return {destination};
  return llvm::map_to_vector(getIncoming(value),
                             [](OpOperand *use) { return use->get(); });
}

bool raddle::mayComeFrom(Value buffer,
                         function_ref<bool(Operation *)> matches) {
  constexpr size_t kMaxNames = 256;
  llvm::SmallSetVector<Value, 8> names;
  names.insert(buffer);
  for (size_t next = 0; next < names.size(); ++next) {
    Operation *op = names[next].getDefiningOp();
    if (next == kMaxNames || (op && matches(op)))
      return true;
    names.insert_range(getSources(names[next]));
  }
  return false;
}

bool raddle::isWritableArgument(Value tensor) {
  auto argument = dyn_cast<BlockArgument>(tensor);
  auto function = dyn_cast<func::FuncOp>(getOwnerOfValue(tensor));
  if (!function || !function.isPublic() || !argument.getOwner()->isEntryBlock())
    return false;
  auto writable = function.getArgAttrOfType<BoolAttr>(
      argument.getArgNumber(),
      bufferization::BufferizationDialect::kWritableAttrName);
  return writable && writable.getValue();
}

static bool mayUpdate(OpOperand &use, const DenseSet<StringRef> &called) {
  Operation *user = use.getOwner();
  if (auto view = dyn_cast<bufferization::ToBufferOp>(user))
    return !view.getReadOnly();
  if (auto exit = dyn_cast<func::ReturnOp>(user))
    return called.contains(exit.getParentOp().getName());
  // On the host these give their results new buffers.
  if (isa<linalg::LinalgOp, bufferization::MaterializeInDestinationOp>(user) &&
      !user->getParentOfType<scf::ForallOp>() &&
      !user->getParentOfType<scf::ParallelOp>())
    return false;
  if (auto update = dyn_cast<DestinationStyleOpInterface>(user))
    return update.isDpsInit(&use);
  return isa<func::CallOp, vector::ScatterOp>(user);
}

InPlaceUpdates::InPlaceUpdates(ModuleOp module) {
  DenseSet<StringRef> called;
  module.walk([&](func::CallOp call) { called.insert(call.getCallee()); });
  SmallVector<Value> worklist;
  module.walk([&](Operation *op) {
    if (auto function = dyn_cast<func::FuncOp>(op);
        function && !function.empty())
      hasWritableMemory |=
          llvm::any_of(function.getArguments(), isWritableArgument);
    for (OpOperand &use : op->getOpOperands())
      if (isa<TensorType>(use.get().getType()) && mayUpdate(use, called))
        worklist.push_back(use.get());
  });
  while (!worklist.empty()) {
    Value tensor = worklist.pop_back_val();
    if (!reached.insert(tensor).second)
      continue;
    auto view = tensor.getDefiningOp<bufferization::ToTensorOp>();
    hasWritableMemory |= view && view.getWritable();
    llvm::append_range(worklist, getSources(tensor));
  }
}
