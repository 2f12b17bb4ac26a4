func.func @sum(%x: tensor<${n}xf32>) -> tensor<f32> {
  %zero = arith.constant dense<0.0> : tensor<f32>
  %y = linalg.reduce { arith.addf } ins(%x : tensor<${n}xf32>) outs(%zero : tensor<f32>) dimensions = [0]
  return %y : tensor<f32>
}
