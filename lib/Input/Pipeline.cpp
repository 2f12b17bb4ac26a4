#include "raddle/Input/Passes.h"

#include "mlir/Transforms/Passes.h"
#include "raddle/Sparse/Passes.h"

void mlir::raddle::buildInputStage(OpPassManager &pm,
                                   const CompileOptions & /*options*/) {
  pm.addPass(createCheckSource());
  pm.addPass(createFoldMasks());
  pm.addPass(createConvertIndexOps());
  pm.addPass(createStructureControlFlow());
  pm.addPass(createInlineCalls());
  pm.addPass(createRecursionToLoops());
  pm.addPass(createLowerTosa());
  pm.addPass(createDropSignedness());
  pm.addPass(createConvertFoldingLoops());
  pm.addPass(createBuffersToTensors());
  pm.addPass(createForwardContents());
  pm.addPass(createPrepareSparse());
  pm.addPass(createConvertToGenerics());
  pm.addPass(createSplitReductions());
  pm.addPass(createResolveSizes());
  pm.addPass(createExpandEffects());
  pm.addPass(createSimplify());
  pm.addPass(createSymbolDCEPass());
  pm.addPass(createMarkRoundings());
  pm.addPass(createCheckSupported());
}
