// RUN: raddle-opt %s --raddle-bufferize --raddle-simplify-buffers --raddle-free-buffers --split-input-file --verify-diagnostics | FileCheck %s

!shared = tensor<64xf32, #gpu.address_space<workgroup>>
!private = tensor<4xf32, #gpu.address_space<private>>

// CHECK-LABEL: func.func private @kernel
// CHECK-SAME: (%[[X:.*]]: memref<64xf32, #gpu.address_space<global>>, %[[DEST:.*]]: memref<64xf32, #gpu.address_space<global>>) attributes
// CHECK: scf.forall
// CHECK: memref.alloc() : memref<64xf32, #gpu.address_space<workgroup>>
// CHECK: memref.alloca() : memref<4xf32, #gpu.address_space<private>>
// CHECK: memref.store %{{.*}}, %[[DEST]]
// CHECK-NOT: memref.dealloc
// CHECK-LABEL: @main
// CHECK: %[[Y:.*]] = memref.alloc() : memref<64xf32, #gpu.address_space<global>>
// CHECK-NEXT: call @kernel(%arg0, %[[Y]])
// CHECK-NEXT: return %[[Y]]
func.func private @kernel(%x: tensor<64xf32>, %dest: tensor<64xf32>) -> tensor<64xf32> attributes {raddle.kernel} {
  %c0 = arith.constant 0 : index
  %y = scf.forall (%block) in (64) shared_outs(%all = %dest) -> tensor<64xf32> {
    %tile = bufferization.alloc_tensor() : !shared
    %own = bufferization.alloc_tensor() : !private
    %a = tensor.extract %x[%block] : tensor<64xf32>
    %staged = tensor.insert %a into %tile[%c0] : !shared
    %b = tensor.extract %staged[%c0] : !shared
    %kept = tensor.insert %b into %own[%c0] : !private
    %c = tensor.extract %kept[%c0] : !private
    %written = tensor.insert %c into %all[%block] : tensor<64xf32>
    scf.forall.in_parallel {
      raddle.merge_writes %written into %all : tensor<64xf32>
    }
  } {mapping = [#gpu.block<x>]}
  return %y : tensor<64xf32>
}
func.func @main(%x: tensor<64xf32>) -> tensor<64xf32> {
  %dest = tensor.empty() : tensor<64xf32>
  %y = call @kernel(%x, %dest) : (tensor<64xf32>, tensor<64xf32>) -> tensor<64xf32>
  return %y : tensor<64xf32>
}

// -----

// The attribute comes first, then the copied tensor. A dead one disappears.
// CHECK-LABEL: @precedence
// CHECK-NOT: memref<3xf32
// CHECK: %[[FIRST:.*]] = memref.alloc() : memref<8xf32, #gpu.address_space<workgroup>>
// CHECK: %[[SECOND:.*]] = memref.alloc() : memref<8xf32, #gpu.address_space<workgroup>>
// CHECK-NEXT: memref.copy %[[FIRST]], %[[SECOND]]
// CHECK: %[[THIRD:.*]] = memref.alloca() : memref<8xf32, #gpu.address_space<private>>
// CHECK-NEXT: memref.copy %[[SECOND]], %[[THIRD]]
func.func @precedence(%x: tensor<8xf32>, %out: memref<8xf32>) {
  scf.forall (%i) in (8) {
    %dead = bufferization.alloc_tensor() : tensor<3xf32>
    %first = bufferization.alloc_tensor() copy(%x) {memory_space = #gpu.address_space<workgroup>} : tensor<8xf32>
    %second = bufferization.alloc_tensor() copy(%first) : tensor<8xf32>
    %third = bufferization.alloc_tensor() copy(%second) {memory_space = 5} : tensor<8xf32>
    %v = tensor.extract %third[%i] : tensor<8xf32>
    memref.store %v, %out[%i] : memref<8xf32>
  } {mapping = [#gpu.block<x>]}
  return
}

// -----

// CHECK-LABEL: @constant_size
// CHECK: memref.alloc(%{{.*}}) : memref<?xf32, #gpu.address_space<workgroup>>
func.func @constant_size(%out: memref<8xf32>) {
  %c8 = arith.constant 8 : index
  scf.forall (%i) in (8) {
    %t = bufferization.alloc_tensor(%c8) {memory_space = #gpu.address_space<workgroup>} : tensor<?xf32>
    %v = tensor.extract %t[%i] : tensor<?xf32>
    memref.store %v, %out[%i] : memref<8xf32>
  } {mapping = [#gpu.block<x>]}
  return
}

// -----

func.func @workgroup_on_the_host() -> tensor<8xf32> {
  // expected-error @below {{#gpu.address_space<workgroup> memory exists only inside a kernel}}
  %t = bufferization.alloc_tensor() {memory_space = #gpu.address_space<workgroup>} : tensor<8xf32>
  return %t : tensor<8xf32>
}

// -----

func.func @unknown_space() -> tensor<8xf32> {
  // expected-error @below {{the memory space 7 : i64 does not exist on a GPU}}
  %t = bufferization.alloc_tensor() {memory_space = 7} : tensor<8xf32>
  return %t : tensor<8xf32>
}

// -----

func.func @foreign_encoding(%i: index) -> f32 {
  // expected-error @below {{cannot infer a memory space}}
  %t = bufferization.alloc_tensor() : tensor<8xf32, "tape">
  %v = tensor.extract %t[%i] : tensor<8xf32, "tape">
  return %v : f32
}

// -----

func.func @global_in_a_kernel(%out: memref<8xf32>) {
  scf.forall (%i) in (8) {
    // expected-error @below {{a kernel cannot allocate global memory}}
    %t = bufferization.alloc_tensor() {memory_space = #gpu.address_space<global>} : tensor<8xf32>
    %v = tensor.extract %t[%i] : tensor<8xf32>
    memref.store %v, %out[%i] : memref<8xf32>
  } {mapping = [#gpu.block<x>]}
  return
}
