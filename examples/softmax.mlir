// A scaled softmax over the rows of a matrix of any size. It is one kernel.

func.func @rows(%x: tensor<?x?xf32>, %scale: f32) -> tensor<?x?xf32> {
  %scaled = linalg.map ins(%x : tensor<?x?xf32>) outs(%x : tensor<?x?xf32>)
      (%element: f32, %unused: f32) {
    %product = arith.mulf %element, %scale : f32
    linalg.yield %product : f32
  }
  %y = linalg.softmax dimension(1) ins(%scaled : tensor<?x?xf32>)
      outs(%scaled : tensor<?x?xf32>) -> tensor<?x?xf32>
  return %y : tensor<?x?xf32>
}
