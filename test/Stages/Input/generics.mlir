// RUN: raddle-opt %s --raddle-input --split-input-file --mlir-print-local-scope | FileCheck %s

// Named ops, whole-tensor arith and private calls all end as generics.
// CHECK-NOT: @square
// CHECK-LABEL: @exported
// CHECK: linalg.generic {{.*}} ins(%arg0 :
// CHECK: arith.mulf
// CHECK: linalg.generic {{.*}}"reduction"
// CHECK-NOT: cf.assert
ml_program.global private mutable @seed(dense<0> : tensor<i64>) : tensor<i64>
func.func private @square(%x: tensor<4x4xf32>) -> tensor<4x4xf32> {
  %y = arith.mulf %x, %x : tensor<4x4xf32>
  return %y : tensor<4x4xf32>
}
func.func @exported(%x: tensor<4x4xf32>) -> tensor<4x4xf32> {
  %false = arith.constant false
  %inference = arith.cmpi eq, %false, %false : i1
  %y = call @square(%x) : (tensor<4x4xf32>) -> tensor<4x4xf32>
  %z = linalg.matmul ins(%y, %x : tensor<4x4xf32>, tensor<4x4xf32>) outs(%x : tensor<4x4xf32>) -> tensor<4x4xf32>
  cf.assert %inference, "training is not supported"
  return %z : tensor<4x4xf32>
}

// -----

// CHECK-LABEL: @softmax_in_f32
// CHECK: arith.maximumf {{.*}} : f32
// CHECK: math.exp {{.*}} : f32
// CHECK: arith.addf {{.*}} : f32
// CHECK: arith.divf {{.*}} : f32
// CHECK-NEXT: arith.truncf {{.*}} : f32 to f16
func.func @softmax_in_f32(%x: tensor<3x5xf16>) -> tensor<3x5xf16> {
  %y = linalg.softmax dimension(1) ins(%x : tensor<3x5xf16>) outs(%x : tensor<3x5xf16>) -> tensor<3x5xf16>
  return %y : tensor<3x5xf16>
}

// -----

// An output that is overwritten is empty. One that an empty loop could leave
// alone is not.
// CHECK-LABEL: @unread_outputs
// CHECK: %[[EMPTY:.*]] = tensor.empty()
// CHECK: linalg.generic {{.*}} outs(%[[EMPTY]] :
// CHECK: linalg.generic {{.*}} outs(%arg1 :
func.func @unread_outputs(%x: tensor<4x?xf32>, %y: tensor<4xf32>) -> (tensor<4xf32>, tensor<4xf32>) {
  %negated = linalg.negf ins(%y : tensor<4xf32>) outs(%y : tensor<4xf32>) -> tensor<4xf32>
  %last = linalg.generic {indexing_maps = [affine_map<(i, j) -> (i, j)>, affine_map<(i, j) -> (i)>],
                          iterator_types = ["parallel", "reduction"]}
      ins(%x : tensor<4x?xf32>) outs(%y : tensor<4xf32>) {
  ^bb0(%v: f32, %old: f32):
    linalg.yield %v : f32
  } -> tensor<4xf32>
  return %negated, %last : tensor<4xf32>, tensor<4xf32>
}

// -----

// The window gives a loop its extent and stays, but its contents do not.
// CHECK-LABEL: @pooling_window
// CHECK: %[[WINDOW:.*]] = tensor.empty() : tensor<3xf32>
// CHECK: linalg.generic {{.*}} ins(%arg0, %[[WINDOW]] :
func.func @pooling_window(%x: tensor<1x6x2xf32>, %window: tensor<3xf32>, %init: tensor<1x4x2xf32>) -> tensor<1x4x2xf32> {
  %y = linalg.pooling_nwc_max ins(%x, %window : tensor<1x6x2xf32>, tensor<3xf32>) outs(%init : tensor<1x4x2xf32>) -> tensor<1x4x2xf32>
  return %y : tensor<1x4x2xf32>
}

// -----

// CHECK-LABEL: @constants_and_pads_stay
// CHECK: %[[TABLE:.*]] = arith.constant dense<[1, 2, 3, 4]> : tensor<4xi32>
// CHECK: %[[SQUARE:.*]] = tensor.expand_shape %[[TABLE]]
// CHECK: tensor.pad %[[SQUARE]] nofold
func.func @constants_and_pads_stay() -> tensor<2x2xi32> {
  %zero = arith.constant 0 : i32
  %table = arith.constant dense<[1, 2, 3, 4]> : tensor<4xi32>
  %square = tensor.expand_shape %table [[0, 1]] output_shape [2, 2] : tensor<4xi32> into tensor<2x2xi32>
  %copy = tensor.pad %square nofold low[0, 0] high[0, 0] {
  ^bb0(%i: index, %j: index):
    tensor.yield %zero : i32
  } : tensor<2x2xi32> to tensor<2x2xi32>
  return %copy : tensor<2x2xi32>
}

// -----

// CHECK-LABEL: @assertion_keeps_its_op
// CHECK: linalg.generic
// CHECK: cf.assert %{{.*}}, "a flag is off"
func.func @assertion_keeps_its_op(%flags: tensor<8xi1>) {
  %unused = linalg.map ins(%flags : tensor<8xi1>) outs(%flags : tensor<8xi1>) (%flag: i1, %old: i1) {
    cf.assert %flag, "a flag is off"
    linalg.yield %flag : i1
  }
  return
}

// -----

// CHECK-LABEL: @tosa
// CHECK-SAME: (%arg0: tensor<6xi8>) -> tensor<6xi8>
// CHECK-NOT: tosa.
// CHECK-NOT: unrealized_conversion_cast
// CHECK: arith.extui
// CHECK-NOT: tosa.
func.func @tosa(%x: tensor<6xui8>) -> tensor<6xi8> {
  %scale = "tosa.const"() {values = dense<1073741824> : tensor<1xi32>} : () -> tensor<1xi32>
  %shift = "tosa.const"() {values = dense<31> : tensor<1xi8>} : () -> tensor<1xi8>
  %zero = "tosa.const"() {values = dense<0> : tensor<1xi8>} : () -> tensor<1xi8>
  %y = tosa.rescale %x, %scale, %shift, %zero, %zero
      {scale32 = true, rounding_mode = SINGLE_ROUND, per_channel = false, input_unsigned = true, output_unsigned = false}
      : (tensor<6xui8>, tensor<1xi32>, tensor<1xi8>, tensor<1xi8>, tensor<1xi8>) -> tensor<6xi8>
  return %y : tensor<6xi8>
}

// -----

// An input dies with the whole chain of ops that used it.
// CHECK-LABEL: @dead_chain
// CHECK: linalg.generic {{.*}} ins(%arg0 : tensor<4xi8>)
// CHECK-NEXT: ^bb0(%[[KEPT:[a-z]*]]: i8,
// CHECK-NEXT: linalg.yield %[[KEPT]]
func.func @dead_chain(%x: tensor<4xi8>, %y: tensor<4xi8>) -> tensor<4xi8> {
  %zero = arith.constant 0 : i8
  %r = linalg.map ins(%x, %y : tensor<4xi8>, tensor<4xi8>) outs(%x : tensor<4xi8>) (%a: i8, %b: i8, %old: i8) {
    %square = arith.muli %b, %b : i8
    %least = arith.minui %square, %a : i8
    %nothing = arith.muli %least, %zero : i8
    %sum = arith.addi %a, %nothing : i8
    linalg.yield %sum : i8
  }
  return %r : tensor<4xi8>
}
