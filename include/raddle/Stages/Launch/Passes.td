#ifndef RADDLE_STAGES_LAUNCH_PASSES
#define RADDLE_STAGES_LAUNCH_PASSES

include "mlir/Pass/PassBase.td"

def AccessDeviceMemory : Pass<"raddle-access-device-memory", "ModuleOp"> {
  let summary = "Turn the host's use of global memory into driver calls";
  let dependentDialects = [
    "arith::ArithDialect", "gpu::GPUDialect", "memref::MemRefDialect"];
}

def StageExternalCalls : Pass<"raddle-stage-external-calls", "ModuleOp"> {
  let summary = "Give the functions that are only declared buffers that the host can reach";
  let dependentDialects = [
    "arith::ArithDialect", "gpu::GPUDialect", "memref::MemRefDialect"];
}

def ForallToLaunch : Pass<"raddle-forall-to-launch", "::mlir::ModuleOp"> {
  let summary = "Turns each scheduled scf.forall into a gpu.launch";
  let dependentDialects = ["::mlir::arith::ArithDialect", "::mlir::gpu::GPUDialect"];
}

#endif // RADDLE_STAGES_LAUNCH_PASSES
