#include "raddle/Stages/RunStages.h"

#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/IR/Verifier.h"
#include "mlir/Transforms/Passes.h"
#include "raddle/Core/Support/Process.h"
#include "raddle/Stages/Input/CheckAttributes.h"
#include "llvm/ADT/StringExtras.h"

using namespace mlir;
using namespace mlir::raddle;

/// For tests that upstream's clean-ups keep the meaning of each stage's IR.
static bool wantsCleanUp(StringRef stage) {
  StringRef stages = std::getenv("RADDLE_TEST_CLEAN_UP");
  return stage != kLastKernelStage &&
         (stages == "all" ||
          llvm::is_contained(llvm::split(stages, ','), stage));
}

LogicalResult raddle::runStages(ModuleOp module, StringRef last,
                                const CompileOptions &options,
                                function_ref<void(StringRef)> afterStage) {
  if (isCompiled(module))
    return success();
  for (const Stage &stage : getKernelStages()) {
    setActivity("compiling stage '" + stage.name + "'");
    PassManager pm(module.getContext());
    pm.enableVerifier(false);
    stage.build(pm, options);
    if (wantsCleanUp(stage.name)) {
      pm.addPass(createCanonicalizerPass());
      pm.addPass(createCSEPass());
    }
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
