// A layer of a graph network: relu(adjacency * (features * weights) + bias).
// The sum over each node's neighbours is shared out by edges, so a hub slows no
// warp down, and the bias and the ReLU are fused into it.
//
//   raddle run examples/graph_layer.mlir --check --input random:500x500 \
//       --input random:500x48 --input random --input random
//
// The adjacency matrix may also be a SciPy .npz or a Matrix Market .mtx file.

#CSR = #sparse_tensor.encoding<{
  map = (i, j) -> (i : dense, j : compressed), posWidth = 32, crdWidth = 32
}>
#element = affine_map<(node, channel) -> (node, channel)>
#channel = affine_map<(node, channel) -> (channel)>

func.func @graph_layer(%adjacency: tensor<?x?xf32, #CSR>,
                       %features: tensor<?x48xf32>, %weights: tensor<48x32xf32>,
                       %bias: tensor<32xf32>) -> tensor<?x32xf32> {
  %c0 = arith.constant 0 : index
  %zero = arith.constant 0.0 : f32
  %nodes = tensor.dim %features, %c0 : tensor<?x48xf32>
  %empty = tensor.empty(%nodes) : tensor<?x32xf32>
  %zeros = linalg.fill ins(%zero : f32) outs(%empty : tensor<?x32xf32>) -> tensor<?x32xf32>
  %messages = linalg.matmul
      ins(%features, %weights : tensor<?x48xf32>, tensor<48x32xf32>)
      outs(%zeros : tensor<?x32xf32>) -> tensor<?x32xf32>
  %sums = linalg.matmul
      ins(%adjacency, %messages : tensor<?x?xf32, #CSR>, tensor<?x32xf32>)
      outs(%zeros : tensor<?x32xf32>) -> tensor<?x32xf32>
  %result = linalg.generic {indexing_maps = [#element, #channel, #element],
                            iterator_types = ["parallel", "parallel"]}
      ins(%sums, %bias : tensor<?x32xf32>, tensor<32xf32>)
      outs(%empty : tensor<?x32xf32>) {
  ^bb0(%sum: f32, %offset: f32, %unused: f32):
    %shifted = arith.addf %sum, %offset : f32
    %rectified = arith.maximumf %shifted, %zero : f32
    linalg.yield %rectified : f32
  } -> tensor<?x32xf32>
  return %result : tensor<?x32xf32>
}
