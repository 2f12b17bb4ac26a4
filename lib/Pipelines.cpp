#include "raddle/Pipelines.h"

#include "raddle/Bufferized/Passes.h"
#include "raddle/Distributed/Passes.h"
#include "raddle/Fused/Passes.h"
#include "raddle/Input/Passes.h"
#include "raddle/Launch/Passes.h"
#include "raddle/NVVM/Passes.h"
#include "raddle/Scheduled/Passes.h"
#include "raddle/Sparse/Passes.h"
#include "raddle/Tiled/Passes.h"

using namespace mlir;
using namespace mlir::raddle;

namespace {
struct PipelineOptions : PassPipelineOptions<PipelineOptions> {
  Option<std::string> arch{*this, "arch", llvm::cl::desc("The target chip"),
                           llvm::cl::init(CompileOptions().arch)};
  Option<bool> tf32{*this, "tf32",
                    llvm::cl::desc("Allow TF32 in f32 contractions")};
  Option<bool> plain{*this, "plain",
                     llvm::cl::desc("Take the plain route for every op")};

  CompileOptions get() const { return {arch, tf32, plain}; }
};
} // namespace

ArrayRef<Stage> raddle::getStages() {
  static const Stage stages[] = {
      {"input", "Normalise the program to linalg.generic", buildInputStage},
      {"sparse", "Replace sparse tensors with work on their arrays",
       buildSparseStage},
      {"fused", "Group device ops into kernel functions", buildFusedStage},
      {"scheduled", "Choose each kernel's variants and schedules",
       buildScheduledStage},
      {"tiled", "Rewrite kernels to blocks of masked tiles", buildTiledStage},
      {"bufferized", "Assign and plan memory", buildBufferizedStage},
      {"launch", "Turn blocks into gpu.launch", buildLaunchStage},
      {"distributed", "Rewrite tiles to per-thread values",
       buildDistributedStage},
      {"nvvm", "Outline kernels and lower them to NVVM", buildNVVMStage},
  };
  return stages;
}

void raddle::buildStagesUpTo(OpPassManager &pm, StringRef last,
                             const CompileOptions &options) {
  for (const Stage &stage : getStages()) {
    stage.build(pm, options);
    if (stage.name == last)
      return;
  }
}

void raddle::registerPipelines() {
  for (const Stage &stage : getStages()) {
    PassPipelineRegistration<PipelineOptions>(
        ("raddle-" + stage.name).str(), stage.summary,
        [&stage](OpPassManager &pm, const PipelineOptions &options) {
          stage.build(pm, options.get());
        });
    PassPipelineRegistration<PipelineOptions>(
        ("raddle-to-" + stage.name).str(),
        ("Run every stage up to '" + stage.name + "'").str(),
        [&stage](OpPassManager &pm, const PipelineOptions &options) {
          buildStagesUpTo(pm, stage.name, options.get());
        });
  }
}
