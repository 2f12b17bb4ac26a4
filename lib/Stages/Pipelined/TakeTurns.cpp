// Two consumers take every other tile, and the tensor cores in turn. So one's
// epilogue runs under the other's products.
//
//     for each of the block's tiles:
//       if it is the role's own:  take_turn; products; pass_turn; epilogue
//       else:                     skip as many slots as the other awaits

#include "MultiBuffer.h"
#include "Outline.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "raddle/Core/Support/Holds.h"

using namespace mlir;
using namespace mlir::raddle;
using arith::CmpIPredicate;

scf::ForOp raddle::findTileLoop(Block &block) {
  scf::ForOp found;
  for (Operation &op : block.without_terminator()) {
    if (isa<memref::AllocOp, memref::DeallocOp>(op) || isMemoryEffectFree(&op))
      continue;
    auto loop = dyn_cast<scf::ForOp>(op);
    if (found || !loop || loop->getNumResults() != 0 ||
        !isZeroInteger(loop.getLowerBound()) || !isOneInteger(loop.getStep()))
      return nullptr;
    found = loop;
  }
  return found;
}

static void takeEveryOther(scf::ForOp loop, int64_t role) {
  Block *body = loop.getBody();
  auto b = ImplicitLocOpBuilder::atBlockBegin(loop.getLoc(), body);
  auto constant = [&](int64_t value) -> Value {
    return arith::ConstantIndexOp::create(b, value);
  };
  auto isOwn = [&](Value number) -> Value {
    return arith::CmpIOp::create(b, CmpIPredicate::eq,
                                 arith::RemUIOp::create(b, number, constant(2)),
                                 constant(role));
  };
  auto follows = [&](Value number) -> Value {
    return arith::CmpIOp::create(b, CmpIPredicate::sgt, number, constant(0));
  };
  auto branch = scf::IfOp::create(b, isOwn(loop.getInductionVar()),
                                  /*withElseRegion=*/true);
  Block *own = branch.thenBlock();
  own->getOperations().splice(own->begin(), body->getOperations(),
                              std::next(branch->getIterator()),
                              std::prev(body->end()));

  Outline others(branch);
  own->walk([&](AwaitOp await) {
    for (Operation *outer = await->getParentOp(); outer != branch;
         outer = outer->getParentOp())
      others.needControl(outer);
  });
  b.setInsertionPointToStart(branch.elseBlock());
  others.build(b, *own, [&](Operation &op) {
    if (auto await = dyn_cast<AwaitOp>(op))
      SkipOp::create(b, await.getQueue());
  });

  b.setInsertionPoint(&*llvm::find_if(*own, holdsAny<AwaitOp>));
  IntegerAttr other = b.getI64IntegerAttr(1 - role);
  TakeTurnOp::create(b, other, follows(loop.getInductionVar()));
  b.setInsertionPointAfter(
      &*llvm::find_if(llvm::reverse(*own), holdsAny<AwaitOp, MmaOp>));
  PassTurnOp::create(b, other);

  // The last turn that is passed must be taken too.
  b.setInsertionPointAfter(loop);
  Value wasPassed = follows(loop.getUpperBound());
  TakeTurnOp::create(
      b, other,
      arith::AndIOp::create(b, wasPassed, isOwn(loop.getUpperBound())));
}

void raddle::takeTurns(SpecializeOp roles) {
  IRMapping mapping;
  roles.getRoles()[0].cloneInto(&roles.getRoles()[1], mapping);
  for (int64_t role : {0, 1})
    takeEveryOther(*llvm::find_if(roles.getRoles()[role].getOps<scf::ForOp>(),
                                  [](scf::ForOp loop) {
                                    return holdsAny<AwaitOp>(*loop);
                                  }),
                   role);
}
