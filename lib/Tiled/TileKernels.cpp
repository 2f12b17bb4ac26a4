// Applies each kernel's schedule, after checking that it suits the kernel.

#include "TileEmitter.h"

#include "mlir/Dialect/Bufferization/IR/Bufferization.h"
#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/UB/IR/UBOps.h"
#include "raddle/Tiled/Passes.h"

namespace mlir::raddle {
#define GEN_PASS_DEF_TILEKERNELS
#include "raddle/Tiled/Passes.h.inc"
} // namespace mlir::raddle

using namespace mlir;
using namespace mlir::raddle;

/// Gives what is wrong with the schedule, or nothing.
static StringRef findMismatch(ScheduleAttr schedule, const Formula &formula) {
  Route route = schedule.getRoute();
  ArrayRef<int64_t> tile = schedule.getTile();
  LoopNest::Kind kind = formula.domain->getKind();
  if (kind == LoopNest::Elementwise)
    return route == Route::Map ? ""
                               : "an elementwise kernel takes the route 'map'";
  if (kind == LoopNest::Reduction) {
    if (route != Route::Reduce)
      return "a reduction takes the route 'reduce'";
    if (schedule.getSplit() > 1 && !formula.isSinglePass())
      return "only a reduction that needs one pass can be split";
    if (schedule.getResident() &&
        formula.domain->getExtent(Column).asConstant() > tile[1])
      return "a resident row must fit in the tile";
    return "";
  }
  if (route != Route::FMA && route != Route::MMA)
    return "a contraction takes the route 'fma' or 'mma'";
  const Node *factor =
      stripWidening(formula.collect(Node::Contract).front()->operands[0]);
  int64_t slice = route == Route::MMA ? 32 / getStorageBytes(factor->type) : 4;
  if (tile[0] % 16 != 0 || tile[1] % 16 != 0 || tile[2] % slice != 0)
    return "a contraction's tile must be a whole number of instructions";
  return schedule.getStages() < 2 ? "a contraction needs at least two stages"
                                  : "";
}

static LogicalResult tile(func::FuncOp kernel) {
  ScheduleAttr schedule = getSchedule(kernel);
  if (!schedule)
    return kernel.emitError("kernel has no schedule");
  if (schedule.getRoute() == Route::Plain) {
    tilePlain(kernel);
    return success();
  }
  Formula formula(kernel);
  if (StringRef mismatch = findMismatch(schedule, formula); !mismatch.empty())
    return kernel.emitError()
           << "cannot apply " << schedule << ": " << mismatch;
  TileEmitter emitter(kernel, formula);
  if (schedule.getRoute() == Route::Map)
    tileMap(emitter);
  else if (schedule.getRoute() == Route::Reduce)
    tileReduction(emitter);
  else
    tileContraction(emitter);
  return success();
}

namespace {
struct TileKernelsPass : raddle::impl::TileKernelsBase<TileKernelsPass> {
  void runOnOperation() override {
    for (auto function : getOperation().getOps<func::FuncOp>())
      if (isFusedKernel(function) && failed(tile(function)))
        return signalPassFailure();
  }
};
} // namespace
