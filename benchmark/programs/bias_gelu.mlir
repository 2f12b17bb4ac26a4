!matrix = tensor<${m}x${n}xf16>
#each = affine_map<(i, j) -> (i, j)>
#column = affine_map<(i, j) -> (j)>

func.func @bias_gelu(%x: !matrix, %bias: tensor<${n}xf16>) -> !matrix {
  %half = arith.constant 0.5 : f32
  %one = arith.constant 1.0 : f32
  %root_half = arith.constant 0.707106781 : f32
  %empty = tensor.empty() : !matrix
  %y = linalg.generic {indexing_maps = [#each, #column, #each],
                       iterator_types = ["parallel", "parallel"]}
      ins(%x, %bias : !matrix, tensor<${n}xf16>) outs(%empty : !matrix) {
  ^bb0(%a: f16, %b: f16, %unused: f16):
    %wide_a = arith.extf %a : f16 to f32
    %wide_b = arith.extf %b : f16 to f32
    %v = arith.addf %wide_a, %wide_b : f32
    %scaled = arith.mulf %v, %root_half : f32
    %erf = math.erf %scaled : f32
    %gate = arith.addf %erf, %one : f32
    %half_v = arith.mulf %v, %half : f32
    %gelu = arith.mulf %half_v, %gate : f32
    %narrow = arith.truncf %gelu : f32 to f16
    linalg.yield %narrow : f16
  } -> !matrix
  return %y : !matrix
}
