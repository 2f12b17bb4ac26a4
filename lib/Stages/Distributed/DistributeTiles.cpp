#include "Distributor.h"

#include "mlir/Dialect/Complex/IR/Complex.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlow.h"
#include "mlir/Dialect/LLVMIR/NVVMDialect.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/UB/IR/UBOps.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "raddle/Core/Dialect/Raddle.h"
#include "raddle/Stages/Distributed/Passes.h"

namespace mlir::raddle {
#define GEN_PASS_DEF_DISTRIBUTETILES
#include "raddle/Stages/Distributed/Passes.h.inc"
} // namespace mlir::raddle

using namespace mlir;
using namespace mlir::raddle;

namespace {
struct DistributeTilesPass
    : raddle::impl::DistributeTilesBase<DistributeTilesPass> {
  void runOnOperation() override {
    const Chip &chip = getChip(getOperation());
    WalkResult walk =
        getOperation()->walk<WalkOrder::PreOrder>([&](gpu::LaunchOp launch) {
          if (getSchedule(launch) &&
              failed(isOnPlainRoute(launch) ? lowerScalarAccesses(launch, chip)
                                            : distributeTiles(launch, chip)))
            return WalkResult::interrupt();
          return WalkResult::skip();
        });
    if (walk.wasInterrupted())
      signalPassFailure();
  }
};
} // namespace
