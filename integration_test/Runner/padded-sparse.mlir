// A pad of a sparse tensor, in front of a convolution.
// RUN: raddle-runner %s --entry-point-result=void --shared-libs=%mlir_c_runner_utils | FileCheck %s

#CCCC = #sparse_tensor.encoding<{map = (n, h, w, c) -> (n : compressed, h : compressed, w : compressed, c : compressed)}>
#CDCC = #sparse_tensor.encoding<{map = (n, h, w, c) -> (n : compressed, h : dense, w : compressed, c : compressed)}>

func.func private @print(%t: tensor<1x3x3x1xf32>) {
  %c0 = arith.constant 0 : index
  %none = arith.constant -1.0 : f32
  %all = vector.transfer_read %t[%c0, %c0, %c0, %c0], %none : tensor<1x3x3x1xf32>, vector<1x3x3x1xf32>
  %flat = vector.shape_cast %all : vector<1x3x3x1xf32> to vector<9xf32>
  vector.print %flat : vector<9xf32>
  return
}

func.func @main() {
  %zero = arith.constant 0.0 : f32
  %one = arith.constant 1.0 : f32
  %image = arith.constant sparse<[[0, 0, 0, 0], [0, 2, 1, 0]], [1.0, 10.0]> : tensor<1x3x3x1xf32>
  %filter = arith.constant dense<2.0> : tensor<3x3x1x1xf32>
  %start = arith.constant dense<0.0> : tensor<1x3x3x1xf32>

  // CHECK: ( 2, 2, 0, 22, 22, 20, 20, 20, 20 )
  %a = sparse_tensor.convert %image : tensor<1x3x3x1xf32> to tensor<1x3x3x1xf32, #CCCC>
  %wide = tensor.pad %a low[0, 1, 1, 0] high[0, 1, 1, 0] {
  ^bb0(%n: index, %h: index, %w: index, %c: index):
    tensor.yield %zero : f32
  } : tensor<1x3x3x1xf32, #CCCC> to tensor<1x5x5x1xf32, #CCCC>
  %y = linalg.conv_2d_nhwc_hwcf ins(%wide, %filter : tensor<1x5x5x1xf32, #CCCC>, tensor<3x3x1x1xf32>)
      outs(%start : tensor<1x3x3x1xf32>) -> tensor<1x3x3x1xf32>
  call @print(%y) : (tensor<1x3x3x1xf32>) -> ()

  // The border counts too, and the padded tensor is dense.
  // CHECK-NEXT: ( 12, 8, 10, 28, 22, 26, 30, 26, 30 )
  %b = sparse_tensor.convert %image : tensor<1x3x3x1xf32> to tensor<1x3x3x1xf32, #CDCC>
  %framed = tensor.pad %b low[0, 1, 1, 0] high[0, 1, 1, 0] {
  ^bb0(%n: index, %h: index, %w: index, %c: index):
    tensor.yield %one : f32
  } : tensor<1x3x3x1xf32, #CDCC> to tensor<1x5x5x1xf32>
  %z = linalg.conv_2d_nhwc_hwcf ins(%framed, %filter : tensor<1x5x5x1xf32>, tensor<3x3x1x1xf32>)
      outs(%start : tensor<1x3x3x1xf32>) -> tensor<1x3x3x1xf32>
  call @print(%z) : (tensor<1x3x3x1xf32>) -> ()
  bufferization.dealloc_tensor %a : tensor<1x3x3x1xf32, #CCCC>
  return
}
