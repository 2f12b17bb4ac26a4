#include "KernelWrites.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "raddle/Core/Dialect/Raddle.h"

using namespace mlir;
using namespace mlir::raddle;

bool KernelWrites::mayWrite(OpOperand &use) {
  auto kernel = symbols.lookup<func::FuncOp>(
      cast<func::CallOp>(use.getOwner()).getCallee());
  if (!isKernel(kernel))
    return true;
  Value argument = kernel.getArgument(use.getOperandNumber());
  if (auto known = isWritten.find(argument); known != isWritten.end())
    return known->second;
  auto mayBe = [&](Value buffer) {
    Value root = buffer ? getRootBuffer(buffer) : Value();
    return root && (root == argument ||
                    (!llvm::is_contained(kernel.getArguments(), root) &&
                     aliases.mayAlias(root, argument)));
  };
  bool writes = llvm::any_of(
      aliases.getAccesses(kernel), [&](const BufferAccess &access) {
        if (!access.writes || !mayBe(access.buffer))
          return false;
        return !isa<func::CallOp>(access.op) ||
               llvm::any_of(access.op->getOpOperands(), [&](OpOperand &own) {
                 return own.get() == access.buffer && mayWrite(own);
               });
      });
  return isWritten[argument] = writes;
}
