#include "raddle/Launch/Passes.h"

void mlir::raddle::buildLaunchStage(OpPassManager &pm,
                                    const CompileOptions & /*options*/) {
  pm.addPass(createForallToLaunch());
  pm.addPass(createAccessDeviceMemory());
}
