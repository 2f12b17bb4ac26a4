// A compiler with Raddle as its back end. Its front end marks a tensor that a
// block keeps on the chip with the encoding "tile".

#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Pass/Pass.h"
#include "mlir/Pass/PassRegistry.h"
#include "mlir/Tools/mlir-opt/MlirOptMain.h"
#include "raddle/Kernels.h"
#include "raddle/Pipelines.h"
#include "raddle/Registration.h"

using namespace mlir;

/// With no answer, Raddle chooses.
static std::optional<Attribute> chooseMemorySpace(TensorType type) {
  MLIRContext *context = type.getContext();
  auto ranked = dyn_cast<RankedTensorType>(type);
  if (!ranked || ranked.getEncoding() != StringAttr::get(context, "tile"))
    return std::nullopt;
  return gpu::AddressSpaceAttr::get(context, gpu::AddressSpace::Workgroup);
}

namespace {
struct LowerOptions : PassPipelineOptions<LowerOptions> {
  Option<std::string> stage{*this, "stage", llvm::cl::init("llvm")};
  Option<std::string> arch{*this, "arch", llvm::cl::init("sm_80")};
};

/// Prints what a runtime of the compiler's own would launch for @main.
struct PrintLaunches : PassWrapper<PrintLaunches, OperationPass<ModuleOp>> {
  MLIR_DEFINE_EXPLICIT_INTERNAL_INLINE_TYPE_ID(PrintLaunches)
  StringRef getArgument() const override { return "toy-print-launches"; }

  void runOnOperation() override {
    FailureOr<raddle::Kernels> kernels =
        raddle::getKernels(getOperation(), "main");
    if (failed(kernels))
      return signalPassFailure();
    llvm::outs() << kernels->cubin.size() << " bytes of cubin, "
                 << (kernels->isComplete ? "no" : "some") << " host code\n";
    for (const raddle::KernelLaunch &launch : kernels->launches) {
      llvm::outs() << launch.name << "<<<" << launch.grid[0] << ", "
                   << launch.block[0] << ">>>";
      for (const raddle::KernelParameter &parameter : launch.parameters)
        llvm::outs() << (parameter.kind == raddle::KernelParameter::Argument
                             ? " argument "
                         : parameter.kind == raddle::KernelParameter::Result
                             ? " result "
                             : " other ")
                     << parameter.number;
      llvm::outs() << '\n';
    }
    llvm::outs() << kernels->ptx;
  }
};
} // namespace

int main(int argc, char **argv) {
  PassRegistration<PrintLaunches>();
  PassPipelineRegistration<LowerOptions>(
      "toy-lower", "Lower through Raddle",
      [](OpPassManager &passes, const LowerOptions &options) {
        raddle::buildStagesUpTo(
            passes, options.stage,
            {.arch = options.arch, .defaultMemorySpaceFn = chooseMemorySpace});
      });
  DialectRegistry registry;
  raddle::registerDialects(registry);
  return asMainReturnCode(MlirOptMain(argc, argv, "toy-opt\n", registry));
}
