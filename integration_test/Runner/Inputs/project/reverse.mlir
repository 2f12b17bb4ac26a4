// Dynamic shared memory, from a compressed fat binary.
// RUN: mlir-opt %s -gpu-lower-to-nvvm-pipeline="cubin-chip=sm_80 cubin-features=+ptx71" \
// RUN:   | mlir-runner --shared-libs=%mlir_cuda_runtime,%mlir_runner_utils --entry-point-result=void \
// RUN:   | FileCheck %s
// CHECK: [3, 2, 1, 0]

func.func private @printMemrefI32(memref<*xi32>)

func.func @main() {
  %c1 = arith.constant 1 : index
  %c4 = arith.constant 4 : index
  %bytes = arith.constant 16 : i32
  %reversed = memref.alloc() : memref<4xi32>
  %unranked = memref.cast %reversed : memref<4xi32> to memref<*xi32>
  gpu.host_register %unranked : memref<*xi32>
  gpu.launch blocks(%bx, %by, %bz) in (%nx = %c1, %ny = %c1, %nz = %c1)
             threads(%x, %y, %z) in (%sx = %c4, %sy = %c1, %sz = %c1)
             dynamic_shared_memory_size %bytes {
    %c0 = arith.constant 0 : index
    %c3 = arith.constant 3 : index
    %window = gpu.dynamic_shared_memory : memref<?xi8, #gpu.address_space<workgroup>>
    %shared = memref.view %window[%c0][]
      : memref<?xi8, #gpu.address_space<workgroup>> to memref<4xi32, #gpu.address_space<workgroup>>
    %own = arith.index_cast %x : index to i32
    memref.store %own, %shared[%x] : memref<4xi32, #gpu.address_space<workgroup>>
    gpu.barrier
    %mirror = arith.subi %c3, %x : index
    %other = memref.load %shared[%mirror] : memref<4xi32, #gpu.address_space<workgroup>>
    memref.store %other, %reversed[%x] : memref<4xi32>
    gpu.terminator
  }
  call @printMemrefI32(%unranked) : (memref<*xi32>) -> ()
  gpu.host_unregister %unranked : memref<*xi32>
  return
}
