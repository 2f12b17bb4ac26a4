!input = tensor<${m}x${n}xf32>
!output = tensor<${padded_m}x${padded_n}xf32>

func.func @pad(%x: !input) -> !output {
  %zero = arith.constant 0.0 : f32
  %y = tensor.pad %x low[4, 4] high[4, 4] {
  ^bb0(%i: index, %j: index):
    tensor.yield %zero : f32
  } : !input to !output
  return %y : !output
}
