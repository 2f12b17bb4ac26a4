#ifndef RADDLE_STAGES_PIPELINED_PASSES
#define RADDLE_STAGES_PIPELINED_PASSES

include "mlir/Pass/PassBase.td"

def PipelineLoads : Pass<"raddle-pipeline-loads"> {
  let summary = "Turns staged tiles into multi-buffers that are filled ahead";
  let description = [{
    Runs on buffers. Where products are asynchronous, warp specialisation gives
    the fetching to a warpgroup of its own. Elsewhere iteration `i` of a loop
    fetches the tiles of iteration `i + buffers - 1` while it computes. A
    consumer's loop whose products feed later ones is rotated, so that they overlap.
  }];
  let dependentDialects = [
    "::mlir::gpu::GPUDialect", "::mlir::NVVM::NVVMDialect",
    "::mlir::raddle::RaddleDialect", "::mlir::vector::VectorDialect"];
}

#endif // RADDLE_STAGES_PIPELINED_PASSES
