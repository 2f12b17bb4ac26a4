!image = tensor<${n}x${h}x${h}x${c}xf16>
!padded = tensor<${n}x${padded_h}x${padded_h}x${c}xf16>
!filter = tensor<${c}x3x3x${c}xf16>
!sums = tensor<${n}x${h}x${h}x${c}xf32>

func.func @conv(%x: !image, %filter: !filter) -> !image {
  %zero = arith.constant 0.0 : f16
  %zeros = arith.constant dense<0.0> : !sums
  %padded = tensor.pad %x low[0, 1, 1, 0] high[0, 1, 1, 0] {
  ^bb0(%i0: index, %i1: index, %i2: index, %i3: index):
    tensor.yield %zero : f16
  } : !image to !padded
  %sums = linalg.conv_2d_nhwc_fhwc ins(%padded, %filter : !padded, !filter)
      outs(%zeros : !sums) -> !sums
  %y = arith.truncf %sums : !sums to !image
  return %y : !image
}
