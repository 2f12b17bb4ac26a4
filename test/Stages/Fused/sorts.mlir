// RUN: raddle-opt %s --split-input-file --verify-diagnostics --raddle-expand-sorts | FileCheck %s

// Short rows share a block, and need no scratch. The unread places are not stored.
// CHECK-LABEL: @short_rows
// CHECK: gpu.launch
// CHECK: memref.alloc() : memref<1152xi64, #gpu.address_space<workgroup>>
// CHECK-NOT: memref<{{.*}}xi32>
// CHECK-NOT: gpu.launch
// CHECK: bufferization.to_tensor
func.func @short_rows(%x: tensor<100x8xf32>) -> tensor<100x2xf32> {
  %k = arith.constant 2 : index
  %y, %at = raddle.sort descending %x first %k : tensor<100x8xf32> -> tensor<100x2xf32>, tensor<100x2xi32>
  return %y : tensor<100x2xf32>
}

// -----

// CHECK-LABEL: @long_row
// CHECK: memref.alloc(%c200000) : memref<?xi64>
// CHECK: gpu.launch
// CHECK: scf.while
// CHECK: gpu.launch
// CHECK-NOT: gpu.launch
func.func @long_row(%x: tensor<100000xi32>) -> tensor<100000xindex> {
  %k = arith.constant 100000 : index
  %y, %at = raddle.sort unsigned %x first %k : tensor<100000xi32> -> tensor<100000xi32>, tensor<100000xindex>
  return %at : tensor<100000xindex>
}

// -----

// CHECK-LABEL: @none_kept
// CHECK-NOT: gpu.launch
// CHECK: return
func.func @none_kept(%x: tensor<?x?xf32>) -> tensor<?x0xf32> {
  %k = arith.constant 0 : index
  %y, %at = raddle.sort %x first %k : tensor<?x?xf32> -> tensor<?x0xf32>, tensor<?x0xi64>
  return %y : tensor<?x0xf32>
}

// -----

func.func @other_rows(%x: tensor<3x8xf32>, %k: index) {
  // expected-error @+1 {{must give a row for each row of its source}}
  %y, %at = raddle.sort %x first %k : tensor<3x8xf32> -> tensor<4x8xf32>, tensor<4x8xi64>
  return
}
