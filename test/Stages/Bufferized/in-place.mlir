// RUN: raddle-opt %s --raddle-bufferize | FileCheck %s --implicit-check-not=memref.copy

// CHECK-LABEL: @masked_write_in_place
// CHECK-NEXT: vector.transfer_write %arg1, %arg0[%arg3], %arg2
func.func @masked_write_in_place(%t: tensor<?xf32> {bufferization.writable = true}, %v: vector<8xf32>, %mask: vector<8xi1>, %i: index) -> tensor<?xf32> {
  %r = vector.mask %mask { vector.transfer_write %v, %t[%i] : vector<8xf32>, tensor<?xf32> } : vector<8xi1> -> tensor<?xf32>
  return %r : tensor<?xf32>
}

// CHECK-LABEL: @masked_write_to_an_argument
// CHECK: memref.copy %arg0, %[[COPY:[a-z]*]]
// CHECK-NEXT: vector.transfer_write %arg1, %[[COPY]][%arg3], %arg2
func.func @masked_write_to_an_argument(%t: tensor<?xf32>, %v: vector<8xf32>, %mask: vector<8xi1>, %i: index) -> tensor<?xf32> {
  %r = vector.mask %mask { vector.transfer_write %v, %t[%i] : vector<8xf32>, tensor<?xf32> } : vector<8xi1> -> tensor<?xf32>
  return %r : tensor<?xf32>
}

// CHECK-LABEL: @returned_slice
// CHECK: %[[VIEW:.*]] = memref.subview
// CHECK: memref.copy %[[VIEW]], %[[COPY:[a-z]*]]
// CHECK-NEXT: return %[[COPY]]
func.func @returned_slice(%x: tensor<?x?xf32>, %n: index) -> tensor<?x?xf32> {
  %part = tensor.extract_slice %x[%n, %n] [%n, %n] [1, 1] : tensor<?x?xf32> to tensor<?x?xf32>
  return %part : tensor<?x?xf32>
}

// CHECK-LABEL: @writable_tensor
// CHECK-NEXT: memref.store %arg1, %arg0[%arg2]
func.func @writable_tensor(%m: memref<8xf32>, %s: f32, %i: index) -> f32 {
  %t = bufferization.to_tensor %m restrict writable : memref<8xf32> to tensor<8xf32>
  %r = tensor.insert %s into %t[%i] : tensor<8xf32>
  %v = tensor.extract %r[%i] : tensor<8xf32>
  return %v : f32
}

// A tensor keeps its value when its buffer is written while it lives.
// CHECK-LABEL: @written_while_live
// CHECK: memref.copy %arg0, %[[OLD:[a-z]*]]
// CHECK: memref.store %arg1, %arg0
// CHECK: memref.load %[[OLD]]
func.func @written_while_live(%m: memref<8xf32>, %s: f32, %i: index) -> f32 {
  %t = bufferization.to_tensor %m : memref<8xf32> to tensor<8xf32>
  memref.store %s, %m[%i] : memref<8xf32>
  %v = tensor.extract %t[%i] : tensor<8xf32>
  return %v : f32
}

// CHECK-LABEL: @written_afterwards
// CHECK-NEXT: memref.load %arg0
func.func @written_afterwards(%m: memref<8xf32>, %s: f32, %i: index) -> f32 {
  %t = bufferization.to_tensor %m : memref<8xf32> to tensor<8xf32>
  %v = tensor.extract %t[%i] : tensor<8xf32>
  memref.store %s, %m[%i] : memref<8xf32>
  return %v : f32
}

// CHECK-LABEL: @read_only_buffer
// CHECK-NEXT: memref.load %arg0
func.func @read_only_buffer(%t: tensor<8xf32>, %i: index) -> f32 {
  %m = bufferization.to_buffer %t read_only : tensor<8xf32> to memref<8xf32>
  %v = memref.load %m[%i] : memref<8xf32>
  return %v : f32
}

// CHECK-LABEL: @written_buffer
// CHECK: memref.copy %arg0, %[[COPY:[a-z]*]]
// CHECK-NEXT: memref.store %arg1, %[[COPY]]
func.func @written_buffer(%t: tensor<8xf32>, %s: f32, %i: index) {
  %m = bufferization.to_buffer %t : tensor<8xf32> to memref<8xf32>
  memref.store %s, %m[%i] : memref<8xf32>
  return
}

// The first columns have gaps, though no static stride contradicts the type.
// CHECK-LABEL: @buffer_of_a_corner
// CHECK: %[[VIEW:.*]] = memref.subview
// CHECK: memref.copy %[[VIEW]], %[[COPY:[a-z]*]]
// CHECK-NEXT: memref.load %[[COPY]]
func.func @buffer_of_a_corner(%t: tensor<4x?xf32>, %i: index) -> f32 {
  %part = tensor.extract_slice %t[0, 0] [4, %i] [1, 1] : tensor<4x?xf32> to tensor<4x?xf32>
  %m = bufferization.to_buffer %part read_only : tensor<4x?xf32> to memref<4x?xf32>
  %v = memref.load %m[%i, %i] : memref<4x?xf32>
  return %v : f32
}

// CHECK-LABEL: @updated_while_its_buffer_is_read
// CHECK: memref.copy %arg0, %[[COPY:[a-z]*]]
// CHECK-NEXT: memref.store %arg1, %[[COPY]]
// CHECK-NEXT: memref.load %arg0
func.func @updated_while_its_buffer_is_read(%t: tensor<8xf32> {bufferization.writable = true}, %s: f32, %i: index) -> (tensor<8xf32>, f32) {
  %m = bufferization.to_buffer %t read_only : tensor<8xf32> to memref<8xf32>
  %r = tensor.insert %s into %t[%i] : tensor<8xf32>
  %v = memref.load %m[%i] : memref<8xf32>
  return %r, %v : tensor<8xf32>, f32
}

// The copy of the buffer to itself goes in the next pass.
// CHECK-LABEL: @written_back
// CHECK-NEXT: memref.store %arg1, %arg0
// CHECK-NEXT: memref.copy %arg0, %arg0
func.func @written_back(%m: memref<8xf32>, %s: f32, %i: index) {
  %t = bufferization.to_tensor %m restrict writable : memref<8xf32> to tensor<8xf32>
  %r = tensor.insert %s into %t[%i] : tensor<8xf32>
  bufferization.materialize_in_destination %r in writable %m : (tensor<8xf32>, memref<8xf32>) -> ()
  return
}
