// A load that an operand in registers needs, such as its scales, is made a trip
// early and carried to the next.

#include "MultiBuffer.h"

#include "raddle/Core/Builder/Simplify.h"

using namespace mlir;
using namespace mlir::raddle;

/// None if an operand is made from a product, which the load can run under.
static SmallVector<vector::GatherOp> findLoads(scf::ForOp loop) {
  SetVector<Value> values;
  for (auto product : loop.getOps<MmaOp>())
    values.insert_range(
        std::array<Value, 2>{product.getLhs(), product.getRhs()});
  SmallVector<vector::GatherOp> loads;
  for (size_t next = 0; next < values.size(); ++next) {
    Operation *op = values[next].getDefiningOp();
    if (!op || op->getParentOp() != loop)
      continue;
    if (isa<MmaOp>(op))
      return {};
    if (auto load = dyn_cast<vector::GatherOp>(op);
        load && canFetchAhead(load, loop))
      loads.push_back(load);
    else
      values.insert_range(op->getOperands());
  }
  return loads;
}

void raddle::carryLoads(scf::ForOp loop) {
  SmallVector<vector::GatherOp> loads = findLoads(loop);
  if (loads.empty())
    return;
  ImplicitLocOpBuilder b(loop.getLoc(), loop);
  auto loadFor = [&](Value step) {
    OtherTrip trip(b, loop, step);
    return llvm::map_to_vector(
        loads, [&](vector::GatherOp load) { return trip.recompute(load); });
  };
  SmallVector<Value> first = loadFor(loop.getLowerBound());
  b.setInsertionPointToStart(loop.getBody());
  SmallVector<Value> next =
      loadFor(arith::AddIOp::create(b, loop.getInductionVar(), loop.getStep()));
  IRRewriter rewriter(loop);
  loop = cast<scf::ForOp>(*loop.replaceWithAdditionalYields(
      rewriter, first, /*replaceInitOperandUsesInLoop=*/false,
      [&](OpBuilder &, Location, ArrayRef<BlockArgument>) { return next; }));
  for (auto [load, carried] :
       llvm::zip_equal(loads, loop.getRegionIterArgs().take_back(loads.size())))
    load.replaceAllUsesWith(Value(carried));
  eraseDeadOps(loop);
}
