#ifndef RADDLE_STAGES_BUFFERIZED_PASSES
#define RADDLE_STAGES_BUFFERIZED_PASSES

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

def LowerSpecifiers : Pass<"raddle-lower-specifiers", "::mlir::ModuleOp"> {
  let summary = "Replace each storage specifier with one index for each level";
  let dependentDialects = ["::mlir::arith::ArithDialect"];
}

#endif // RADDLE_STAGES_BUFFERIZED_PASSES
