// A checked lookup in a matmul's epilogue neither serialises wgmma nor spills.
// REQUIRES: ptxas
// RUN: raddle explain %s --arch sm_90a | FileCheck %s --implicit-check-not=spills --implicit-check-not=C7510
// CHECK: wgmma

#all = affine_map<(i, j) -> (i, j)>
func.func @main(%a: tensor<2048x1024xf16>, %b: tensor<1024x4096xf16>, %table: tensor<?xf32>, %at: tensor<4096xindex>) -> tensor<2048x4096xf32> {
  %zeros = arith.constant dense<0.0> : tensor<2048x4096xf32>
  %c = linalg.matmul ins(%a, %b : tensor<2048x1024xf16>, tensor<1024x4096xf16>) outs(%zeros : tensor<2048x4096xf32>) -> tensor<2048x4096xf32>
  %y = linalg.generic {indexing_maps = [#all, affine_map<(i, j) -> (j)>, #all], iterator_types = ["parallel", "parallel"]}
      ins(%c, %at : tensor<2048x4096xf32>, tensor<4096xindex>) outs(%zeros : tensor<2048x4096xf32>) {
  ^bb0(%x: f32, %i: index, %o: f32):
    %bias = tensor.extract %table[%i] : tensor<?xf32>
    %sum = arith.addf %x, %bias : f32
    linalg.yield %sum : f32
  } -> tensor<2048x4096xf32>
  return %y : tensor<2048x4096xf32>
}
