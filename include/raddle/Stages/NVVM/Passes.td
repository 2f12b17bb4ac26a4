#ifndef RADDLE_STAGES_NVVM_PASSES
#define RADDLE_STAGES_NVVM_PASSES

include "mlir/Pass/PassBase.td"

def OutlineKernels : Pass<"raddle-outline-kernels", "ModuleOp"> {
  let summary = "Move each gpu.launch's body into one gpu.module";
  let description = [{
    A kernel is named after its launch's `function`, spelt as PTX allows. It
    gets its own copy of each constant that it uses; every other value from
    outside becomes a parameter.
  }];
  let dependentDialects = ["gpu::GPUDialect", "NVVM::NVVMDialect"];
}

def ExpandMath : Pass<"raddle-expand-math", "gpu::GPUModuleOp"> {
  let summary = "Rewrite arith, math and complex to what the chip can do";
  let description = [{
    What remains has one PTX instruction, or a sequence that LLVM gets exactly
    right. The rest becomes approximate instructions, calls of libdevice or
    integer code, with the accuracy that docs/math.md states.
  }];
  let dependentDialects = ["arith::ArithDialect", "LLVM::LLVMDialect",
                           "math::MathDialect", "scf::SCFDialect"];
}

def ConvertToNVVM : Pass<"raddle-convert-to-nvvm", "gpu::GPUModuleOp"> {
  let summary = "Convert kernels to the llvm and nvvm dialects";
  let dependentDialects = ["arith::ArithDialect", "cf::ControlFlowDialect",
                           "LLVM::LLVMDialect", "memref::MemRefDialect",
                           "NVVM::NVVMDialect"];
}

#endif // RADDLE_STAGES_NVVM_PASSES
