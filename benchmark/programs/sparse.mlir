#CSR = #sparse_tensor.encoding<{
  map = (i, j) -> (i : dense, j : compressed), posWidth = 32, crdWidth = 32
}>
!Sparse = tensor<?x?xf32, #CSR>
!Tall = tensor<?x64xf32>
#element = affine_map<(i, j) -> (i, j)>

func.func @spmv(%a: !Sparse, %x: tensor<?xf32>) -> tensor<?xf32> {
  %c0 = arith.constant 0 : index
  %zero = arith.constant 0.0 : f32
  %rows = tensor.dim %a, %c0 : !Sparse
  %zeros = tensor.splat %zero[%rows] : tensor<?xf32>
  %y = linalg.matvec ins(%a, %x : !Sparse, tensor<?xf32>) outs(%zeros : tensor<?xf32>) -> tensor<?xf32>
  return %y : tensor<?xf32>
}

func.func @spmm(%a: !Sparse, %x: !Tall) -> !Tall {
  %c0 = arith.constant 0 : index
  %zero = arith.constant 0.0 : f32
  %rows = tensor.dim %a, %c0 : !Sparse
  %zeros = tensor.splat %zero[%rows] : !Tall
  %y = linalg.matmul ins(%a, %x : !Sparse, !Tall) outs(%zeros : !Tall) -> !Tall
  return %y : !Tall
}

func.func @spmm_bias_relu(%a: !Sparse, %x: !Tall, %bias: tensor<64xf32>) -> !Tall {
  %zero = arith.constant 0.0 : f32
  %sums = call @spmm(%a, %x) : (!Sparse, !Tall) -> !Tall
  %y = linalg.generic {indexing_maps = [affine_map<(i, j) -> (j)>, #element],
                       iterator_types = ["parallel", "parallel"]}
      ins(%bias : tensor<64xf32>) outs(%sums : !Tall) {
  ^bb0(%offset: f32, %sum: f32):
    %shifted = arith.addf %sum, %offset : f32
    %rectified = arith.maximumf %shifted, %zero : f32
    linalg.yield %rectified : f32
  } -> !Tall
  return %y : !Tall
}

// Like cuSPARSE, it writes only the values.
func.func @sddmm(%a: !Sparse, %x: !Tall, %z: !Tall) -> tensor<?xf32> {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %rows = tensor.dim %a, %c0 : !Sparse
  %columns = tensor.dim %a, %c1 : !Sparse
  %none = tensor.empty(%rows, %columns) : !Sparse
  %y = linalg.generic {
      indexing_maps = [affine_map<(i, j, k) -> (i, j)>, affine_map<(i, j, k) -> (i, k)>,
                       affine_map<(i, j, k) -> (j, k)>, affine_map<(i, j, k) -> (i, j)>],
      iterator_types = ["parallel", "parallel", "reduction"]}
      ins(%a, %x, %z : !Sparse, !Tall, !Tall) outs(%none : !Sparse) {
  ^bb0(%scale: f32, %left: f32, %right: f32, %sum: f32):
    %product = arith.mulf %left, %right : f32
    %term = arith.mulf %scale, %product : f32
    %next = arith.addf %sum, %term : f32
    linalg.yield %next : f32
  } -> !Sparse
  %values = sparse_tensor.values %y : !Sparse to memref<?xf32>
  %list = bufferization.to_tensor %values restrict : memref<?xf32> to tensor<?xf32>
  return %list : tensor<?xf32>
}
