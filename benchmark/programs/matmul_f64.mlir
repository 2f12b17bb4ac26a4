!a = tensor<${m}x${k}xf64>
!b = tensor<${k}x${n}xf64>
!c = tensor<${m}x${n}xf64>

func.func @matmul_f64(%a: !a, %b: !b) -> !c {
  %zeros = arith.constant dense<0.0> : !c
  %c = linalg.matmul ins(%a, %b : !a, !b) outs(%zeros : !c) -> !c
  return %c : !c
}
