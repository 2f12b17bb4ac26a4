!matrix = tensor<${m}x${n}xf32>
!per_row = tensor<${m}xf32>
!per_column = tensor<${n}xf32>
#each = affine_map<(i, j) -> (i, j)>
#row = affine_map<(i, j) -> (i)>
#column = affine_map<(i, j) -> (j)>

func.func @layer_norm(%x: !matrix, %gamma: !per_column, %beta: !per_column) -> !matrix {
  %count = arith.constant ${n}.0 : f32
  %epsilon = arith.constant 1.0e-5 : f32
  %zeros = arith.constant dense<0.0> : !per_row
  %empty = tensor.empty() : !matrix
  %sums = linalg.reduce { arith.addf } ins(%x : !matrix) outs(%zeros : !per_row) dimensions = [1]
  %centred = linalg.generic {indexing_maps = [#each, #row, #each],
                             iterator_types = ["parallel", "parallel"]}
      ins(%x, %sums : !matrix, !per_row) outs(%empty : !matrix) {
  ^bb0(%v: f32, %sum: f32, %unused: f32):
    %mean = arith.divf %sum, %count : f32
    %difference = arith.subf %v, %mean : f32
    linalg.yield %difference : f32
  } -> !matrix
  %squared = arith.mulf %centred, %centred : !matrix
  %squares = linalg.reduce { arith.addf } ins(%squared : !matrix) outs(%zeros : !per_row) dimensions = [1]
  %y = linalg.generic {indexing_maps = [#each, #row, #column, #column, #each],
                       iterator_types = ["parallel", "parallel"]}
      ins(%centred, %squares, %gamma, %beta : !matrix, !per_row, !per_column, !per_column)
      outs(%empty : !matrix) {
  ^bb0(%v: f32, %sum: f32, %g: f32, %b: f32, %unused: f32):
    %variance = arith.divf %sum, %count : f32
    %safe = arith.addf %variance, %epsilon : f32
    %scale = math.rsqrt %safe : f32
    %normal = arith.mulf %v, %scale : f32
    %scaled = arith.mulf %normal, %g : f32
    %shifted = arith.addf %scaled, %b : f32
    linalg.yield %shifted : f32
  } -> !matrix
  return %y : !matrix
}
