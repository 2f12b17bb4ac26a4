#ifndef RADDLE_STAGES_PIPELINED_PASSES
#define RADDLE_STAGES_PIPELINED_PASSES

include "mlir/Pass/PassBase.td"

def PipelineLoads : Pass<"raddle-pipeline-loads"> {
  let summary = "Turns a loop's staged tiles into multi-buffers that are filled ahead";
  let description = [{
    Runs on buffers. Each workgroup tile of a contraction's loop gets as many
    slots as the schedule has stages, and iteration `i` fetches the tiles of
    iteration `i + stages - 1` while it computes. On `wgmma`, other warps fetch.
  }];
  let dependentDialects = [
    "::mlir::gpu::GPUDialect", "::mlir::NVVM::NVVMDialect",
    "::mlir::raddle::RaddleDialect"];
}

#endif // RADDLE_STAGES_PIPELINED_PASSES
