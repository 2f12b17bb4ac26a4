// Every pass, in its order. A pass lives in the folder of its stage, or of the
// step that a comment names. Any stage may run first, so each sets the target.

#include "raddle/Stages/RunStages.h"

#include "mlir/Transforms/Passes.h"
#include "raddle/Stages/Bufferized/Passes.h"
#include "raddle/Stages/DeviceCode/Passes.h"
#include "raddle/Stages/Distributed/Passes.h"
#include "raddle/Stages/Fused/Passes.h"
#include "raddle/Stages/Input/Passes.h"
#include "raddle/Stages/Launch/Passes.h"
#include "raddle/Stages/NVVM/Passes.h"
#include "raddle/Stages/Pipelined/Passes.h"
#include "raddle/Stages/Planned/Passes.h"
#include "raddle/Stages/Raised/Passes.h"
#include "raddle/Stages/Scheduled/Passes.h"
#include "raddle/Stages/Sparse/Passes.h"
#include "raddle/Stages/Tiled/Passes.h"

using namespace mlir;
using namespace mlir::raddle;

static void buildInput(OpPassManager &pm, const CompileOptions &options) {
  pm.addPass(createUnwrapProgram());
  pm.addPass(createAskMemorySpaces(options.defaultMemorySpaceFn));
  pm.addPass(createCheckSource());
  pm.addPass(createSetTarget({options.arch}));
  pm.addPass(createInlineKernels());
  pm.addPass(createFoldMasks());
  pm.addPass(createConvertIndexOps());
  pm.addPass(createStructureControlFlow());
  pm.addPass(createInlineCalls());
  pm.addPass(createRecursionToLoops());
  pm.addPass(createConvertGpuOps());
  pm.addPass(createLowerTosa());
  pm.addPass(createDropSignedness());
  pm.addPass(createBuffersToTensors());
  pm.addPass(createPrepareSparse());
  pm.addPass(createConvertToGenerics());
  if (!options.plainRoute) {
    pm.addPass(createScalarizeCounters());
    pm.addPass(createRaiseTiles()); // Raised/
    pm.addPass(createCountLoops());
    pm.addPass(createRaiseLoops());
  }
  pm.addPass(createForwardContents());
  pm.addPass(createSplitReductions({options.plainRoute}));
  pm.addPass(createResolveSizes());
  pm.addPass(createExpandEffects());
  pm.addPass(createSimplify());
  // These need sizes that are resolved, and leave the checks as they are.
  if (!options.plainRoute) {
    pm.addPass(createFlattenBranches());
    pm.addPass(createRaiseWindows());
    pm.addPass(createScalarizeScatters());
    pm.addPass(createUpdateThroughViews());
  }
  pm.addPass(createSymbolDCEPass());
  pm.addPass(createMarkRoundings());
  pm.addPass(createCheckSupported());
}

static void buildSparse(OpPassManager &pm, const CompileOptions &options) {
  pm.addPass(createSetTarget({options.arch}));
  pm.addPass(createSparsify({options.plainRoute}));
  // Not before, since a complex product tells which entries are zero.
  pm.addPass(createExpandComplex());
}

static void buildFused(OpPassManager &pm, const CompileOptions &options) {
  pm.addPass(createSetTarget({options.arch}));
  pm.addPass(createGeneralizeUnusualPads());
  pm.addPass(createBoundSizes());
  if (!options.plainRoute) {
    pm.addPass(createInlineScalars());
    pm.addPass(createSplitGatedProducts());
    pm.addPass(createSplitSinks());
    pm.addPass(createArrangeOperands({options.allowTF32}));
  }
  pm.addPass(createFormKernels({options.plainRoute}));
  pm.addPass(createExpandSorts());
  pm.addPass(createApplyTuning({options.allowTF32}));
}

static void buildScheduled(OpPassManager &pm, const CompileOptions &options) {
  pm.addPass(createSetTarget({options.arch}));
  pm.addPass(createChooseSchedules({options.allowTF32}));
}

static void buildTiled(OpPassManager &pm, const CompileOptions &options) {
  pm.addPass(createSetTarget({options.arch}));
  pm.addPass(createTileKernels());
}

static void buildBufferized(OpPassManager &pm, const CompileOptions &options) {
  pm.addPass(createSetTarget({options.arch}));
  pm.addPass(createBufferize(options.defaultMemorySpaceFn));
  pm.addPass(createLowerSpecifiers());
  pm.addPass(createSimplifyBuffers());
  // DeviceCode/
  pm.addPass(createOutlineDeviceCode());
  pm.addPass(createLimitFrames());
  // Planned/
  pm.addPass(createSkipStaging());
  if (!options.plainRoute)
    pm.addPass(createMergeLaunches());
  pm.addPass(createFreeBuffers());
  pm.addPass(createOutlineStridedCopies());
  // Pipelined/
  pm.addPass(createPipelineLoads());
}

static void buildLaunch(OpPassManager &pm, const CompileOptions &options) {
  pm.addPass(createSetTarget({options.arch}));
  pm.addPass(createForallToLaunch());
  pm.addPass(createAccessDeviceMemory());
  pm.addPass(createStageExternalCalls());
}

static void buildDistributed(OpPassManager &pm, const CompileOptions &options) {
  pm.addPass(createSetTarget({options.arch}));
  pm.addPass(createAssignLayouts());
  pm.addPass(createDistributeTiles());
  pm.addPass(createRecordFailures());
}

static void buildNVVM(OpPassManager &pm, const CompileOptions &options) {
  pm.addPass(createSetTarget({options.arch}));
  pm.addPass(createOutlineKernels());
  OpPassManager &kernels = pm.nest<gpu::GPUModuleOp>();
  kernels.addPass(createExpandMath());
  kernels.addPass(createConvertToNVVM());
}

ArrayRef<Stage> raddle::getKernelStages() {
  static const Stage stages[] = {
      {"input", "Normalise the program to linalg.generic", buildInput},
      {"sparse", "Replace sparse tensors with work on their arrays",
       buildSparse},
      {"fused", "Group device ops into kernel functions", buildFused},
      {"scheduled", "Choose each kernel's variants and schedules",
       buildScheduled},
      {"tiled", "Rewrite kernels to blocks of masked tiles", buildTiled},
      {"bufferized", "Assign and plan memory", buildBufferized},
      {"launch", "Turn blocks into gpu.launch", buildLaunch},
      {"distributed", "Rewrite tiles to per-thread values", buildDistributed},
      {"nvvm", "Outline kernels and lower them to NVVM", buildNVVM},
  };
  return stages;
}
