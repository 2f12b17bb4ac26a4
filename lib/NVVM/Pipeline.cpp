#include "raddle/NVVM/Passes.h"

void mlir::raddle::buildNVVMStage(OpPassManager &pm,
                                  const CompileOptions &options) {}
