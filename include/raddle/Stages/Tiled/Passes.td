#ifndef RADDLE_STAGES_TILED_PASSES
#define RADDLE_STAGES_TILED_PASSES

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

#endif // RADDLE_STAGES_TILED_PASSES
