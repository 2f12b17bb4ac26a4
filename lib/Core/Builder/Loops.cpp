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

static bool isBuffer(Value value) { return isa<MemRefType>(value.getType()); }

static void dropForwarded(RewriterBase &rewriter, scf::ForOp loop) {
  BitVector dropped(loop.getNumResults());
  for (auto [number, carried, yielded, init] :
       llvm::enumerate(loop.getRegionIterArgs(), loop.getYieldedValues(),
                       loop.getInitArgs())) {
    if (!isBuffer(carried) || (yielded != carried && yielded != init))
      continue;
    dropped.set(number);
    carried.replaceAllUsesWith(init);
    loop.getResult(number).replaceAllUsesWith(init);
  }
  if (dropped.none())
    return;
  for (int number = dropped.find_last(); number >= 0;
       number = dropped.find_prev(number)) {
    loop.getBody()->getTerminator()->eraseOperand(number);
    loop.getBody()->eraseArgument(number + 1);
    loop.getInitArgsMutable().erase(number);
  }
  rewriter.eraseOpResults(loop, dropped);
}

static void dropForwarded(RewriterBase &rewriter, scf::IfOp choice) {
  BitVector dropped(choice.getNumResults());
  for (OpResult result : choice.getResults()) {
    unsigned number = result.getResultNumber();
    Value yielded = choice.thenYield().getOperand(number);
    if (isBuffer(result) && yielded == choice.elseYield().getOperand(number))
      result.replaceAllUsesWith(yielded);
    dropped[number] = isBuffer(result) && result.use_empty();
  }
  if (dropped.none())
    return;
  choice.thenYield()->eraseOperands(dropped);
  choice.elseYield()->eraseOperands(dropped);
  rewriter.eraseOpResults(choice, dropped);
}

void raddle::dropForwardedBuffers(RewriterBase &rewriter, Operation *op) {
  if (auto loop = dyn_cast<scf::ForOp>(op))
    dropForwarded(rewriter, loop);
  else if (auto choice = dyn_cast<scf::IfOp>(op))
    dropForwarded(rewriter, choice);
}
