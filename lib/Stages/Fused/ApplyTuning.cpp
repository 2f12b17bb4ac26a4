#include "raddle/Stages/Fused/Tuning.h"

#include "raddle/Core/Analysis/Choices.h"
#include "raddle/Core/Builder/Checks.h"
#include "raddle/Core/Chips/Chip.h"
#include "raddle/Core/Dialect/Raddle.h"
#include "raddle/Core/Formula/Formula.h"
#include "raddle/Core/Support/Process.h"
#include "raddle/Stages/Fused/Passes.h"
#include "llvm/Support/WithColor.h"
#include "llvm/Support/xxhash.h"

namespace mlir::raddle {
#define GEN_PASS_DEF_APPLYTUNING
#include "raddle/Stages/Fused/Passes.h.inc"
} // namespace mlir::raddle

using namespace mlir;
using namespace mlir::raddle;

std::string raddle::getTuningAttrName(StringRef arch) {
  return ("raddle.tuning." + arch).str();
}

SmallVector<func::FuncOp> raddle::getTunableKernels(ModuleOp module) {
  return llvm::filter_to_vector(
      module.getOps<func::FuncOp>(), [](func::FuncOp kernel) {
        return isFusedKernel(kernel) && !getSchedule(kernel);
      });
}

std::string raddle::getKernelKey(func::FuncOp kernel, bool allowTF32) {
  OwningOpRef<func::FuncOp> nameless = kernel.clone();
  nameless->setName("kernel");
  // Other kernels decide these marks, and they do not change what a schedule is
  // worth.
  nameless->walk([](Operation *op) {
    op->removeAttr(kExactAttr);
    op->removeAttr(kCoarseAttr);
    op->removeAttr(kCheckedAttr);
  });
  std::string text = allowTF32 ? "tf32 " : "";
  llvm::raw_string_ostream os(text);
  nameless->print(os, OpPrintingFlags().printGenericOpForm().useLocalScope());
  return llvm::utohexstr(llvm::xxh3_64bits(text), /*LowerCase=*/true,
                         /*Width=*/16);
}

namespace {
struct ApplyTuning : raddle::impl::ApplyTuningBase<ApplyTuning> {
  using Base::Base;

  void runOnOperation() override {
    ModuleOp module = getOperation();
    auto schedules = dyn_cast_or_null<DictionaryAttr>(
        module->removeAttr(getTuningAttrName(getChip(module).name)));
    if (!schedules || schedules.empty())
      return;
    bool applied = false;
    for (func::FuncOp kernel : getTunableKernels(module)) {
      if (auto schedule =
              schedules.getAs<ScheduleAttr>(getKernelKey(kernel, allowTF32))) {
        kernel->setAttr(kScheduleAttr, schedule);
        applied = true;
      }
    }
    if (!applied)
      llvm::WithColor::warning(messages(), "raddle")
          << "the tuning file has no kernel of this program: it was made for "
             "other code, sizes or options, or by another version\n";
  }
};
} // namespace
