#include "DeviceCode.h"

#include "raddle/Core/Builder/Checks.h"
#include "raddle/Core/Builder/Simplify.h"

using namespace mlir;
using namespace mlir::raddle;

/// A guard under a flag from the host.
static bool isWaivable(scf::IfOp branch, Operation *kernel) {
  return !kernel->isAncestor(
             branch.getCondition().getParentRegion()->getParentOp()) &&
         !branch.elseBlock() && llvm::hasNItems(*branch.thenBlock(), 2) &&
         branch.thenBlock()->front().hasAttr(kGuardAttr);
}

void raddle::addUncheckedVariant(Operation *kernel) {
  ImplicitLocOpBuilder b(kernel->getLoc(), kernel);
  SmallVector<scf::IfOp> waivable;
  Value doubt;
  kernel->walk([&](scf::IfOp branch) {
    if (!isWaivable(branch, kernel))
      return;
    waivable.push_back(branch);
    doubt = doubt ? b.createOrFold<arith::OrIOp>(doubt, branch.getCondition())
                  : branch.getCondition();
  });
  if (!doubt)
    return;
  auto choice = scf::IfOp::create(b, doubt, /*withElseRegion=*/true);
  choice.getThenBodyBuilder().clone(*kernel);
  kernel->moveBefore(choice.elseYield());
  for (scf::IfOp branch : waivable)
    branch.erase();
  eraseDeadOps(kernel);
}
