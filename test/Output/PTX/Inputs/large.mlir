// Problems that fill an H100.

!square = tensor<4096x4096xbf16>
!scores = tensor<32x4096x4096xf32>
!weights = tensor<32x4096x4096xf16>
#scores = [affine_map<(b, i, j, d) -> (b, i, d)>, affine_map<(b, i, j, d) -> (b, j, d)>, affine_map<(b, i, j, d) -> (b, i, j)>]

func.func @matmul(%a: !square, %b: !square) -> !square {
  %zeros = arith.constant dense<0.0> : tensor<4096x4096xf32>
  %sums = linalg.matmul ins(%a, %b : !square, !square) outs(%zeros : tensor<4096x4096xf32>) -> tensor<4096x4096xf32>
  %y = arith.truncf %sums : tensor<4096x4096xf32> to !square
  return %y : !square
}

func.func @attention_64(%q: tensor<32x4096x64xf16>, %k: tensor<32x4096x64xf16>, %v: tensor<32x4096x64xf16>) -> tensor<32x4096x64xf16> {
  %zeros = arith.constant dense<0.0> : !scores
  %scores = linalg.contract indexing_maps = #scores ins(%q, %k : tensor<32x4096x64xf16>, tensor<32x4096x64xf16>) outs(%zeros : !scores) -> !scores
  %logits = linalg.map ins(%scores : !scores) outs(%zeros : !scores) (%score: f32, %unused: f32) {
    %scale = arith.constant 0.125 : f32
    %scaled = arith.mulf %score, %scale : f32
    linalg.yield %scaled : f32
  }
  %chances = linalg.softmax dimension(2) ins(%logits : !scores) outs(%zeros : !scores) -> !scores
  %weights = arith.truncf %chances : !scores to !weights
  %start = arith.constant dense<0.0> : tensor<32x4096x64xf32>
  %mixed = linalg.batch_matmul ins(%weights, %v : !weights, tensor<32x4096x64xf16>) outs(%start : tensor<32x4096x64xf32>) -> tensor<32x4096x64xf32>
  %y = arith.truncf %mixed : tensor<32x4096x64xf32> to tensor<32x4096x64xf16>
  return %y : tensor<32x4096x64xf16>
}

func.func @causal_attention_128(%q: tensor<32x4096x128xf16>, %k: tensor<32x4096x128xf16>, %v: tensor<32x4096x128xf16>) -> tensor<32x4096x128xf16> {
  %zeros = arith.constant dense<0.0> : !scores
  %scores = linalg.contract indexing_maps = #scores ins(%q, %k : tensor<32x4096x128xf16>, tensor<32x4096x128xf16>) outs(%zeros : !scores) -> !scores
  %logits = linalg.map ins(%scores : !scores) outs(%zeros : !scores) (%score: f32, %unused: f32) {
    %scale = arith.constant 0.125 : f32
    %scaled = arith.mulf %score, %scale : f32
    %query = linalg.index 1 : index
    %key = linalg.index 2 : index
    %visible = arith.cmpi ule, %key, %query : index
    %hidden = arith.constant 0xFF800000 : f32
    %masked = arith.select %visible, %scaled, %hidden : f32
    linalg.yield %masked : f32
  }
  %chances = linalg.softmax dimension(2) ins(%logits : !scores) outs(%zeros : !scores) -> !scores
  %weights = arith.truncf %chances : !scores to !weights
  %start = arith.constant dense<0.0> : tensor<32x4096x128xf32>
  %mixed = linalg.batch_matmul ins(%weights, %v : !weights, tensor<32x4096x128xf16>) outs(%start : tensor<32x4096x128xf32>) -> tensor<32x4096x128xf32>
  %y = arith.truncf %mixed : tensor<32x4096x128xf32> to tensor<32x4096x128xf16>
  return %y : tensor<32x4096x128xf16>
}

!heads = tensor<32x4096x128xf16>
!sums = tensor<32x4096x128xf32>
#by_row = [affine_map<(h, i, j) -> (h, i, j)>, affine_map<(h, i, j) -> (h, i)>, affine_map<(h, i, j) -> (h, i, j)>]
#over_queries = [affine_map<(h, j, d, i) -> (h, i, j)>, affine_map<(h, j, d, i) -> (h, i, d)>, affine_map<(h, j, d, i) -> (h, j, d)>]

func.func @causal_gradients_128(%q: !heads, %k: !heads, %v: !heads, %dy: !heads, %lse: tensor<32x4096xf32>, %delta: tensor<32x4096xf32>) -> (!heads, !heads, !heads) {
  %zeros = arith.constant dense<0.0> : !scores
  %scores = linalg.contract indexing_maps = #scores ins(%q, %k : !heads, !heads) outs(%zeros : !scores) -> !scores
  %chances = linalg.generic {indexing_maps = #by_row, iterator_types = ["parallel", "parallel", "parallel"]}
      ins(%scores, %lse : !scores, tensor<32x4096xf32>) outs(%zeros : !scores) {
  ^bb0(%score: f32, %shift: f32, %unused: f32):
    %query = linalg.index 1 : index
    %key = linalg.index 2 : index
    %visible = arith.cmpi ule, %key, %query : index
    %hidden = arith.constant 0xFF800000 : f32
    %masked = arith.select %visible, %score, %hidden : f32
    %gap = arith.subf %masked, %shift : f32
    %chance = math.exp %gap : f32
    linalg.yield %chance : f32
  } -> !scores
  %dp = linalg.contract indexing_maps = #scores ins(%dy, %v : !heads, !heads) outs(%zeros : !scores) -> !scores
  %centred = linalg.generic {indexing_maps = #by_row, iterator_types = ["parallel", "parallel", "parallel"]}
      ins(%dp, %delta : !scores, tensor<32x4096xf32>) outs(%zeros : !scores) {
  ^bb0(%x: f32, %mean: f32, %unused: f32):
    %gap = arith.subf %x, %mean : f32
    linalg.yield %gap : f32
  } -> !scores
  %wide = arith.mulf %chances, %centred : !scores
  %ds = arith.truncf %wide : !scores to !weights
  %weights = arith.truncf %chances : !scores to !weights
  %start = arith.constant dense<0.0> : !sums
  %dq = linalg.batch_matmul ins(%ds, %k : !weights, !heads) outs(%start : !sums) -> !sums
  %dk = linalg.contract indexing_maps = #over_queries ins(%ds, %q : !weights, !heads) outs(%start : !sums) -> !sums
  %dv = linalg.contract indexing_maps = #over_queries ins(%weights, %dy : !weights, !heads) outs(%start : !sums) -> !sums
  %0 = arith.truncf %dq : !sums to !heads
  %1 = arith.truncf %dk : !sums to !heads
  %2 = arith.truncf %dv : !sums to !heads
  return %0, %1, %2 : !heads, !heads, !heads
}
