// RUN: raddle-opt %s --raddle-bound-sizes | FileCheck %s

!four = tensor<?x?x?x?xf32>
!five = tensor<?x?x?x?x?xf32>

// CHECK-LABEL: @sixteen_terms
// CHECK-NEXT: tensor.pad
func.func @sixteen_terms(%x: !four, %fill: f32) -> !four {
  %y = tensor.pad %x low[1, 1, 1, 1] high[0, 0, 0, 0] {
  ^bb0(%i: index, %j: index, %k: index, %l: index):
    tensor.yield %fill : f32
  } : !four to !four
  return %y : !four
}

// The source is not asked for its sizes, which would keep it from fusing.
// CHECK-LABEL: @more_terms
// CHECK: %[[X:.*]] = linalg.generic
// CHECK-NOT: tensor.dim %[[X]]
// CHECK: %[[BORDER:.*]] = linalg.generic
// CHECK: linalg.yield %arg1
// CHECK-NOT: tensor.dim %[[X]]
// CHECK: tensor.insert_slice %[[X]] into %[[BORDER]][1, 1, 1, 1, 1]
// CHECK-SAME: {raddle.stored}
#all = affine_map<(i, j, k, l, m) -> (i, j, k, l, m)>
func.func @more_terms(%a: !five, %fill: f32) -> !five {
  %x = linalg.generic {indexing_maps = [#all],
      iterator_types = ["parallel", "parallel", "parallel", "parallel", "parallel"]}
      outs(%a : !five) {
  ^bb0(%old: f32):
    %new = arith.negf %old : f32
    linalg.yield %new : f32
  } -> !five
  %y = tensor.pad %x nofold low[1, 1, 1, 1, 1] high[0, 0, 0, 0, 0] {
  ^bb0(%i: index, %j: index, %k: index, %l: index, %m: index):
    tensor.yield %fill : f32
  } : !five to !five
  return %y : !five
}

!t = tensor<2xf32>

// CHECK-LABEL: @long_concat
// CHECK: %[[PART:.*]] = tensor.concat {{.*}} -> tensor<64xf32>
// CHECK: %[[EMPTY:.*]] = tensor.empty() : tensor<66xf32>
// CHECK: %[[FRONT:.*]] = tensor.insert_slice %[[PART]] into %[[EMPTY]][0] [64] [1] {raddle.in_place}
// CHECK: tensor.insert_slice %arg1 into %[[FRONT]][64] [2] [1] {raddle.in_place}
func.func @long_concat(%a: !t, %b: !t) -> tensor<66xf32> {
  %y = tensor.concat dim(0)
      %a, %a, %a, %a, %a, %a, %a, %a, %a, %a, %a, %a, %a, %a, %a, %a,
      %a, %a, %a, %a, %a, %a, %a, %a, %a, %a, %a, %a, %a, %a, %a, %a,
      %b : (
      !t, !t, !t, !t, !t, !t, !t, !t, !t, !t, !t, !t, !t, !t, !t, !t,
      !t, !t, !t, !t, !t, !t, !t, !t, !t, !t, !t, !t, !t, !t, !t, !t,
      !t) -> tensor<66xf32>
  return %y : tensor<66xf32>
}
