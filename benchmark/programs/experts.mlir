// Each block of 128 tokens meets the weights of its own expert.
!tokens = tensor<${blocks}x128x${k}xbf16>
!choices = tensor<${blocks}xi32>
!experts = tensor<${experts}x${n}x${k}xbf16>
!weights = tensor<${blocks}x${n}x${k}xbf16>
!sums = tensor<${blocks}x128x${n}xf32>
!output = tensor<${blocks}x128x${n}xbf16>

func.func @experts(%x: !tokens, %choices: !choices, %experts: !experts) -> !output {
  %zeros = arith.constant dense<0.0> : !sums
  %empty = tensor.empty() : !weights
  %weights = linalg.generic {
      indexing_maps = [affine_map<(b, n, k) -> (b)>, affine_map<(b, n, k) -> (b, n, k)>],
      iterator_types = ["parallel", "parallel", "parallel"]}
      ins(%choices : !choices) outs(%empty : !weights) {
  ^bb0(%choice: i32, %unused: bf16):
    %expert = arith.index_cast %choice : i32 to index
    %n = linalg.index 1 : index
    %k = linalg.index 2 : index
    %weight = tensor.extract %experts[%expert, %n, %k] : !experts
    linalg.yield %weight : bf16
  } -> !weights
  %sums = linalg.contract indexing_maps = [
      affine_map<(b, m, n, k) -> (b, m, k)>, affine_map<(b, m, n, k) -> (b, n, k)>,
      affine_map<(b, m, n, k) -> (b, m, n)>]
      ins(%x, %weights : !tokens, !weights) outs(%zeros : !sums) -> !sums
  %y = arith.truncf %sums : !sums to !output
  return %y : !output
}
