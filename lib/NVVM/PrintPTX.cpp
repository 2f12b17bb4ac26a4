// Shows the serializer's work in raddle-opt, on IR written at any stage.

#include "mlir/Dialect/LLVMIR/NVVMDialect.h"
#include "raddle/NVVM/Passes.h"
#include "raddle/Target/Serialize.h"

namespace mlir::raddle {
#define GEN_PASS_DEF_PRINTPTX
#include "raddle/NVVM/Passes.h.inc"
} // namespace mlir::raddle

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
struct PrintPTX : raddle::impl::PrintPTXBase<PrintPTX> {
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
