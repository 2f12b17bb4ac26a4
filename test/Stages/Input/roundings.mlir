// RUN: raddle-opt %s --raddle-mark-roundings | FileCheck %s

// A product is exact if its value has several readers, also behind a view.
// CHECK-LABEL: @products
// CHECK:       arith.mulf %{{[a-z0-9_]+}}, %{{[a-z0-9_]+}} : f32
// CHECK:       arith.mulf {{.*}} {raddle.exact} : f32
func.func @products(%x: tensor<8xf32>, %s: f32) -> (tensor<8xf32>, tensor<4xf32>, tensor<4xf32>) {
  %once = linalg.map ins(%x : tensor<8xf32>) outs(%x : tensor<8xf32>) (%a: f32, %o: f32) {
    %p = arith.mulf %a, %s : f32
    linalg.yield %p : f32
  }
  %sum = linalg.add ins(%once, %x : tensor<8xf32>, tensor<8xf32>) outs(%x : tensor<8xf32>) -> tensor<8xf32>
  %twice = linalg.map ins(%x : tensor<8xf32>) outs(%x : tensor<8xf32>) (%a: f32, %o: f32) {
    %p = arith.mulf %a, %s : f32
    linalg.yield %p : f32
  }
  %half = tensor.extract_slice %twice[0] [4] [1] : tensor<8xf32> to tensor<4xf32>
  return %sum, %half, %half : tensor<8xf32>, tensor<4xf32>, tensor<4xf32>
}
