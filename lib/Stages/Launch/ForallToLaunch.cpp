#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "raddle/Core/Chips/Chip.h"
#include "raddle/Core/Dialect/Ops.h"
#include "raddle/Stages/Launch/Passes.h"

namespace mlir::raddle {
#define GEN_PASS_DEF_FORALLTOLAUNCH
#include "raddle/Stages/Launch/Passes.h.inc"
} // namespace mlir::raddle

using namespace mlir;
using namespace mlir::raddle;

static void convertToLaunch(scf::ForallOp forall, StringRef name) {
  IRRewriter rewriter(forall);

  ImplicitLocOpBuilder b(forall.getLoc(), forall);
  Value blocks = forall.getUpperBound(b).front();
  // The driver refuses an empty grid.
  if (getConstantIntValue(blocks).value_or(0) == 0) {
    Value any = arith::CmpIOp::create(b, arith::CmpIPredicate::sgt, blocks,
                                      arith::ConstantIndexOp::create(b, 0));
    b.setInsertionPointToStart(scf::IfOp::create(b, any).thenBlock());
  }
  Value one = arith::ConstantIndexOp::create(b, 1);
  int64_t warps = getSchedule(forall).getWarps();
  for (auto roles : forall.getOps<SpecializeOp>())
    warps = roles.getAllWarps();
  Value threads = arith::ConstantIndexOp::create(b, warps * kWarpSize);
  auto launch = gpu::LaunchOp::create(b, blocks, one, one, threads, one, one);
  launch.setFunctionAttr(FlatSymbolRefAttr::get(b.getContext(), name));
  for (NamedAttribute attribute : forall->getDiscardableAttrs())
    launch->setAttr(attribute.getName(), attribute.getValue());

  Block *body = &launch.getBody().front();
  b.setInsertionPointToEnd(body);
  Value block = gpu::BlockIdOp::create(b, gpu::Dimension::x);
  forall.getTerminator().erase();
  rewriter.inlineBlockBefore(forall.getBody(), gpu::TerminatorOp::create(b),
                             block);
  forall.erase();
}

namespace {
struct ForallToLaunchPass
    : raddle::impl::ForallToLaunchBase<ForallToLaunchPass> {
  void runOnOperation() override {
    for (auto function : getOperation().getOps<func::FuncOp>()) {
      SmallVector<scf::ForallOp> foralls;
      function.walk([&](scf::ForallOp forall) {
        if (getSchedule(forall))
          foralls.push_back(forall);
      });
      for (auto [number, forall] : llvm::enumerate(foralls))
        convertToLaunch(
            forall, foralls.size() == 1
                        ? function.getName().str()
                        : (function.getName() + "_step" + Twine(number)).str());
    }
  }
};
} // namespace
