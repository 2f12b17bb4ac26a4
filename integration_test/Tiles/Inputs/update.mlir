// Negates some rows into every other row of a tensor that already exists.

#map = {indexing_maps = [affine_map<(i, j) -> (i, j)>, affine_map<(i, j) -> (i, j)>],
        iterator_types = ["parallel", "parallel"]}
!rows = tensor<3x64xf32>
!cache = tensor<1000x64xf32>

func.func private @update(%rows: !rows, %at: index, %cache: !cache) -> !cache attributes {raddle.kernel} {
  %negated = linalg.generic #map ins(%rows : !rows) outs(%rows : !rows) {
  ^bb0(%x: f32, %unused: f32):
    %y = arith.negf %x : f32
    linalg.yield %y : f32
  } -> !rows
  %new = tensor.insert_slice %negated into %cache[%at, 0] [3, 64] [2, 1] : !rows into !cache
  %r = bufferization.materialize_in_destination %new in %cache : (!cache, !cache) -> !cache
  return %r : !cache
}

func.func @main(%cache: !cache {bufferization.writable = true}, %rows: !rows, %at: index) -> !cache {
  %new = call @update(%rows, %at, %cache) : (!rows, index, !cache) -> !cache
  return %new : !cache
}
