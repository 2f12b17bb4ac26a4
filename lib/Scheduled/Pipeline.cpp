#include "raddle/Scheduled/Passes.h"

void mlir::raddle::buildScheduledStage(OpPassManager &pm,
                                       const CompileOptions &options) {}
