#include "raddle/Core/Chips/Chip.h"
#include "raddle/Stages/Input/Passes.h"

namespace mlir::raddle {
#define GEN_PASS_DEF_SETTARGET
#include "raddle/Stages/Input/Passes.h.inc"
} // namespace mlir::raddle

using namespace mlir;
using namespace mlir::raddle;

namespace {
struct SetTarget : raddle::impl::SetTargetBase<SetTarget> {
  using Base::Base;

  void runOnOperation() override {
    ModuleOp module = getOperation();
    const Chip *chip = arch.empty() ? &getChip(module)
                                    : findChipOrReport(arch, module.getLoc());
    if (!chip)
      return signalPassFailure();
    module->setAttr(kTargetAttr, StringAttr::get(&getContext(), chip->name));
    markAllAnalysesPreserved();
  }
};
} // namespace
