#ifndef RADDLE_TILED_PASSES
#define RADDLE_TILED_PASSES

include "mlir/Pass/PassBase.td"

def TileKernels : Pass<"raddle-tile-kernels", "::mlir::ModuleOp"> {
  let summary = "Applies each kernel's schedule, giving blocks of masked tiles";
  let dependentDialects = [
    "::mlir::arith::ArithDialect", "::mlir::bufferization::BufferizationDialect",
    "::mlir::cf::ControlFlowDialect", "::mlir::gpu::GPUDialect",
    "::mlir::math::MathDialect",
    "::mlir::raddle::RaddleDialect",
    "::mlir::scf::SCFDialect", "::mlir::tensor::TensorDialect",
    "::mlir::ub::UBDialect", "::mlir::vector::VectorDialect"];
}

def BuildStageRings : Pass<"raddle-build-stage-rings"> {
  let summary = "Turns a loop's staged tiles into rings that are filled ahead";
  let description = [{
    Runs on buffers. Each workgroup tile of a contraction's loop gets as many
    slots as the schedule has stages, and iteration `i` fetches the tiles of
    iteration `i + stages - 1` while it computes. On `wgmma`, other warps fetch.
  }];
  let dependentDialects = [
    "::mlir::gpu::GPUDialect", "::mlir::NVVM::NVVMDialect",
    "::mlir::raddle::RaddleDialect"];
}

#endif // RADDLE_TILED_PASSES
