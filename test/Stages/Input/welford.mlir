// RUN: raddle-opt %s --raddle-split-reductions | FileCheck %s

#all = affine_map<(i, j) -> (i, j)>
#row = affine_map<(i, j) -> (i)>

// The position counts the steps, and the update is spelt through the ratio.
// CHECK: %[[SUM:.*]] = linalg.generic
// CHECK: math.fma
// CHECK: %[[MEAN:.*]] = linalg.generic {{.*}} ins(%[[SUM]], %{{.*}}, %{{.*}} :
// CHECK: %[[SQUARES:.*]] = linalg.generic {{.*}} ins(%arg0, %[[MEAN]] :
// CHECK: return %[[SQUARES]], %[[MEAN]]
func.func @variance(%x: tensor<4x999xf16>) -> (tensor<4xf32>, tensor<4xf32>) {
  %one = arith.constant 1.0 : f32
  %zeros = arith.constant dense<0.0> : tensor<4xf32>
  %r:2 = linalg.generic {indexing_maps = [#all, #row, #row], iterator_types = ["parallel", "reduction"]}
      ins(%x : tensor<4x999xf16>) outs(%zeros, %zeros : tensor<4xf32>, tensor<4xf32>) {
  ^bb0(%a: f16, %squares: f32, %mean: f32):
    %j = linalg.index 1 : index
    %whole = arith.index_cast %j : index to i32
    %n = arith.sitofp %whole : i32 to f32
    %count = arith.addf %n, %one : f32
    %wide = arith.extf %a : f16 to f32
    %gap = arith.subf %wide, %mean : f32
    %step = arith.divf %gap, %count : f32
    %next = arith.addf %mean, %step : f32
    %both = arith.mulf %gap, %step : f32
    %term = arith.mulf %both, %n : f32
    %sum = arith.addf %squares, %term : f32
    linalg.yield %sum, %next : f32, f32
  } -> (tensor<4xf32>, tensor<4xf32>)
  return %r#0, %r#1 : tensor<4xf32>, tensor<4xf32>
}
