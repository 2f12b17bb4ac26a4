// RUN: raddle-opt %s --raddle-update-through-views | FileCheck %s

// CHECK-LABEL: @slice_of_a_slice
// CHECK-NEXT: %[[R:.*]] = tensor.insert_slice %arg1 into %arg0[1, 8, 0] [1, 2, 8] [1, 6, 1]
// CHECK-NEXT: return %[[R]]
func.func @slice_of_a_slice(%x: tensor<4x100x8xf32>, %new: tensor<2x8xf32>) -> tensor<4x100x8xf32> {
  %view = tensor.extract_slice %x[1, 2, 0] [1, 40, 8] [1, 2, 1] : tensor<4x100x8xf32> to tensor<40x8xf32>
  %updated = tensor.insert_slice %new into %view[3, 0] [2, 8] [3, 1] : tensor<2x8xf32> into tensor<40x8xf32>
  %r = tensor.insert_slice %updated into %x[1, 2, 0] [1, 40, 8] [1, 2, 1] : tensor<40x8xf32> into tensor<4x100x8xf32>
  return %r : tensor<4x100x8xf32>
}

// CHECK-LABEL: @put_back_elsewhere
// CHECK: tensor.extract_slice
// CHECK-COUNT-2: tensor.insert_slice
func.func @put_back_elsewhere(%x: tensor<100xf32>, %new: tensor<2xf32>) -> tensor<100xf32> {
  %view = tensor.extract_slice %x[0] [40] [1] : tensor<100xf32> to tensor<40xf32>
  %updated = tensor.insert_slice %new into %view[3] [2] [1] : tensor<2xf32> into tensor<40xf32>
  %r = tensor.insert_slice %updated into %x[1] [40] [1] : tensor<40xf32> into tensor<100xf32>
  return %r : tensor<100xf32>
}

// Another reader of the update gets a view of the whole.
// CHECK-LABEL: @scatter_into_a_reshape
// CHECK: %[[R:.*]] = scf.for {{.*}} iter_args(%[[OLD:.*]] = %arg0)
// CHECK-DAG: %[[COLUMN:.*]] = arith.remui
// CHECK-DAG: %[[ROW:.*]] = arith.divui
// CHECK: tensor.insert %arg2 into %[[OLD]][%[[ROW]], %[[COLUMN]]]
// CHECK: %[[FLAT:.*]] = tensor.collapse_shape %[[R]]
// CHECK: return %[[R]], %[[FLAT]]
func.func @scatter_into_a_reshape(%x: tensor<4x5xf32>, %at: tensor<3xindex>, %new: f32)
    -> (tensor<4x5xf32>, tensor<20xf32>) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c3 = arith.constant 3 : index
  %flat = tensor.collapse_shape %x [[0, 1]] : tensor<4x5xf32> into tensor<20xf32>
  %updated = scf.for %i = %c0 to %c3 step %c1 iter_args(%old = %flat) -> tensor<20xf32> {
    %place = tensor.extract %at[%i] : tensor<3xindex>
    %next = tensor.insert %new into %old[%place] : tensor<20xf32>
    scf.yield %next : tensor<20xf32>
  }
  %r = tensor.expand_shape %updated [[0, 1]] output_shape [4, 5] : tensor<20xf32> into tensor<4x5xf32>
  return %r, %updated : tensor<4x5xf32>, tensor<20xf32>
}
