// A conversion takes all of the chip's shared memory, so the fold's few bytes
// must take turns with it.
// RUN: raddle-opt %s --raddle-to-distributed=arch=sm_75 | FileCheck %s
// CHECK: arith.constant 65536 : i32

#rows = affine_map<(i, j) -> (i, j)>
#columns = affine_map<(i, j) -> (j, i)>
func.func @main(%x: tensor<128x128xf32>, %y: tensor<128x128xf32>, %start: tensor<128xf32>) -> tensor<128xf32> {
  %sums = linalg.generic {indexing_maps = [#columns, #rows, affine_map<(i, j) -> (i)>],
                          iterator_types = ["parallel", "reduction"]}
      ins(%x, %y : tensor<128x128xf32>, tensor<128x128xf32>) outs(%start : tensor<128xf32>)
      attrs = {raddle.schedule = #raddle.schedule<reduce, tile = [128, 128], warps = 2, resident = true>} {
  ^bb0(%a: f32, %b: f32, %sum: f32):
    %term = arith.subf %a, %b : f32
    %more = arith.addf %sum, %term : f32
    linalg.yield %more : f32
  } -> tensor<128xf32>
  return %sums : tensor<128xf32>
}
