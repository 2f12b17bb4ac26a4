#include "raddle/Tiled/Passes.h"

void mlir::raddle::buildTiledStage(OpPassManager &pm,
                                   const CompileOptions & /*options*/) {
  pm.addPass(createTileKernels());
}
