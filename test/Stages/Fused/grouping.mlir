// RUN: raddle-opt %s --split-input-file --raddle-input --raddle-fused | FileCheck %s

// A pad, a convolution and its epilogue are one kernel, across a reshape.
// CHECK-LABEL: func.func private @contract_0(
// CHECK-SAME: attributes {raddle.kernel}
// CHECK: tensor.pad
// CHECK: tensor.collapse_shape
// CHECK: math.exp
// CHECK: bufferization.materialize_in_destination
// CHECK-LABEL: func.func @epilogue(
// CHECK-NEXT: tensor.empty
// CHECK-NEXT: call @contract_0(
// CHECK-NEXT: return
func.func @epilogue(%x: tensor<2x30x8xf32>, %f: tensor<3x8x16xf32>) -> tensor<60x16xf32> {
  %zero = arith.constant 0.0 : f32
  %zeros = arith.constant dense<0.0> : tensor<2x30x16xf32>
  %padded = tensor.pad %x low[0, 1, 0] high[0, 1, 0] {
  ^bb0(%n: index, %w: index, %c: index):
    tensor.yield %zero : f32
  } : tensor<2x30x8xf32> to tensor<2x32x8xf32>
  %sums = linalg.conv_1d_nwc_wcf ins(%padded, %f : tensor<2x32x8xf32>, tensor<3x8x16xf32>)
      outs(%zeros : tensor<2x30x16xf32>) -> tensor<2x30x16xf32>
  %rows = tensor.collapse_shape %sums [[0, 1], [2]] : tensor<2x30x16xf32> into tensor<60x16xf32>
  %y = math.exp %rows : tensor<60x16xf32>
  return %y : tensor<60x16xf32>
}

// -----

// Both reductions of a softmax share a kernel, and equal kernels a function.
// CHECK-LABEL: func.func private @reduce_0(
// CHECK-NOT: func.func private
// CHECK-LABEL: func.func @two_softmaxes(
// CHECK-COUNT-2: call @reduce_0(
// CHECK-NOT: call
func.func @two_softmaxes(%x: tensor<64x100xf32>, %y: tensor<64x100xf32>)
    -> (tensor<64x100xf32>, tensor<64x100xf32>) {
  %e = tensor.empty() : tensor<64x100xf32>
  %p = linalg.softmax dimension(1) ins(%x : tensor<64x100xf32>) outs(%e : tensor<64x100xf32>) -> tensor<64x100xf32>
  %q = linalg.softmax dimension(1) ins(%y : tensor<64x100xf32>) outs(%e : tensor<64x100xf32>) -> tensor<64x100xf32>
  return %p, %q : tensor<64x100xf32>, tensor<64x100xf32>
}

// -----

// A nofold pad reaches memory.
// CHECK-LABEL: func.func @nofold(
// CHECK: call @pad_0(
// CHECK: call @map_1(
func.func @nofold(%x: tensor<9xf32>, %fill: f32) -> tensor<12xf32> {
  %padded = tensor.pad %x nofold low[1] high[2] {
  ^bb0(%i: index):
    tensor.yield %fill : f32
  } : tensor<9xf32> to tensor<12xf32>
  %y = arith.negf %padded : tensor<12xf32>
  return %y : tensor<12xf32>
}

// -----

// A contraction rereads its operands, so their arithmetic is done once, ahead.
// CHECK-LABEL: func.func @producer(
// CHECK: call @map_0(
// CHECK: call @contract_1(
func.func @producer(%a: tensor<256x256xf32>, %c: tensor<256x256xf32>) -> tensor<256x256xf32> {
  %t = math.tanh %a : tensor<256x256xf32>
  %y = linalg.matmul ins(%t, %a : tensor<256x256xf32>, tensor<256x256xf32>)
      outs(%c : tensor<256x256xf32>) -> tensor<256x256xf32>
  return %y : tensor<256x256xf32>
}

// -----

// Where one tile reads each element once, it is computed on its way there.
// CHECK-LABEL: func.func @dequantize(
// CHECK-NOT: call @map
// CHECK: call @contract_0(
func.func @dequantize(%x: tensor<8x512xf16>, %w: tensor<512x256xi8>, %c: tensor<8x256xf32>) -> tensor<8x256xf32> {
  %wide = arith.sitofp %w : tensor<512x256xi8> to tensor<512x256xf16>
  %y = linalg.matmul ins(%x, %wide : tensor<8x512xf16>, tensor<512x256xf16>)
      outs(%c : tensor<8x256xf32>) -> tensor<8x256xf32>
  return %y : tensor<8x256xf32>
}

// -----

// A recurrence cannot be reordered.
// CHECK-LABEL: func.func private @plain_0(
// CHECK-SAME: #raddle.schedule<plain,
func.func @horner(%x: tensor<8x50xi32>, %start: tensor<8xi32>) -> tensor<8xi32> {
  %y = linalg.reduce ins(%x : tensor<8x50xi32>) outs(%start : tensor<8xi32>) dimensions = [1]
    (%digit: i32, %sum: i32) {
      %ten = arith.constant 10 : i32
      %shifted = arith.muli %sum, %ten : i32
      %next = arith.addi %shifted, %digit : i32
      linalg.yield %next : i32
    }
  return %y : tensor<8xi32>
}

// -----

// An intermediate that is also returned costs no second launch.
// CHECK-LABEL: func.func @both(
// CHECK: %[[BOTH:.*]]:2 = call @map_0(
// CHECK-NEXT: return %[[BOTH]]#0, %[[BOTH]]#1
func.func @both(%x: tensor<8x50xf32>) -> (tensor<8x50xf32>, tensor<8x50xf32>) {
  %e = math.exp %x : tensor<8x50xf32>
  %y = arith.addf %e, %x : tensor<8x50xf32>
  return %e, %y : tensor<8x50xf32>, tensor<8x50xf32>
}
