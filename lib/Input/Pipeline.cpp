#include "raddle/Input/Passes.h"

void mlir::raddle::buildInputStage(OpPassManager &pm,
                                   const CompileOptions &options) {}
