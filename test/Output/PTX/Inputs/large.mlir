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
