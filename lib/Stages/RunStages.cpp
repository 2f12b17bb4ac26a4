#include "raddle/Stages/RunStages.h"

#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/IR/Verifier.h"
#include "raddle/Core/Support/Process.h"

using namespace mlir;
using namespace mlir::raddle;

static bool isCompiled(ModuleOp module) {
  return llvm::any_of(module.getOps<gpu::GPUModuleOp>(),
                      [](gpu::GPUModuleOp kernels) {
                        return !kernels.getOps<LLVM::LLVMFuncOp>().empty();
                      });
}

LogicalResult raddle::runStages(ModuleOp module, StringRef last,
                                const CompileOptions &options,
                                function_ref<void(StringRef)> afterStage) {
  if (isCompiled(module))
    return success();
  for (const Stage &stage : getStages()) {
    setActivity("compiling stage '" + stage.name + "'");
    PassManager pm(module.getContext());
    pm.enableVerifier(false);
    stage.build(pm, options);
    if (failed(pm.run(module)))
      return failure();
    // A pass that refuses a program says so itself. Invalid IR is a fault.
    if (failed(verify(module))) {
      reportInternalFailure("the stage made invalid IR");
      return failure();
    }
    if (afterStage)
      afterStage(stage.name);
    if (stage.name == last)
      break;
  }
  return success();
}
