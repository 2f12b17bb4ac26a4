// One contraction, from staged tiles to tensor-core instructions.
// RUN: raddle-opt %s --raddle-to-tiled=arch=sm_80 -o %t.tiled
// RUN: FileCheck %s --check-prefix=TILED < %t.tiled
// RUN: raddle-opt %t.tiled --raddle-bufferized -o %t.bufferized
// RUN: FileCheck %s --check-prefix=PIPELINED < %t.bufferized
// RUN: raddle-opt %t.bufferized --raddle-launch --raddle-distributed=arch=sm_80 | FileCheck %s --check-prefix=THREAD
// RUN: raddle compile %s --arch sm_80 --emit ptx -o - | FileCheck %s --check-prefix=PTX

// TILED: scf.for
// TILED: bufferization.alloc_tensor() : tensor<64x64xf16, #gpu.address_space<workgroup>>
// TILED-COUNT-4: vector.contract

// PIPELINED: memref<128x200xf16, #gpu.address_space<global>>
// PIPELINED-COUNT-2: memref.alloc() : memref<3x64x64xf16, #gpu.address_space<workgroup>>
// PIPELINED: scf.for
// PIPELINED-COUNT-2: raddle.copy_tile
// PIPELINED: nvvm.cp.async.commit.group
// PIPELINED: scf.for
// PIPELINED: nvvm.cp.async.wait.group 1
// PIPELINED-NEXT: gpu.barrier
// PIPELINED: vector.contract
// PIPELINED-COUNT-2: raddle.copy_tile
// PIPELINED: scf.yield
// PIPELINED: nvvm.cp.async.wait.group 0

// THREAD: %[[BYTES:.*]] = arith.constant 49152 : i32
// THREAD: gpu.launch {{.*}} dynamic_shared_memory_size %[[BYTES]]
// THREAD: raddle.copy_async 16 bytes
// THREAD: nvvm.ldmatrix
// THREAD: nvvm.mma.sync

// The ragged K is a source size, not a branch.
// PTX: cp.async.cg.shared.global {{.*}}, 16, %r
// PTX-DAG: ldmatrix.sync.aligned.m8n8.x4.trans
// PTX-DAG: mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32
func.func @main(%a: tensor<128x200xf16>, %b: tensor<200x64xf16>) -> tensor<128x64xf32> {
  %zeros = arith.constant dense<0.0> : tensor<128x64xf32>
  %y = linalg.matmul ins(%a, %b : tensor<128x200xf16>, tensor<200x64xf16>)
      outs(%zeros : tensor<128x64xf32>) -> tensor<128x64xf32>
  return %y : tensor<128x64xf32>
}
