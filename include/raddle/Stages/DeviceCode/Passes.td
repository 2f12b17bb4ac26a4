#ifndef RADDLE_STAGES_DEVICECODE_PASSES
#define RADDLE_STAGES_DEVICECODE_PASSES

include "mlir/Pass/PassBase.td"

def OutlineDeviceCode : Pass<"raddle-outline-device-code", "::mlir::ModuleOp"> {
  let summary = "Makes kernels of the user's loops and vector ops";
  let description = [{
    Takes bufferized code whose buffers are not yet freed. Each kernel is a
    function around a scheduled `scf.forall`, like a generated one, or
    around the user's `gpu.launch`.
  }];
  let dependentDialects = [
    "::mlir::affine::AffineDialect", "::mlir::arith::ArithDialect",
    "::mlir::gpu::GPUDialect", "::mlir::LLVM::LLVMDialect",
    "::mlir::math::MathDialect",
    "::mlir::memref::MemRefDialect", "::mlir::NVVM::NVVMDialect",
    "::mlir::raddle::RaddleDialect",
    "::mlir::scf::SCFDialect", "::mlir::ub::UBDialect",
    "::mlir::vector::VectorDialect"];
}

def LimitFrames : Pass<"raddle-limit-frames", "::mlir::ModuleOp"> {
  let summary = "Moves threads' large buffers from the stack to global memory";
  let dependentDialects = [
    "::mlir::arith::ArithDialect", "::mlir::gpu::GPUDialect",
    "::mlir::memref::MemRefDialect", "::mlir::scf::SCFDialect"];
}

#endif // RADDLE_STAGES_DEVICECODE_PASSES
