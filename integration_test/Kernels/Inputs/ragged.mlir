// Problems whose sizes cut every tile. Those with rows of whole 16-byte words
// suit the widest accesses, and the others do not.

func.func @maps(%x: tensor<67x131xf32>, %y: tensor<?xf16>) -> (tensor<131x67xf32>, tensor<70x140xf32>, tensor<?xf16>) {
  %empty = tensor.empty() : tensor<131x67xf32>
  %turned = linalg.transpose ins(%x : tensor<67x131xf32>) outs(%empty : tensor<131x67xf32>) permutation = [1, 0]
  %padded = tensor.pad %x low[1, 4] high[2, 5] {
  ^bb0(%i: index, %j: index):
    %fill = arith.constant 7.0 : f32
    tensor.yield %fill : f32
  } : tensor<67x131xf32> to tensor<70x140xf32>
  %squares = arith.mulf %y, %y : tensor<?xf16>
  return %turned, %padded, %squares : tensor<131x67xf32>, tensor<70x140xf32>, tensor<?xf16>
}

func.func @reductions(%x: tensor<37x1021xf32>, %y: tensor<70001xi32>) -> (tensor<37x1021xf32>, tensor<1021xf32>, tensor<i32>) {
  %chances = linalg.softmax dimension(1) ins(%x : tensor<37x1021xf32>) outs(%x : tensor<37x1021xf32>) -> tensor<37x1021xf32>
  %low = arith.constant dense<-9.0> : tensor<1021xf32>
  %most = linalg.reduce { arith.maximumf } ins(%x : tensor<37x1021xf32>) outs(%low : tensor<1021xf32>) dimensions = [0]
  %five = arith.constant dense<5> : tensor<i32>
  %sum = linalg.reduce { arith.addi } ins(%y : tensor<70001xi32>) outs(%five : tensor<i32>) dimensions = [0]
  return %chances, %most, %sum : tensor<37x1021xf32>, tensor<1021xf32>, tensor<i32>
}

func.func @aligned(%a: tensor<267x328xbf16>, %b: tensor<328x264xbf16>, %c: tensor<267x264xf32>) -> tensor<267x264xf32> {
  %d = linalg.matmul ins(%a, %b : tensor<267x328xbf16>, tensor<328x264xbf16>) outs(%c : tensor<267x264xf32>) -> tensor<267x264xf32>
  return %d : tensor<267x264xf32>
}

func.func @odd(%a: tensor<131x77xf32>, %b: tensor<77x69xf32>, %c: tensor<131x69xf32>,
               %p: tensor<131x203xi8>, %q: tensor<203x69xi8>, %r: tensor<131x69xi32>) -> (tensor<131x69xf32>, tensor<131x69xi32>) {
  %d = linalg.matmul ins(%a, %b : tensor<131x77xf32>, tensor<77x69xf32>) outs(%c : tensor<131x69xf32>) -> tensor<131x69xf32>
  %s = linalg.matmul ins(%p, %q : tensor<131x203xi8>, tensor<203x69xi8>) outs(%r : tensor<131x69xi32>) -> tensor<131x69xi32>
  return %d, %s : tensor<131x69xf32>, tensor<131x69xi32>
}

func.func @skinny(%a: tensor<?x2056xf16>, %b: tensor<2056x136xf16>, %c: tensor<?x136xf32>) -> tensor<?x136xf32> {
  %d = linalg.matmul ins(%a, %b : tensor<?x2056xf16>, tensor<2056x136xf16>) outs(%c : tensor<?x136xf32>) -> tensor<?x136xf32>
  return %d : tensor<?x136xf32>
}

func.func @conv(%x: tensor<2x13x11x24xf16>, %w: tensor<72x3x3x24xf16>, %y: tensor<2x13x11x72xf32>) -> tensor<2x13x11x72xf32> {
  %padded = tensor.pad %x low[0, 1, 1, 0] high[0, 1, 1, 0] {
  ^bb0(%n: index, %i: index, %j: index, %c: index):
    %zero = arith.constant 0.0 : f16
    tensor.yield %zero : f16
  } : tensor<2x13x11x24xf16> to tensor<2x15x13x24xf16>
  %z = linalg.conv_2d_nhwc_fhwc ins(%padded, %w : tensor<2x15x13x24xf16>, tensor<72x3x3x24xf16>)
      outs(%y : tensor<2x13x11x72xf32>) -> tensor<2x13x11x72xf32>
  return %z : tensor<2x13x11x72xf32>
}

!scores = tensor<139x301xf32>
func.func @attention(%q: tensor<139x64xf16>, %k: tensor<301x64xf16>, %v: tensor<301x72xf16>) -> tensor<139x72xf32> {
  %zeros = arith.constant dense<0.0> : !scores
  %scores = linalg.contract
      indexing_maps = [affine_map<(i, j, d) -> (i, d)>, affine_map<(i, j, d) -> (j, d)>, affine_map<(i, j, d) -> (i, j)>]
      ins(%q, %k : tensor<139x64xf16>, tensor<301x64xf16>) outs(%zeros : !scores) -> !scores
  %causal = linalg.map ins(%scores : !scores) outs(%zeros : !scores) (%score: f32, %unused: f32) {
    %query = linalg.index 0 : index
    %key = linalg.index 1 : index
    %past = arith.constant 162 : index
    %last = arith.addi %query, %past : index
    %visible = arith.cmpi sle, %key, %last : index
    %hidden = arith.constant 0xFF800000 : f32
    %masked = arith.select %visible, %score, %hidden : f32
    linalg.yield %masked : f32
  }
  %chances = linalg.softmax dimension(1) ins(%causal : !scores) outs(%zeros : !scores) -> !scores
  %narrow = arith.truncf %chances : !scores to tensor<139x301xf16>
  %start = arith.constant dense<0.0> : tensor<139x72xf32>
  %y = linalg.matmul ins(%narrow, %v : tensor<139x301xf16>, tensor<301x72xf16>) outs(%start : tensor<139x72xf32>) -> tensor<139x72xf32>
  return %y : tensor<139x72xf32>
}
