// RUN: raddle-opt %s --raddle-input=plain | FileCheck %s

// The temporary and the first write to the argument disappear.
// CHECK-LABEL: @chain
// CHECK-NOT: memref.alloc
// CHECK-NOT: materialize_in_destination
// CHECK: %[[PRODUCT:.*]] = linalg.generic {{.*}}"reduction"
// CHECK: bufferization.materialize_in_destination %[[PRODUCT]] in writable %arg1
// CHECK-NEXT: return
func.func @chain(%a: memref<4x4xf32>, %c: memref<4x4xf32>) {
  %zero = arith.constant 0.0 : f32
  %t = memref.alloc() : memref<4x4xf32>
  linalg.exp ins(%a : memref<4x4xf32>) outs(%t : memref<4x4xf32>)
  linalg.fill ins(%zero : f32) outs(%c : memref<4x4xf32>)
  linalg.matmul ins(%t, %a : memref<4x4xf32>, memref<4x4xf32>) outs(%c : memref<4x4xf32>)
  memref.dealloc %t : memref<4x4xf32>
  return
}

// A write through a view keeps both the earlier write and the later read.
// CHECK-LABEL: @view_between
// CHECK: materialize_in_destination %{{.*}} in writable %arg0
// CHECK: memref.store
// CHECK: bufferization.to_tensor %arg0
func.func @view_between(%m: memref<8xf32>, %s: f32) {
  %c0 = arith.constant 0 : index
  linalg.fill ins(%s : f32) outs(%m : memref<8xf32>)
  %half = memref.subview %m[4] [4] [1] : memref<8xf32> to memref<4xf32, strided<[1], offset: 4>>
  memref.store %s, %half[%c0] : memref<4xf32, strided<[1], offset: 4>>
  linalg.exp ins(%m : memref<8xf32>) outs(%m : memref<8xf32>)
  return
}

// CHECK-LABEL: @stores_in_the_body
// CHECK: scf.for
// CHECK: memref.store
func.func @stores_in_the_body(%ids: memref<8xindex>, %seen: memref<4xi1>, %copy: memref<8xindex>) {
  %true = arith.constant true
  linalg.map ins(%ids : memref<8xindex>) outs(%copy : memref<8xindex>) (%id: index, %old: index) {
    memref.store %true, %seen[%id] : memref<4xi1>
    linalg.yield %id : index
  }
  return
}

// CHECK: memref.global "private" @total : memref<4xf32> = dense<0.0
// CHECK-LABEL: @accumulate
// CHECK: %[[TOTAL:.*]] = memref.get_global @total
// CHECK: bufferization.to_tensor %[[TOTAL]]
// CHECK: materialize_in_destination %{{.*}} in writable
ml_program.global private mutable @total(dense<0.0> : tensor<4xf32>) : tensor<4xf32>
func.func @accumulate(%x: tensor<4xf32>) {
  %old = ml_program.global_load @total : tensor<4xf32>
  %new = arith.addf %old, %x : tensor<4xf32>
  ml_program.global_store @total = %new : tensor<4xf32>
  return
}

// CHECK-LABEL: @branches
// CHECK: scf.while
// CHECK-NOT: cf.{{br|cond_br}}
func.func @branches(%x: tensor<4xf32>, %n: index) -> tensor<4xf32> {
  %c1 = arith.constant 1 : index
  cf.br ^loop(%x, %n : tensor<4xf32>, index)
^loop(%t: tensor<4xf32>, %left: index):
  %twice = arith.addf %t, %t : tensor<4xf32>
  %rest = arith.subi %left, %c1 : index
  %more = arith.cmpi sgt, %left, %c1 : index
  cf.cond_br %more, ^loop(%twice, %rest : tensor<4xf32>, index), ^done
^done:
  return %twice : tensor<4xf32>
}

// CHECK-LABEL: @affine_loops
// CHECK: scf.for {{.*}} -> (tensor<4xf32>)
// CHECK: affine.for
func.func @affine_loops(%x: tensor<4xf32>, %m: memref<4xf32>, %s: f32) -> tensor<4xf32> {
  %y = affine.for %i = 0 to 3 iter_args(%t = %x) -> tensor<4xf32> {
    %twice = arith.addf %t, %t : tensor<4xf32>
    affine.yield %twice : tensor<4xf32>
  }
  affine.for %i = 0 to 4 {
    affine.store %s, %m[%i] : memref<4xf32>
  }
  return %y : tensor<4xf32>
}

// A loop that keeps to one buffer carries no memref, and writes each row once.
// CHECK-LABEL: @rows_of_one_buffer
// CHECK: scf.for {{.*}} -> (tensor<8x8xf32>)
// CHECK: %[[ROW:.*]] = memref.subview %arg1
// CHECK: materialize_in_destination %arg0 in writable %[[ROW]]
// CHECK-NOT: materialize_in_destination
// CHECK: return
func.func @rows_of_one_buffer(%x: tensor<8xf32>, %m: memref<8x8xf32>, %n: index) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %view = bufferization.to_tensor %m restrict writable : memref<8x8xf32> to tensor<8x8xf32>
  %r = scf.for %i = %c0 to %n step %c1 iter_args(%t = %view) -> tensor<8x8xf32> {
    %row = tensor.extract_slice %t[%i, 0] [1, 8] [1, 1] : tensor<8x8xf32> to tensor<8xf32>
    %new = bufferization.materialize_in_destination %x in %row : (tensor<8xf32>, tensor<8xf32>) -> tensor<8xf32>
    %next = tensor.insert_slice %new into %t[%i, 0] [1, 8] [1, 1] : tensor<8xf32> into tensor<8x8xf32>
    scf.yield %next : tensor<8x8xf32>
  }
  return
}

// A written buffer of a tensor still fuses.
// CHECK-LABEL: @written_buffer
// CHECK-NOT: {{memref|bufferization}}.
// CHECK: return
func.func @written_buffer(%x: tensor<8xf32>) -> tensor<8xf32> {
  %m = bufferization.to_buffer %x : tensor<8xf32> to memref<8xf32>
  linalg.exp ins(%m : memref<8xf32>) outs(%m : memref<8xf32>)
  %y = bufferization.to_tensor %m : memref<8xf32> to tensor<8xf32>
  return %y : tensor<8xf32>
}

// In a block, only an operand that may overlap the output elsewhere is copied.
// CHECK-LABEL: @overlaps_in_a_block
// CHECK-NOT: memref.copy
// CHECK: linalg.generic
// CHECK: memref.copy
// CHECK-NEXT: linalg.generic
func.func @overlaps_in_a_block(%m: memref<8xf32>) {
  scf.forall (%b) in (1) {
    %head = memref.subview %m[0] [4] [1] : memref<8xf32> to memref<4xf32, strided<[1]>>
    %middle = memref.subview %m[2] [4] [1] : memref<8xf32> to memref<4xf32, strided<[1], offset: 2>>
    %tail = memref.subview %m[4] [4] [1] : memref<8xf32> to memref<4xf32, strided<[1], offset: 4>>
    linalg.add ins(%head, %tail : memref<4xf32, strided<[1]>>, memref<4xf32, strided<[1], offset: 4>>) outs(%head : memref<4xf32, strided<[1]>>)
    linalg.exp ins(%middle : memref<4xf32, strided<[1], offset: 2>>) outs(%head : memref<4xf32, strided<[1]>>)
  } {mapping = [#gpu.block<x>]}
  return
}
