// RUN: mlir-opt %s -gpu-lower-to-nvvm-pipeline \
// RUN:   | mlir-runner --shared-libs=%mlir_cuda_runtime,%mlir_runner_utils --entry-point-result=void \
// RUN:   | FileCheck %s
// RUN: mlir-opt %s -gpu-lower-to-nvvm-pipeline="cubin-chip=sm_80 cubin-features=+ptx76" \
// RUN:   | raddle-runner --shared-libs=%mlir_runner_utils --entry-point-result=void -O2 \
// RUN:   | FileCheck %s
// CHECK: [0, 1, 4, 9]

func.func private @printMemrefI32(memref<*xi32>)

func.func @main() {
  %c1 = arith.constant 1 : index
  %c4 = arith.constant 4 : index
  %squares = memref.alloc() : memref<4xi32>
  %unranked = memref.cast %squares : memref<4xi32> to memref<*xi32>
  gpu.host_register %unranked : memref<*xi32>
  gpu.launch blocks(%bx, %by, %bz) in (%nx = %c1, %ny = %c1, %nz = %c1)
             threads(%x, %y, %z) in (%sx = %c4, %sy = %c1, %sz = %c1) {
    %i = arith.index_cast %x : index to i32
    %square = arith.muli %i, %i : i32
    memref.store %square, %squares[%x] : memref<4xi32>
    gpu.terminator
  }
  call @printMemrefI32(%unranked) : (memref<*xi32>) -> ()
  gpu.host_unregister %unranked : memref<*xi32>
  return
}
