#include "raddle/Core/Builder/Loops.h"

#include "mlir/Dialect/Arith/IR/Arith.h"

using namespace mlir;

scf::WhileOp raddle::convertToWhile(scf::ForOp loop) {
  SmallVector<Value> inits = {loop.getLowerBound()};
  llvm::append_range(inits, loop.getInitArgs());
  auto buildTest = [&](OpBuilder &b, Location loc, ValueRange carried) {
    Value goesOn =
        arith::CmpIOp::create(b, loc,
                              loop.getUnsignedCmp() ? arith::CmpIPredicate::ult
                                                    : arith::CmpIPredicate::slt,
                              carried[0], loop.getUpperBound());
    scf::ConditionOp::create(b, loc, goesOn, carried);
  };
  ImplicitLocOpBuilder b(loop.getLoc(), loop);
  auto rewritten = scf::WhileOp::create(b, ValueRange(inits).getTypes(), inits,
                                        buildTest, /*afterBuilder=*/nullptr);
  rewritten.getAfter().takeBody(loop.getRegion());
  b.setInsertionPoint(rewritten.getYieldOp());
  rewritten.getYieldOp()->insertOperands(
      0,
      arith::AddIOp::create(b, rewritten.getAfterArguments()[0], loop.getStep())
          .getResult());
  loop.replaceAllUsesWith(rewritten.getResults().drop_front());
  loop.erase();
  return rewritten;
}
