func.func @divide(%x: tensor<4xi32>) -> tensor<4xi32> {
  %y = arith.divui %x, %x : tensor<4xi32>
  return %y : tensor<4xi32>
}

func.func @first(%x: tensor<4xi32>) -> i32 {
  %c0 = arith.constant 0 : index
  %y = arith.remui %x, %x : tensor<4xi32>
  %first = tensor.extract %y[%c0] : tensor<4xi32>
  return %first : i32
}

!csr = tensor<3x?xi32, #sparse_tensor.encoding<{map = (i, j) -> (i : dense, j : compressed),
                                                posWidth = 32, crdWidth = 32}>>
func.func @product(%a: !csr, %x: tensor<?xi32>) -> (tensor<3xi32>) {
  %zeros = arith.constant dense<0> : tensor<3xi32>
  %y = linalg.matvec ins(%a, %x : !csr, tensor<?xi32>) outs(%zeros : tensor<3xi32>) -> tensor<3xi32>
  return %y : tensor<3xi32>
}
