!vector = tensor<${n}xf32>

func.func @add_relu(%a: !vector, %b: !vector, %c: !vector) -> !vector {
  %zero = arith.constant dense<0.0> : !vector
  %product = arith.mulf %a, %b : !vector
  %sum = arith.addf %product, %c : !vector
  %y = arith.maximumf %sum, %zero : !vector
  return %y : !vector
}
