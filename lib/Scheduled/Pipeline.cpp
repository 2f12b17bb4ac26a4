#include "raddle/Scheduled/Passes.h"

void mlir::raddle::buildScheduledStage(OpPassManager &pm,
                                       const CompileOptions &options) {
  pm.addPass(createChooseSchedules({options.arch, options.allowTF32}));
}
