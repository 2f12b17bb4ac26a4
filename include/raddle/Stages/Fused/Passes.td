#ifndef RADDLE_STAGES_FUSED_PASSES
#define RADDLE_STAGES_FUSED_PASSES

include "mlir/Pass/PassBase.td"

def BoundSizes : Pass<"raddle-bound-sizes", "::mlir::ModuleOp"> {
  let summary = "Takes apart the pads and concats that are too much for a kernel";
  let dependentDialects = [
    "::mlir::arith::ArithDialect", "::mlir::linalg::LinalgDialect",
    "::mlir::tensor::TensorDialect"];
}

def GeneralizeUnusualPads : Pass<"raddle-generalize-unusual-pads"> {
  let summary = "Sends pads that cannot be tiled down the plain route";
  let dependentDialects = [
    "::mlir::arith::ArithDialect", "::mlir::linalg::LinalgDialect",
    "::mlir::scf::SCFDialect"];
}

def InlineScalars : Pass<"raddle-inline-scalars"> {
  let summary = "Turns tensors of the host's scalars into ops that fuse";
  let dependentDialects = [
    "::mlir::arith::ArithDialect", "::mlir::linalg::LinalgDialect",
    "::mlir::tensor::TensorDialect"];
}

def SplitGatedProducts : Pass<"raddle-split-gated-products"> {
  let summary = "Makes two contractions of one whose halves gate each other";
  let dependentDialects = [
    "::mlir::arith::ArithDialect", "::mlir::tensor::TensorDialect"];
}

def SplitSinks : Pass<"raddle-split-sinks"> {
  let summary = "Takes a softmax over logits and a joined column in two parts";
  let dependentDialects = [
    "::mlir::arith::ArithDialect", "::mlir::tensor::TensorDialect"];
}

def ArrangeOperands : Pass<"raddle-arrange-operands"> {
  let summary = "Makes K of constant weights and of images contiguous";
  let options = [
    Option<"allowTF32", "tf32", "bool", "false", "Treat f32 as TF32">];
  let dependentDialects = [
    "::mlir::arith::ArithDialect", "::mlir::tensor::TensorDialect"];
}

def FormKernels : Pass<"raddle-form-kernels", "::mlir::ModuleOp"> {
  let summary = "Fuses tensor ops and moves them into kernel functions";
  let description = [{
    A kernel takes its inputs, then one destination for each result. Equal
    kernels share a function.
  }];
  let options = [
    Option<"plainRoute", "plain", "bool", "false",
           "Fuse nothing, and send every linalg op down the plain route">];
  let dependentDialects = [
    "::mlir::arith::ArithDialect", "::mlir::bufferization::BufferizationDialect",
    "::mlir::raddle::RaddleDialect", "::mlir::scf::SCFDialect",
    "::mlir::tensor::TensorDialect"];
}

def ExpandSorts : Pass<"raddle-expand-sorts"> {
  let summary = "Replaces each sort with its launches";
  let dependentDialects = [
    "::mlir::arith::ArithDialect", "::mlir::bufferization::BufferizationDialect",
    "::mlir::gpu::GPUDialect", "::mlir::memref::MemRefDialect",
    "::mlir::scf::SCFDialect", "::mlir::tensor::TensorDialect"];
}

def ApplyTuning : Pass<"raddle-apply-tuning", "::mlir::ModuleOp"> {
  let summary = "Gives kernels the schedules that a tuning file has for them";
  let options = [
    Option<"allowTF32", "tf32", "bool", "false", "Treat f32 as TF32">];
}

#endif // RADDLE_STAGES_FUSED_PASSES
