// Host code in the form that the nvvm stage leaves: a launch with scalars of
// several widths, weights of each kind, copies both ways, and no leak.
// RUN: raddle run %s --input 2.5 --input -3 --stats %t.json | FileCheck %s
// RUN: FileCheck %s --check-prefix=STATS < %t.json

// CHECK:      result 0: 4xf32 =
// CHECK-NEXT: [-0.5, 2, 4.5, 7]
// CHECK-NEXT: result 1: 4xf32 =
// CHECK-NEXT: [14.5, 14.5, 14.5, 14.5]
// CHECK-NEXT: result 2: 4xf32 =
// CHECK-NEXT: [-0.5, 2, -5.5, -3]
// CHECK-NEXT: result 3: f32 = 4.5

// STATS: "host_to_device_bytes": 48,
// STATS: "leaked_device_bytes": 0,

!buffer = memref<4xf32, #gpu.address_space<global>>

module attributes {gpu.container_module} {
  memref.global "private" constant @dense : !buffer = dense<[1.0, 2.0, 3.0, 4.0]>
  memref.global "private" constant @splat : !buffer = dense<7.0>
  memref.global "private" constant @blob : !buffer = dense_resource<blob>

  gpu.module @kernels [#nvvm.target<chip = "sm_75">] {
    llvm.func @affine(%offset: i8, %x: !llvm.ptr<1>, %scale: f32, %y: !llvm.ptr<1>)
        attributes {gpu.kernel, nvvm.kernel} {
      %i = nvvm.read.ptx.sreg.tid.x : i32
      %from = llvm.getelementptr %x[%i] : (!llvm.ptr<1>, i32) -> !llvm.ptr<1>, f32
      %to = llvm.getelementptr %y[%i] : (!llvm.ptr<1>, i32) -> !llvm.ptr<1>, f32
      %value = llvm.load %from : !llvm.ptr<1> -> f32
      %scaled = llvm.fmul %value, %scale : f32
      %wide = llvm.sitofp %offset : i8 to f32
      %sum = llvm.fadd %scaled, %wide : f32
      llvm.store %sum, %to : f32, !llvm.ptr<1>
      llvm.return
    }
  }

  func.func private @address(%buffer: !buffer) -> !llvm.ptr<1> {
    %index = memref.extract_aligned_pointer_as_index %buffer : !buffer -> index
    %bits = arith.index_cast %index : index to i64
    %address = llvm.inttoptr %bits : i64 to !llvm.ptr<1>
    return %address : !llvm.ptr<1>
  }

  func.func private @apply(%x: !buffer, %scale: f32, %offset: i8) -> !buffer {
    %c1 = arith.constant 1 : index
    %c4 = arith.constant 4 : index
    // More than a kernel gets without asking.
    %shared = arith.constant 60000 : i32
    %y = gpu.alloc() : !buffer
    %from = call @address(%x) : (!buffer) -> !llvm.ptr<1>
    %to = call @address(%y) : (!buffer) -> !llvm.ptr<1>
    gpu.launch_func @kernels::@affine blocks in (%c1, %c1, %c1) threads in (%c4, %c1, %c1)
        dynamic_shared_memory_size %shared
        args(%offset : i8, %from : !llvm.ptr<1>, %scale : f32, %to : !llvm.ptr<1>)
    return %y : !buffer
  }

  func.func @main(%scale: f32, %offset: i8) -> (!buffer, !buffer, !buffer, f32) {
    %dense = memref.get_global @dense : !buffer
    %splat = memref.get_global @splat : !buffer
    %blob = memref.get_global @blob : !buffer
    %a = call @apply(%dense, %scale, %offset) : (!buffer, f32, i8) -> !buffer
    %b = call @apply(%splat, %scale, %offset) : (!buffer, f32, i8) -> !buffer
    %c = call @apply(%blob, %scale, %offset) : (!buffer, f32, i8) -> !buffer

    %copy = gpu.alloc() : !buffer
    gpu.memcpy %copy, %a : !buffer, !buffer
    %third = memref.subview %copy[2] [1] [1]
        : !buffer to memref<f32, strided<[], offset: 2>, #gpu.address_space<global>>
    %slot = memref.alloca() : memref<f32>
    gpu.memcpy %slot, %third
        : memref<f32>, memref<f32, strided<[], offset: 2>, #gpu.address_space<global>>
    gpu.dealloc %copy : !buffer
    %element = memref.load %slot[] : memref<f32>
    return %a, %b, %c, %element : !buffer, !buffer, !buffer, f32
  }
}

{-#
  dialect_resources: {builtin: {blob: "0x040000000000803F00000040000080BF00000000"}}
#-}
