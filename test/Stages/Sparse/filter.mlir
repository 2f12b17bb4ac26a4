// Bufferization leaves each op on a sparse tensor alone, and does the rest.
// RUN: raddle-opt %s --raddle-bufferize | FileCheck %s

#List = #sparse_tensor.encoding<{map = (i) -> (i : compressed)}>

// CHECK: func.func @main(%[[X:.*]]: memref<8xf32, #gpu.address_space<global>>
// CHECK:   %[[TENSOR:.*]] = bufferization.to_tensor %[[X]]
// CHECK:   linalg.fill {{.*}} outs(%{{.*}} : memref<f32, #gpu.address_space<global>>)
// CHECK:   %[[LIST:.*]] = sparse_tensor.convert %[[TENSOR]] : tensor<8xf32> to tensor<8xf32, #sparse>
// CHECK:   linalg.dot ins(%[[LIST]], %[[TENSOR]] : {{.*}}) -> tensor<f32>
// CHECK:   return %{{.*}} : memref<f32, #gpu.address_space<global>>
func.func @main(%x: tensor<8xf32>) -> tensor<f32> {
  %zero = arith.constant 0.0 : f32
  %empty = tensor.empty() : tensor<f32>
  %start = linalg.fill ins(%zero : f32) outs(%empty : tensor<f32>) -> tensor<f32>
  %list = sparse_tensor.convert %x : tensor<8xf32> to tensor<8xf32, #List>
  %dot = linalg.dot ins(%list, %x : tensor<8xf32, #List>, tensor<8xf32>)
      outs(%start : tensor<f32>) -> tensor<f32>
  return %dot : tensor<f32>
}
