#ifndef RADDLE_SPARSE_PASSES
#define RADDLE_SPARSE_PASSES

include "mlir/Pass/PassBase.td"

def PrepareSparse : Pass<"raddle-prepare-sparse", "::mlir::ModuleOp"> {
  let summary = "Leave only the ops on sparse tensors that raddle-sparsify takes";
  let description = [{
    Elementwise ops become `linalg.generic`. An op with no sparse form gets
    conversions from and to dense around it.
  }];
  let dependentDialects = [
    "::mlir::arith::ArithDialect", "::mlir::linalg::LinalgDialect",
    "::mlir::scf::SCFDialect", "::mlir::tensor::TensorDialect"];
}

def Sparsify : Pass<"raddle-sparsify", "::mlir::ModuleOp"> {
  let summary = "Replace each sparse tensor with its arrays and a specifier";
  let description = [{
    The work on them becomes dense `linalg` ops, which fuse like any others,
    and scheduled kernels. A `!sparse_tensor.storage_specifier` carries the
    level sizes through calls and control flow.
  }];
  let options = [
    Option<"arch", "arch", "std::string", "\"sm_90a\"", "The target chip">,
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

def LowerSpecifiers : Pass<"raddle-lower-specifiers", "::mlir::ModuleOp"> {
  let summary = "Replace each storage specifier with one index for each level";
  let dependentDialects = ["::mlir::arith::ArithDialect"];
}

#endif // RADDLE_SPARSE_PASSES
