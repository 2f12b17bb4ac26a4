// Shows the serializer's work in raddle-opt, on IR written at any stage.

#include "Printers.h"
#include "mlir/Dialect/LLVMIR/NVVMDialect.h"
#include "mlir/Pass/Pass.h"
#include "raddle/Output/PTX/Serialize.h"

using namespace mlir;
using namespace mlir::raddle;

static FailureOr<std::string> emitForOwnTarget(gpu::GPUModuleOp module) {
  ArrayAttr targets = module.getTargetsAttr();
  auto target = targets ? dyn_cast<NVVM::NVVMTargetAttr>(targets[0]) : nullptr;
  if (!target)
    return emitError(module.getLoc(), "expected an #nvvm.target");
  const Chip *chip = findChipOrReport(target.getChip(), module.getLoc());
  if (!chip)
    return failure();
  return emitPTX(module, *chip);
}

namespace {
struct PrintPTX : PassWrapper<PrintPTX, OperationPass<ModuleOp>> {
  MLIR_DEFINE_EXPLICIT_INTERNAL_INLINE_TYPE_ID(PrintPTX)
  StringRef getArgument() const override { return "raddle-print-ptx"; }
  StringRef getDescription() const override {
    return "Print the PTX of each converted gpu.module";
  }
  void runOnOperation() override {
    for (auto module : getOperation().getOps<gpu::GPUModuleOp>()) {
      FailureOr<std::string> ptx = emitForOwnTarget(module);
      if (failed(ptx))
        return signalPassFailure();
      llvm::outs() << *ptx;
    }
    markAllAnalysesPreserved();
  }
};
} // namespace

void raddle::registerPrintPTX() { PassRegistration<PrintPTX>(); }
