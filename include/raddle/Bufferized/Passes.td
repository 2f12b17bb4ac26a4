#ifndef RADDLE_BUFFERIZED_PASSES
#define RADDLE_BUFFERIZED_PASSES

include "mlir/Pass/PassBase.td"

def Bufferize : Pass<"raddle-bufferize", "ModuleOp"> {
  let summary = "One-Shot Bufferize, with every buffer in a GPU memory space";
  let description = [{
    Bufferizes function boundaries too, with identity layouts. It neither frees
    buffers nor cleans up. Kernel functions are always analysed, since device
    code cannot allocate a copy.
  }];
  let options = [
    Option<"copyBeforeWrite", "copy-before-write", "bool", "false",
           "Copy a tensor before every write, in place of the analysis">,
    ListOption<"unanalysedFunctions", "no-analysis", "std::string",
               "Functions that copy before every write">,
    ListOption<"skippedOps", "skip", "std::string",
               "Ops or dialects that keep their tensors">,
    Option<"printAnalysis", "print-analysis", "bool", "false",
           "Only annotate ops with in-place decisions and their conflicts">];
  let dependentDialects = [
    "arith::ArithDialect", "bufferization::BufferizationDialect",
    "gpu::GPUDialect", "linalg::LinalgDialect", "memref::MemRefDialect",
    "scf::SCFDialect", "tensor::TensorDialect"];
}

def SimplifyBuffers : Pass<"raddle-simplify-buffers", "ModuleOp"> {
  let summary = "Drop results that only forward a buffer, and needless copies";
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

#endif // RADDLE_BUFFERIZED_PASSES
