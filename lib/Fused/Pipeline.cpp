#include "raddle/Fused/Passes.h"

void mlir::raddle::buildFusedStage(OpPassManager &pm,
                                   const CompileOptions &options) {
  pm.addPass(createGeneralizeUnusualPads());
  pm.addPass(createBoundSizes());
  if (!options.plainRoute) {
    pm.addPass(createInlineScalars());
    pm.addPass(createArrangeFactors({options.allowTF32}));
  }
  pm.addPass(createFormKernels({options.plainRoute, options.arch}));
}
