// RUN: raddle-opt %s --raddle-input | FileCheck %s

#all = affine_map<(i, j) -> (i, j)>
#row = affine_map<(i, j) -> (i)>
#argmax = {indexing_maps = [#all, #row, #row], iterator_types = ["parallel", "reduction"]}

// CHECK-LABEL: @dead_index
// CHECK: linalg.generic {{.*}} ins(%arg0 : tensor<4x9xf32>) outs(%arg1 : tensor<4xf32>)
// CHECK-NEXT: ^bb0
// CHECK-NEXT: arith.maximumf
// CHECK-NEXT: linalg.yield
// CHECK-NOT: linalg.generic
func.func @dead_index(%x: tensor<4x9xf32>, %top: tensor<4xf32>, %at: tensor<4xindex>) -> tensor<4xf32> {
  %r:2 = linalg.generic #argmax ins(%x : tensor<4x9xf32>) outs(%top, %at : tensor<4xf32>, tensor<4xindex>) {
  ^bb0(%v: f32, %best: f32, %where: index):
    %j = linalg.index 1 : index
    %wins = arith.cmpf ogt, %v, %best : f32
    %max = arith.maximumf %v, %best : f32
    %new = arith.select %wins, %j, %where : index
    linalg.yield %max, %new : f32, index
  } -> (tensor<4xf32>, tensor<4xindex>)
  return %r#0 : tensor<4xf32>
}

// The least value, the last position that has it, and a choice against the start.
// CHECK-LABEL: @last_argmin
// CHECK: %[[LEAST:.*]] = arith.minui
// CHECK-NEXT: linalg.yield %[[LEAST]] : i8
// CHECK: arith.cmpi eq
// CHECK: %[[LAST:.*]] = arith.maxsi
// CHECK-NEXT: linalg.yield %[[LAST]] : i32
// CHECK: arith.cmpi uge
func.func @last_argmin(%x: tensor<4x9xi8>, %top: tensor<4xi8>, %at: tensor<4xindex>) -> tensor<4xindex> {
  %r:2 = linalg.generic #argmax ins(%x : tensor<4x9xi8>) outs(%top, %at : tensor<4xi8>, tensor<4xindex>) {
  ^bb0(%v: i8, %best: i8, %where: index):
    %j = linalg.index 1 : index
    %loses = arith.cmpi ult, %best, %v : i8
    %min = arith.select %loses, %best, %v : i8
    %new = arith.select %loses, %where, %j : index
    linalg.yield %min, %new : i8, index
  } -> (tensor<4xi8>, tensor<4xindex>)
  return %r#1 : tensor<4xindex>
}

// The maximum is tracked, but the minimum wins. That is no argmax.
// CHECK-LABEL: @mismatched
// CHECK: %{{.*}}:2 = linalg.generic
func.func @mismatched(%x: tensor<4x9xf32>, %top: tensor<4xf32>, %at: tensor<4xindex>) -> tensor<4xindex> {
  %r:2 = linalg.generic #argmax ins(%x : tensor<4x9xf32>) outs(%top, %at : tensor<4xf32>, tensor<4xindex>) {
  ^bb0(%v: f32, %best: f32, %where: index):
    %j = linalg.index 1 : index
    %wins = arith.cmpf olt, %v, %best : f32
    %max = arith.maximumf %v, %best : f32
    %new = arith.select %wins, %j, %where : index
    linalg.yield %max, %new : f32, index
  } -> (tensor<4xf32>, tensor<4xindex>)
  return %r#1 : tensor<4xindex>
}

// CHECK-LABEL: @terms
// CHECK: ^bb0(%[[V:.*]]: f32, %[[A:.*]]: f32, %[[B:.*]]: f32):
// CHECK-DAG: %[[MINUS:.*]] = arith.negf %[[V]]
// CHECK-DAG: %[[LEFT:.*]] = arith.addf %[[A]], %[[MINUS]]
// CHECK-DAG: %[[SQUARE:.*]] = arith.mulf %[[V]], %[[V]]
// CHECK-DAG: %[[TERM:.*]] = arith.addf %[[SQUARE]], %[[V]]
// CHECK-DAG: %[[SUM:.*]] = arith.addf %[[B]], %[[TERM]]
// CHECK: linalg.yield %[[LEFT]], %[[SUM]]
func.func @terms(%x: tensor<4x9xf32>, %start: tensor<4xf32>) -> (tensor<4xf32>, tensor<4xf32>) {
  %r:2 = linalg.generic #argmax ins(%x : tensor<4x9xf32>) outs(%start, %start : tensor<4xf32>, tensor<4xf32>) {
  ^bb0(%v: f32, %a: f32, %b: f32):
    %left = arith.subf %a, %v : f32
    %part = math.fma %v, %v, %b : f32
    %sum = arith.addf %v, %part : f32
    linalg.yield %left, %sum : f32, f32
  } -> (tensor<4xf32>, tensor<4xf32>)
  return %r#0, %r#1 : tensor<4xf32>, tensor<4xf32>
}
