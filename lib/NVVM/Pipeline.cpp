#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "raddle/NVVM/Passes.h"

void mlir::raddle::buildNVVMStage(OpPassManager &pm,
                                  const CompileOptions &options) {
  pm.addPass(createOutlineKernels({options.arch}));
  OpPassManager &kernels = pm.nest<gpu::GPUModuleOp>();
  kernels.addPass(createExpandMath());
  kernels.addPass(createConvertToNVVM());
}
