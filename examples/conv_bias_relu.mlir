// A padded 3x3 convolution, a bias and a ReLU. Raddle makes them one kernel, and
// neither the padded image nor the f32 sums ever reach memory.
//
//   raddle run examples/conv_bias_relu.mlir --check \
//       --input random --input random --input random

#pixel = affine_map<(n, h, w, c) -> (n, h, w, c)>
#channel = affine_map<(n, h, w, c) -> (c)>

func.func @conv_bias_relu(%image: tensor<1x27x31x32xf16>,
                          %filter: tensor<3x3x32x64xf16>,
                          %bias: tensor<64xf32>) -> tensor<1x27x31x64xf16> {
  %zero_f16 = arith.constant 0.0 : f16
  %zero = arith.constant 0.0 : f32

  %padded = tensor.pad %image low[0, 1, 1, 0] high[0, 1, 1, 0] {
  ^bb0(%n: index, %h: index, %w: index, %c: index):
    tensor.yield %zero_f16 : f16
  } : tensor<1x27x31x32xf16> to tensor<1x29x33x32xf16>

  %empty = tensor.empty() : tensor<1x27x31x64xf32>
  %zeros = linalg.fill ins(%zero : f32)
      outs(%empty : tensor<1x27x31x64xf32>) -> tensor<1x27x31x64xf32>
  %sums = linalg.conv_2d_nhwc_hwcf
      ins(%padded, %filter : tensor<1x29x33x32xf16>, tensor<3x3x32x64xf16>)
      outs(%zeros : tensor<1x27x31x64xf32>) -> tensor<1x27x31x64xf32>

  %out = tensor.empty() : tensor<1x27x31x64xf16>
  %result = linalg.generic {
      indexing_maps = [#pixel, #channel, #pixel],
      iterator_types = ["parallel", "parallel", "parallel", "parallel"]}
      ins(%sums, %bias : tensor<1x27x31x64xf32>, tensor<64xf32>)
      outs(%out : tensor<1x27x31x64xf16>) {
  ^bb0(%sum: f32, %offset: f32, %unused: f16):
    %shifted = arith.addf %sum, %offset : f32
    %rectified = arith.maximumf %shifted, %zero : f32
    %rounded = arith.truncf %rectified : f32 to f16
    linalg.yield %rounded : f16
  } -> tensor<1x27x31x64xf16>
  return %result : tensor<1x27x31x64xf16>
}
