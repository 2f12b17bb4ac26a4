// One kernel of each kind. What is stored beside it was made from this text.

func.func @map(%x: tensor<9000xf32>, %y: tensor<9000xf32>) -> tensor<9000xf32> {
  %quotient = arith.divf %x, %y : tensor<9000xf32>
  %whole = math.floor %quotient : tensor<9000xf32>
  return %whole : tensor<9000xf32>
}

func.func @dynamic(%x: tensor<?x?xf32>) -> tensor<?x?xf32> {
  %square = arith.mulf %x, %x : tensor<?x?xf32>
  %y = arith.addf %square, %x : tensor<?x?xf32>
  return %y : tensor<?x?xf32>
}

func.func @pad(%x: tensor<100x61xf32>, %fill: f32) -> tensor<103x64xf32> {
  %y = tensor.pad %x low[1, 2] high[2, 1] {
  ^bb0(%i: index, %j: index):
    tensor.yield %fill : f32
  } : tensor<100x61xf32> to tensor<103x64xf32>
  return %y : tensor<103x64xf32>
}

func.func @transpose(%x: tensor<200x136xf32>) -> tensor<136x200xf32> {
  %empty = tensor.empty() : tensor<136x200xf32>
  %y = linalg.transpose ins(%x : tensor<200x136xf32>) outs(%empty : tensor<136x200xf32>) permutation = [1, 0]
  return %y : tensor<136x200xf32>
}

func.func @gather(%table: tensor<50x64xf32>, %tokens: tensor<90xi32>) -> tensor<90x64xf32> {
  %empty = tensor.empty() : tensor<90x64xf32>
  %y = linalg.generic {indexing_maps = [affine_map<(i, j) -> (i)>, affine_map<(i, j) -> (i, j)>],
                       iterator_types = ["parallel", "parallel"]}
      ins(%tokens : tensor<90xi32>) outs(%empty : tensor<90x64xf32>) {
  ^bb0(%token: i32, %unused: f32):
    %c50 = arith.constant 50 : i32
    %wrapped = arith.remui %token, %c50 : i32
    %row = arith.index_cast %wrapped : i32 to index
    %column = linalg.index 1 : index
    %element = tensor.extract %table[%row, %column] : tensor<50x64xf32>
    linalg.yield %element : f32
  } -> tensor<90x64xf32>
  return %y : tensor<90x64xf32>
}

func.func @rows(%x: tensor<100x300xf32>) -> tensor<100xf32> {
  %zeros = arith.constant dense<0.0> : tensor<100xf32>
  %y = linalg.reduce { arith.addf } ins(%x : tensor<100x300xf32>) outs(%zeros : tensor<100xf32>) dimensions = [1]
  return %y : tensor<100xf32>
}

func.func @columns(%x: tensor<3000x40xi32>) -> tensor<40xi32> {
  %zeros = arith.constant dense<0> : tensor<40xi32>
  %y = linalg.reduce { arith.maxsi } ins(%x : tensor<3000x40xi32>) outs(%zeros : tensor<40xi32>) dimensions = [0]
  return %y : tensor<40xi32>
}

func.func @softmax(%x: tensor<60x500xf32>) -> tensor<60x500xf32> {
  %empty = tensor.empty() : tensor<60x500xf32>
  %y = linalg.softmax dimension(1) ins(%x : tensor<60x500xf32>) outs(%empty : tensor<60x500xf32>) -> tensor<60x500xf32>
  return %y : tensor<60x500xf32>
}

func.func @argmax(%x: tensor<30x700xf32>) -> tensor<30xi32> {
  %lowest = arith.constant dense<0xFF800000> : tensor<30xf32>
  %zeros = arith.constant dense<0> : tensor<30xi32>
  %best:2 = linalg.generic {
      indexing_maps = [affine_map<(i, j) -> (i, j)>, affine_map<(i, j) -> (i)>, affine_map<(i, j) -> (i)>],
      iterator_types = ["parallel", "reduction"]}
      ins(%x : tensor<30x700xf32>) outs(%lowest, %zeros : tensor<30xf32>, tensor<30xi32>) {
  ^bb0(%value: f32, %greatest: f32, %at: i32):
    %j = linalg.index 1 : index
    %here = arith.index_cast %j : index to i32
    %wins = arith.cmpf ogt, %value, %greatest : f32
    %new = arith.select %wins, %value, %greatest : f32
    %place = arith.select %wins, %here, %at : i32
    linalg.yield %new, %place : f32, i32
  } -> (tensor<30xf32>, tensor<30xi32>)
  return %best#1 : tensor<30xi32>
}

func.func @pool(%x: tensor<2x18x18x8xf32>) -> tensor<2x8x8x8xf32> {
  %window = tensor.empty() : tensor<3x3xf32>
  %lowest = arith.constant dense<0xFF800000> : tensor<2x8x8x8xf32>
  %y = linalg.pooling_nhwc_max {strides = dense<2> : tensor<2xi64>}
      ins(%x, %window : tensor<2x18x18x8xf32>, tensor<3x3xf32>) outs(%lowest : tensor<2x8x8x8xf32>) -> tensor<2x8x8x8xf32>
  return %y : tensor<2x8x8x8xf32>
}

func.func @batches(%a: tensor<3x40x50xf32>, %b: tensor<3x50x60xf32>) -> tensor<3x40x60xf32> {
  %zeros = arith.constant dense<0.0> : tensor<3x40x60xf32>
  %y = linalg.batch_matmul ins(%a, %b : tensor<3x40x50xf32>, tensor<3x50x60xf32>)
      outs(%zeros : tensor<3x40x60xf32>) -> tensor<3x40x60xf32>
  return %y : tensor<3x40x60xf32>
}

func.func @relu_matmul(%a: tensor<200x128xf16>, %b: tensor<128x136xf16>) -> tensor<200x136xf32> {
  %zeros = arith.constant dense<0.0> : tensor<200x136xf32>
  %product = linalg.matmul ins(%a, %b : tensor<200x128xf16>, tensor<128x136xf16>)
      outs(%zeros : tensor<200x136xf32>) -> tensor<200x136xf32>
  %y = arith.maximumf %product, %zeros : tensor<200x136xf32>
  return %y : tensor<200x136xf32>
}

func.func @bytes(%a: tensor<130x256xi8>, %b: tensor<72x256xi8>) -> tensor<130x72xi32> {
  %zeros = arith.constant dense<0> : tensor<130x72xi32>
  %y = linalg.contract
      indexing_maps = [affine_map<(m, n, k) -> (m, k)>, affine_map<(m, n, k) -> (n, k)>, affine_map<(m, n, k) -> (m, n)>]
      ins(%a, %b : tensor<130x256xi8>, tensor<72x256xi8>) outs(%zeros : tensor<130x72xi32>) -> tensor<130x72xi32>
  return %y : tensor<130x72xi32>
}

func.func @convolution(%x: tensor<1x14x14x16xf16>, %filter: tensor<3x3x16x32xf16>) -> tensor<1x14x14x32xf32> {
  %zero = arith.constant 0.0 : f16
  %image = tensor.pad %x low[0, 1, 1, 0] high[0, 1, 1, 0] {
  ^bb0(%n: index, %h: index, %w: index, %c: index):
    tensor.yield %zero : f16
  } : tensor<1x14x14x16xf16> to tensor<1x16x16x16xf16>
  %zeros = arith.constant dense<0.0> : tensor<1x14x14x32xf32>
  %y = linalg.conv_2d_nhwc_hwcf ins(%image, %filter : tensor<1x16x16x16xf16>, tensor<3x3x16x32xf16>)
      outs(%zeros : tensor<1x14x14x32xf32>) -> tensor<1x14x14x32xf32>
  return %y : tensor<1x14x14x32xf32>
}

func.func @attention(%q: tensor<140x64xf16>, %k: tensor<200x64xf16>, %v: tensor<200x64xf16>) -> tensor<140x64xf32> {
  %zeros = arith.constant dense<0.0> : tensor<140x200xf32>
  %scores = linalg.contract
      indexing_maps = [affine_map<(i, j, d) -> (i, d)>, affine_map<(i, j, d) -> (j, d)>, affine_map<(i, j, d) -> (i, j)>]
      ins(%q, %k : tensor<140x64xf16>, tensor<200x64xf16>) outs(%zeros : tensor<140x200xf32>) -> tensor<140x200xf32>
  %chances = linalg.softmax dimension(1) ins(%scores : tensor<140x200xf32>) outs(%zeros : tensor<140x200xf32>)
      -> tensor<140x200xf32>
  %narrow = arith.truncf %chances : tensor<140x200xf32> to tensor<140x200xf16>
  %start = arith.constant dense<0.0> : tensor<140x64xf32>
  %y = linalg.matmul ins(%narrow, %v : tensor<140x200xf16>, tensor<200x64xf16>) outs(%start : tensor<140x64xf32>)
      -> tensor<140x64xf32>
  return %y : tensor<140x64xf32>
}
