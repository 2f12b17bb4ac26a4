// Applies each kernel's schedule, after checking that it suits the kernel.

#include "TileEmitter.h"

#include "mlir/Dialect/Bufferization/IR/Bufferization.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlow.h"
#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/UB/IR/UBOps.h"
#include "raddle/Core/Builder/Checks.h"
#include "raddle/Core/Schedule/Limits.h"
#include "raddle/Stages/Tiled/Passes.h"

namespace mlir::raddle {
#define GEN_PASS_DEF_TILEKERNELS
#include "raddle/Stages/Tiled/Passes.h.inc"
} // namespace mlir::raddle

using namespace mlir;
using namespace mlir::raddle;

static LogicalResult tile(func::FuncOp kernel) {
  ScheduleAttr schedule = getSchedule(kernel);
  if (!schedule)
    return kernel.emitError("kernel has no schedule");
  if (isOnPlainRoute(kernel)) {
    tilePlain(kernel);
    return success();
  }
  Formula formula(kernel);
  if (StringRef mismatch = findMismatch(Choice::of(schedule), formula);
      !mismatch.empty())
    return kernel.emitError()
           << "cannot apply " << schedule << ": " << mismatch;
  LoopNest::Kind kind = formula.domain->getKind();
  const Products *products = formula.products.get();
  if (const Chip &chip = getChip(kernel);
      products && !hasInstructions(chip, schedule.getRoute(), *products))
    return kernel.emitError() << "cannot apply " << schedule << ": "
                              << chip.name << " lacks the instruction";
  TileEmitter emitter(kernel, formula);
  if (kind == LoopNest::Elementwise)
    tileMap(emitter);
  else if (kind == LoopNest::Reduction)
    tileReduction(emitter);
  else if (!products->attention)
    tileContraction(emitter);
  else if (products->attention->softmax)
    tileAttention(emitter);
  else
    tileAttentionGradients(emitter);
  return success();
}

namespace {
struct TileKernelsPass : raddle::impl::TileKernelsBase<TileKernelsPass> {
  void runOnOperation() override {
    for (auto function : getOperation().getOps<func::FuncOp>())
      if (isFusedKernel(function) && failed(tile(function)))
        return signalPassFailure();
    // What still has a mark is scalar code.
    assertMarkedChecks(getOperation());
  }
};
} // namespace
