!input = tensor<${m}x${n}xf32>
!output = tensor<${n}x${m}xf32>

func.func @transpose(%x: !input) -> !output {
  %empty = tensor.empty() : !output
  %y = linalg.transpose ins(%x : !input) outs(%empty : !output) permutation = [1, 0]
  return %y : !output
}
