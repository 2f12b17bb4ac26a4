// RUN: raddle-opt %s --raddle-raise-loops --raddle-simplify | FileCheck %s

// CHECK-LABEL: func @matmul
// CHECK-NOT: affine.for
// CHECK: linalg.generic {{.*}} ["parallel", "reduction", "parallel"]
// CHECK-SAME: ins(%{{.*}} : tensor<16x8xf32>, tensor<8x32xf32>) outs(%{{.*}} : tensor<16x32xf32>)
// CHECK: bufferization.materialize_in_destination %{{.*}} in writable %arg2
func.func @matmul(%a: memref<16x8xf32>, %b: memref<8x32xf32>, %c: memref<16x32xf32>) {
  affine.for %i = 0 to 16 {
    affine.for %k = 0 to 8 {
      %x = affine.load %a[%i, %k] : memref<16x8xf32>
      affine.for %j = 0 to 32 {
        %y = affine.load %b[%k, %j] : memref<8x32xf32>
        %p = arith.mulf %x, %y : f32
        %old = affine.load %c[%i, %j] : memref<16x32xf32>
        %sum = arith.addf %old, %p : f32
        affine.store %sum, %c[%i, %j] : memref<16x32xf32>
      }
    }
  }
  return
}

// A caller may pass one buffer twice.
// CHECK-LABEL: func private @may_alias
// CHECK: affine.for
// CHECK-NOT: linalg
func.func private @may_alias(%x: memref<999xi32>, %sum: memref<999xi32>) {
  affine.for %i = 0 to 999 {
    %v = affine.load %x[%i] : memref<999xi32>
    %old = affine.load %sum[7] : memref<999xi32>
    %more = arith.addi %old, %v : i32
    affine.store %more, %sum[7] : memref<999xi32>
  }
  return
}
func.func @caller(%x: memref<999xi32>) {
  call @may_alias(%x, %x) : (memref<999xi32>, memref<999xi32>) -> ()
  return
}

// The scan works in its buffer, with lanes that shuffle.
// CHECK-LABEL: func @scan
// CHECK-NOT: affine.for
// CHECK: gpu.launch
// CHECK: vector.maskedload %arg0
// CHECK: gpu.shuffle up
// CHECK: vector.maskedstore %arg0
// CHECK-NOT: gpu.launch
func.func @scan(%x: memref<300xi32>) {
  %zero = arith.constant 0 : i32
  %last = affine.for %i = 0 to 300 iter_args(%sum = %zero) -> i32 {
    %v = affine.load %x[%i] : memref<300xi32>
    %more = arith.addi %sum, %v : i32
    affine.store %more, %x[%i] : memref<300xi32>
    affine.yield %more : i32
  }
  return
}

// CHECK-LABEL: func @two_trips_back
// CHECK: affine.for
// CHECK-NOT: gpu.launch
func.func @two_trips_back(%x: memref<300xi32>) {
  affine.for %i = 2 to 300 {
    %before = affine.load %x[%i - 2] : memref<300xi32>
    %v = affine.load %x[%i] : memref<300xi32>
    %sum = arith.addi %before, %v : i32
    affine.store %sum, %x[%i] : memref<300xi32>
  }
  return
}

// The distances would need memory for each pair.
// CHECK-LABEL: func @pairs
// CHECK-COUNT-3: affine.for
func.func @pairs(%x: memref<9000x3xf32>, %sums: memref<9000xf32>) {
  %zero = arith.constant 0.0 : f32
  affine.for %i = 0 to 9000 {
    affine.for %j = 0 to 9000 {
      %dot = affine.for %k = 0 to 3 iter_args(%s = %zero) -> f32 {
        %u = affine.load %x[%i, %k] : memref<9000x3xf32>
        %v = affine.load %x[%j, %k] : memref<9000x3xf32>
        %p = arith.mulf %u, %v : f32
        %more = arith.addf %s, %p : f32
        affine.yield %more : f32
      }
      %e = math.exp %dot : f32
      %old = affine.load %sums[%i] : memref<9000xf32>
      %more = arith.addf %old, %e : f32
      affine.store %more, %sums[%i] : memref<9000xf32>
    }
  }
  return
}

// The second read is of the tensor as it was before the trip's update.
// CHECK-LABEL: func @stale_tensor
// CHECK: scf.for
func.func @stale_tensor(%x: tensor<300xi32>, %start: i32) -> (tensor<300xi32>, i32) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %n = arith.constant 300 : index
  %r:2 = scf.for %i = %c0 to %n step %c1 iter_args(%t = %x, %sum = %start) -> (tensor<300xi32>, i32) {
    %next = tensor.insert %start into %t[%i] : tensor<300xi32>
    %v = tensor.extract %t[%i] : tensor<300xi32>
    %more = arith.addi %sum, %v : i32
    scf.yield %next, %more : tensor<300xi32>, i32
  }
  return %r#0, %r#1 : tensor<300xi32>, i32
}
