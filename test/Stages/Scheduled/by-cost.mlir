// RUN: raddle-opt %s --split-input-file --raddle-to-scheduled | FileCheck %s

// Few long rows are split, though they take two walks.
// CHECK: #raddle.schedule<reduce, {{.*}} split =
// CHECK-LABEL: func.func @few(
func.func @few(%x: tensor<2x1000000xf32>) -> tensor<2x1000000xf32> {
  %y = linalg.softmax dimension(1) ins(%x : tensor<2x1000000xf32>) outs(%x : tensor<2x1000000xf32>) -> tensor<2x1000000xf32>
  return %y : tensor<2x1000000xf32>
}

// -----

// Many fill the chip by themselves.
// CHECK-NOT: split
// CHECK-LABEL: func.func @many(
func.func @many(%x: tensor<2000x100000xf32>) -> tensor<2000x100000xf32> {
  %y = linalg.softmax dimension(1) ins(%x : tensor<2000x100000xf32>) outs(%x : tensor<2000x100000xf32>) -> tensor<2000x100000xf32>
  return %y : tensor<2000x100000xf32>
}

// -----

// A thread of a stencil takes several rows.
// CHECK: #raddle.schedule<map, tile = [{{[2-8]}}, {{[0-9]+}}]
// CHECK-LABEL: func.func @stencil(
func.func @stencil(%x: tensor<4098x4098xf32>, %w: tensor<3x3xf32>) -> tensor<4096x4096xf32> {
  %zeros = arith.constant dense<0.0> : tensor<4096x4096xf32>
  %y = linalg.conv_2d ins(%x, %w : tensor<4098x4098xf32>, tensor<3x3xf32>) outs(%zeros : tensor<4096x4096xf32>) -> tensor<4096x4096xf32>
  return %y : tensor<4096x4096xf32>
}
