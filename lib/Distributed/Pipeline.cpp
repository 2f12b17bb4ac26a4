#include "raddle/Distributed/Passes.h"

void mlir::raddle::buildDistributedStage(OpPassManager &pm,
                                         const CompileOptions &options) {
  pm.addPass(createDistributeTiles({options.arch}));
  pm.addPass(createRecordFailures());
}
