#ifndef RADDLE_STAGES_PLANNED_PASSES
#define RADDLE_STAGES_PLANNED_PASSES

include "mlir/Pass/PassBase.td"

def SkipStaging : Pass<"raddle-skip-staging", "ModuleOp"> {
  let summary = "Let kernels use a strided argument that turns out to be dense";
  let dependentDialects = [
    "arith::ArithDialect", "memref::MemRefDialect", "scf::SCFDialect"];
}

def MergeLaunches : Pass<"raddle-merge-launches", "ModuleOp"> {
  let summary = "Give one launch to updates that do not wait for each other";
  let dependentDialects = ["arith::ArithDialect", "scf::SCFDialect"];
}

def FreeBuffers : Pass<"raddle-free-buffers", "ModuleOp"> {
  let summary = "Hold each global buffer from its first use to its last";
  let description = [{
    Each buffer that a function returns becomes a fresh one, which its caller
    owns. Where control flow decides which buffer a value is, a flag that says
    who owns it travels with it.
  }];
  let dependentDialects = [
    "arith::ArithDialect", "bufferization::BufferizationDialect",
    "cf::ControlFlowDialect", "memref::MemRefDialect", "scf::SCFDialect"];
}

def OutlineStridedCopies : Pass<"raddle-outline-strided-copies", "ModuleOp"> {
  let summary = "Give a kernel to each copy that the driver cannot make";
  let dependentDialects = [
    "arith::ArithDialect", "gpu::GPUDialect", "memref::MemRefDialect",
    "raddle::RaddleDialect", "scf::SCFDialect"];
}

#endif // RADDLE_STAGES_PLANNED_PASSES
