// Only the lines that ptxas would refuse are asked for PTX.
// RUN: mlir-opt %s -gpu-lower-to-nvvm-pipeline | FileCheck %s --check-prefix=PTX
// RUN: mlir-opt %s -gpu-lower-to-nvvm-pipeline="opt-level=3" | FileCheck %s --check-prefix=PTX
// RUN: mlir-opt %s -gpu-lower-to-nvvm-pipeline="cubin-chip=sm_70" | FileCheck %s --check-prefix=PTX
// RUN: mlir-opt %s -nvvm-attach-target -gpu-module-to-binary | FileCheck %s --check-prefix=PTX
// RUN: mlir-opt %s -gpu-lower-to-nvvm-pipeline="cubin-chip=sm_80 cubin-features=+ptx71" \
// RUN:   | FileCheck %s --check-prefix=FAT
// PTX: assembly = "
// FAT: "P\EDU\BA

gpu.module @kernels {
  llvm.func @nothing() attributes {gpu.kernel, nvvm.kernel} {
    llvm.return
  }
}
