// The stages as other compilers see them: those of Stages/Pipelines.cpp, and
// one that leaves nothing of Raddle's.

#include "raddle/Pipelines.h"

#include "raddle/Output/Host/Standalone.h"
#include "raddle/Registration.h"
#include "raddle/Stages/RunStages.h"

using namespace mlir;
using namespace mlir::raddle;

ArrayRef<Stage> raddle::getStages() {
  static const std::vector<Stage> stages = [] {
    std::vector<Stage> all = getKernelStages();
    all.push_back({"llvm", "Leave only the LLVM dialect and gpu.binary",
                   [](OpPassManager &pm, const CompileOptions &) {
                     pm.addPass(createConvertToLLVM());
                   }});
    return all;
  }();
  return stages;
}

namespace {
/// A pipeline is built before there is a place to report at.
struct RefuseStage : PassWrapper<RefuseStage, OperationPass<>> {
  MLIR_DEFINE_EXPLICIT_INTERNAL_INLINE_TYPE_ID(RefuseStage)

  explicit RefuseStage(StringRef name) : name(name) {}

  void runOnOperation() override {
    InFlightDiagnostic error = emitError(getOperation()->getLoc())
                               << "Raddle has no stage '" << name
                               << "'; it has ";
    llvm::interleaveComma(getStages(), error,
                          [&](const Stage &stage) { error << stage.name; });
    signalPassFailure();
  }

  std::string name;
};
} // namespace

void raddle::buildStagesUpTo(OpPassManager &pm, StringRef last,
                             const CompileOptions &options) {
  if (llvm::none_of(getStages(),
                    [&](const Stage &stage) { return stage.name == last; }))
    return pm.addPass(std::make_unique<RefuseStage>(last));
  for (const Stage &stage : getStages()) {
    stage.build(pm, options);
    if (stage.name == last)
      return;
  }
}

namespace {
struct PipelineOptions : PassPipelineOptions<PipelineOptions> {
  Option<std::string> arch{
      *this, "arch", llvm::cl::desc("The target chip, if not the module's")};
  Option<bool> tf32{*this, "tf32",
                    llvm::cl::desc("Allow TF32 in f32 contractions")};
  Option<bool> plain{*this, "plain",
                     llvm::cl::desc("Take the plain route for every op")};

  CompileOptions get() const { return {arch, tf32, plain}; }
};
} // namespace

void raddle::registerPipelines() {
  registerPass(createConvertToLLVM);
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

void raddle::registerPasses() {
  registerStagePasses();
  registerPipelines();
}
