#ifndef RADDLE_STAGES_SPARSE_PASSES
#define RADDLE_STAGES_SPARSE_PASSES

include "mlir/Pass/PassBase.td"

def Sparsify : Pass<"raddle-sparsify", "::mlir::ModuleOp"> {
  let summary = "Replace each sparse tensor with its arrays and a specifier";
  let description = [{
    The work on them becomes dense `linalg` ops, which fuse like any others,
    and scheduled kernels. A `!sparse_tensor.storage_specifier` carries the
    level sizes through calls and control flow.
  }];
  let options = [
    Option<"plainRoute", "plain", "bool", "false", "Schedule no kernel">];
  let dependentDialects = [
    "::mlir::arith::ArithDialect", "::mlir::bufferization::BufferizationDialect",
    "::mlir::cf::ControlFlowDialect", "::mlir::complex::ComplexDialect",
    "::mlir::gpu::GPUDialect", "::mlir::linalg::LinalgDialect",
    "::mlir::math::MathDialect", "::mlir::memref::MemRefDialect",
    "::mlir::NVVM::NVVMDialect", "::mlir::raddle::RaddleDialect",
    "::mlir::scf::SCFDialect", "::mlir::tensor::TensorDialect",
    "::mlir::vector::VectorDialect"];
}

def ExpandComplex : Pass<"raddle-expand-complex"> {
  let summary = "Spell complex arithmetic on the parts, before it can be folded";
  let dependentDialects = ["arith::ArithDialect", "math::MathDialect"];
}

#endif // RADDLE_STAGES_SPARSE_PASSES
