// RUN: raddle-opt %s --split-input-file --raddle-convert-to-generics --raddle-form-kernels | FileCheck %s

// A moment and its parameter are one kernel, whose destinations are what it reads.
// CHECK-LABEL: func @step
// CHECK-DAG: %[[P:.*]] = bufferization.to_tensor %arg0 restrict writable
// CHECK-DAG: %[[M:.*]] = bufferization.to_tensor %arg1 restrict writable
// CHECK: call @map_0(%arg2, %[[M]], %[[P]])
// CHECK-NOT: call
func.func @step(%p: memref<99999xf32>, %m: memref<99999xf32>, %g: tensor<99999xf32>) {
  %old_p = bufferization.to_tensor %p restrict : memref<99999xf32> to tensor<99999xf32>
  %old_m = bufferization.to_tensor %m restrict : memref<99999xf32> to tensor<99999xf32>
  %new_m = arith.addf %old_m, %g : tensor<99999xf32>
  %new_p = arith.subf %old_p, %new_m : tensor<99999xf32>
  bufferization.materialize_in_destination %new_m in writable %m : (tensor<99999xf32>, memref<99999xf32>) -> ()
  bufferization.materialize_in_destination %new_p in writable %p : (tensor<99999xf32>, memref<99999xf32>) -> ()
  return
}

// -----

// CHECK-LABEL: func @reads_elsewhere
// CHECK: %[[OLD:.*]] = bufferization.to_tensor %arg0 restrict :
// CHECK: %[[NEW:.*]] = tensor.empty
// CHECK: call @map_0(%[[OLD]], %[[NEW]])
func.func @reads_elsewhere(%x: memref<64x64xf32>) {
  %old = bufferization.to_tensor %x restrict : memref<64x64xf32> to tensor<64x64xf32>
  %empty = tensor.empty() : tensor<64x64xf32>
  %new = linalg.transpose ins(%old : tensor<64x64xf32>) outs(%empty : tensor<64x64xf32>) permutation = [1, 0]
  bufferization.materialize_in_destination %new in writable %x : (tensor<64x64xf32>, memref<64x64xf32>) -> ()
  return
}
