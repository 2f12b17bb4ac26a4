// Shows in raddle-opt what the scheduler and the tiler see of a fused kernel.

#include "Printers.h"
#include "mlir/Pass/Pass.h"
#include "raddle/Core/Schedule/Limits.h"

using namespace mlir;
using namespace mlir::raddle;

static void printKernel(func::FuncOp kernel, raw_ostream &os) {
  os << "kernel @" << kernel.getName() << '\n';
  Formula formula(kernel);
  formula.print(os);
  ScheduleAttr schedule = getSchedule(kernel);
  if (!schedule || !findMismatch(Choice::of(schedule), formula).empty())
    return;
  Resources needs =
      Resources::estimate(Choice::of(schedule), formula, getChip(kernel));
  os << "shared bytes: " << needs.operandBytes << " for operands, "
     << needs.resultBytes << " for the result, " << needs.conversionBytes
     << " for a conversion\n"
     << "elements in a thread: " << needs.heldElements << " of at most "
     << needs.maxHeldElements << '\n';
}

namespace {
struct PrintFormulas : PassWrapper<PrintFormulas, OperationPass<ModuleOp>> {
  MLIR_DEFINE_EXPLICIT_INTERNAL_INLINE_TYPE_ID(PrintFormulas)
  StringRef getArgument() const override { return "raddle-print-formulas"; }
  StringRef getDescription() const override {
    return "Print each fused kernel's formula, and what its schedule needs";
  }
  void runOnOperation() override {
    for (auto kernel : getOperation().getOps<func::FuncOp>())
      if (isFusedKernel(kernel) && !isOnPlainRoute(kernel))
        printKernel(kernel, llvm::outs());
    markAllAnalysesPreserved();
  }
};
} // namespace

void raddle::registerPrintFormulas() { PassRegistration<PrintFormulas>(); }
