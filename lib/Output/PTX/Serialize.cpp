#include "raddle/Output/PTX/Serialize.h"

#include "raddle/Core/Support/Process.h"

using namespace mlir;
using namespace mlir::raddle;

LogicalResult
raddle::serializeKernels(ModuleOp module, const Chip &chip, bool withCubins,
                         std::vector<std::vector<std::string>> &code) {
  setActivity("generating the kernels' code");
  for (auto kernels : module.getOps<gpu::GPUModuleOp>()) {
    auto &forms = code.emplace_back();
    FailureOr<std::string> ptx = emitPTX(kernels, chip);
    if (failed(ptx))
      return failure();
    if (withCubins) {
      FailureOr<std::string> cubin = assembleCubin(*ptx, chip, kernels);
      if (failed(cubin))
        return failure();
      forms.push_back(std::move(*cubin));
    }
    forms.push_back(std::move(*ptx));
  }
  return success();
}
