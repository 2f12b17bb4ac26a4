#include "Outline.h"

using namespace mlir;
using namespace mlir::raddle;

void Outline::build(ImplicitLocOpBuilder &b, Block &block,
                    function_ref<void(Operation &)> visit) {
  auto buildIn = [&](Block *copy, Block *original) {
    OpBuilder::InsertionGuard guard(b);
    b.setInsertionPointToStart(copy);
    build(b, *original, visit);
  };
  for (Operation &op : block) {
    visit(op);
    if (!needed.contains(&op))
      continue;
    if (auto loop = dyn_cast<scf::ForOp>(op)) {
      auto copy =
          scf::ForOp::create(b, map(loop.getLowerBound()),
                             map(loop.getUpperBound()), map(loop.getStep()));
      mapping.map(loop.getInductionVar(), copy.getInductionVar());
      buildIn(copy.getBody(), loop.getBody());
    } else if (auto branch = dyn_cast<scf::IfOp>(op)) {
      auto copy = scf::IfOp::create(b, map(branch.getCondition()),
                                    branch.elseBlock() != nullptr);
      buildIn(copy.thenBlock(), branch.thenBlock());
      if (branch.elseBlock())
        buildIn(copy.elseBlock(), branch.elseBlock());
    } else {
      b.clone(op, mapping);
    }
  }
}
