#include "raddle/Fused/Passes.h"

void mlir::raddle::buildFusedStage(OpPassManager &pm,
                                   const CompileOptions &options) {
  pm.addPass(createGeneralizeUnusualPads());
  pm.addPass(createFormKernels({options.plainRoute}));
}
