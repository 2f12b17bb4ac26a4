// max(x @ gate, 0) * (x @ up), as one kernel.

#map = {indexing_maps = [affine_map<(m, n) -> (m, n)>, affine_map<(m, n) -> (m, n)>, affine_map<(m, n) -> (m, n)>],
        iterator_types = ["parallel", "parallel"]}
#matmul = {
  indexing_maps = [affine_map<(m, n, k) -> (m, k)>, affine_map<(m, n, k) -> (k, n)>, affine_map<(m, n, k) -> (m, n)>],
  iterator_types = ["parallel", "parallel", "reduction"]}
!x = tensor<300xDEPTHxf16>
!w = tensor<DEPTHx200xf16>
!y = tensor<300x200xf32>

func.func private @gated(%x: !x, %gate: !w, %up: !w, %out: !y) -> !y
    attributes {raddle.kernel, raddle.schedule = #raddle.schedule<CHOICE>} {
  %zeros = arith.constant dense<0.0> : !y
  %gates = linalg.generic #matmul ins(%x, %gate : !x, !w) outs(%zeros : !y) {
  ^bb0(%a: f16, %b: f16, %acc: f32):
    %af = arith.extf %a : f16 to f32
    %bf = arith.extf %b : f16 to f32
    %product = arith.mulf %af, %bf : f32
    %sum = arith.addf %acc, %product : f32
    linalg.yield %sum : f32
  } -> !y
  %values = linalg.generic #matmul ins(%x, %up : !x, !w) outs(%zeros : !y) {
  ^bb0(%a: f16, %b: f16, %acc: f32):
    %af = arith.extf %a : f16 to f32
    %bf = arith.extf %b : f16 to f32
    %product = arith.mulf %af, %bf : f32
    %sum = arith.addf %acc, %product : f32
    linalg.yield %sum : f32
  } -> !y
  %y = linalg.generic #map ins(%gates, %values : !y, !y) outs(%zeros : !y) {
  ^bb0(%g: f32, %v: f32, %unused: f32):
    %zero = arith.constant 0.0 : f32
    %open = arith.maximumf %g, %zero : f32
    %product = arith.mulf %open, %v : f32
    linalg.yield %product : f32
  } -> !y
  %r = bufferization.materialize_in_destination %y in %out : (!y, !y) -> !y
  return %r : !y
}

func.func @main(%x: !x, %gate: !w, %up: !w) -> !y {
  %empty = tensor.empty() : !y
  %y = call @gated(%x, %gate, %up, %empty) : (!x, !w, !w, !y) -> !y
  return %y : !y
}
