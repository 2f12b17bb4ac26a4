!left = tensor<${m}x${k}xbf16>
!right = tensor<${k}x${n}xbf16>
!sums = tensor<${m}x${n}xf32>
!output = tensor<${m}x${n}xbf16>

func.func @matmul(%a: !left, %b: !right) -> !output {
  %zeros = arith.constant dense<0.0> : !sums
  %sums = linalg.matmul ins(%a, %b : !left, !right) outs(%zeros : !sums) -> !sums
  %y = arith.truncf %sums : !sums to !output
  return %y : !output
}
