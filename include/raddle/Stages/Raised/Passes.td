#ifndef RADDLE_STAGES_RAISED_PASSES
#define RADDLE_STAGES_RAISED_PASSES

include "mlir/Pass/PassBase.td"

def RaiseTiles : Pass<"raddle-raise-tiles", "ModuleOp"> {
  let summary = "Turn loops over tiles into the ops on whole tensors that they tile";
  let description = [{
    It sees through slices, pads, masks, copies and vectors, on tensors and on
    buffers. The ops of a loop over blocks get `raddle.block_tile`, which the
    scheduler follows. Loops over threads are left alone.
  }];
  let dependentDialects = [
    "arith::ArithDialect", "bufferization::BufferizationDialect",
    "cf::ControlFlowDialect", "linalg::LinalgDialect", "math::MathDialect",
    "memref::MemRefDialect", "scf::SCFDialect", "tensor::TensorDialect",
    "ub::UBDialect"];
}

#endif // RADDLE_STAGES_RAISED_PASSES
