#include "AliasClasses.h"

#include "mlir/Dialect/Bufferization/IR/Bufferization.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"

using namespace mlir;
using namespace mlir::raddle;

bool raddle::isBorrowed(Value root) {
  if (auto argument = dyn_cast<BlockArgument>(root))
    return argument.getOwner()->isEntryBlock() &&
           isa<func::FuncOp>(argument.getOwner()->getParentOp());
  return isa<memref::GetGlobalOp>(root.getDefiningOp());
}

static bool hasMemory(Value value) {
  return isa<BaseMemRefType, TensorType>(value.getType());
}

void AliasClasses::join(Value from, Value to) {
  if (from && hasMemory(from) && hasMemory(to) && !isBorrowed(from))
    classes.unionSets(from, to);
}

void AliasClasses::visit(Operation *op) {
  if (auto choice = dyn_cast<RegionBranchOpInterface>(op)) {
    RegionBranchSuccessorMapping mapping;
    choice.getSuccessorOperandInputMapping(mapping);
    for (auto &[operand, inputs] : mapping)
      for (Value input : inputs)
        join(operand->get(), input);
    return;
  }
  if (auto branch = dyn_cast<BranchOpInterface>(op)) {
    for (auto [number, block] : llvm::enumerate(op->getSuccessors()))
      for (BlockArgument argument : block->getArguments())
        join(branch.getSuccessorOperands(number)[argument.getArgNumber()],
             argument);
    return;
  }
  // The results of these are new buffers.
  if (isa<func::FuncOp, func::CallOp, bufferization::CloneOp>(op))
    return;
  // Any other op may hand any buffer that it gets to any that it gives.
  SmallVector<Value> gets(op->getOperands());
  SmallVector<Value> gives(op->getResults());
  for (Region &region : op->getRegions()) {
    for (Block &block : region) {
      llvm::append_range(gives, block.getArguments());
      if (!block.empty())
        llvm::append_range(gets, block.back().getOperands());
    }
  }
  if (const auto *first = llvm::find_if(gives, hasMemory); first != gives.end())
    for (Value value : llvm::concat<Value>(gets, gives))
      join(value, *first);
}

AliasClasses::AliasClasses(Operation *function) {
  function->walk([&](Operation *op) { visit(op); });
}

size_t AliasClasses::getLargestSize() const {
  size_t largest = 0;
  for (const auto *entry : classes)
    if (entry->isLeader())
      largest =
          std::max<size_t>(largest, llvm::range_size(classes.members(*entry)));
  return largest;
}
