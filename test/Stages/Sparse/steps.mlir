// The steps from a sparse tensor to buffers and sizes, one by one.
// RUN: raddle-opt %s --raddle-to-sparse -o %t
// RUN: FileCheck %s --check-prefix=SPARSIFIED < %t
// RUN: raddle-opt %t --raddle-fused --raddle-scheduled --raddle-tiled --raddle-bufferize -o %t.buffers
// RUN: FileCheck %s --check-prefix=BUFFERIZED < %t.buffers
// RUN: raddle-opt %t.buffers --raddle-lower-specifiers \
// RUN:   | FileCheck %s --check-prefix=LOWERED --implicit-check-not=sparse_tensor

#CSC = #sparse_tensor.encoding<{map = (i, j) -> (j : dense, i : compressed), crdWidth = 32}>

// An op that keeps the pattern is a dense op on the values. The writable
// argument is still the same one.
// SPARSIFIED:      func.func @negate(%[[POSITIONS:.*]]: tensor<?xindex>, %[[ROWS:.*]]: tensor<?xi32>,
// SPARSIFIED-SAME:     %[[VALUES:.*]]: tensor<?xf32>, %[[SIZES:.*]]: !sparse_tensor.storage_specifier<{{[^>]*}}>,
// SPARSIFIED-SAME:     tensor<4xf32> {bufferization.writable = true})
// SPARSIFIED:        %[[NEGATED:.*]] = linalg.generic {{.*}} ins(%[[VALUES]] :
// SPARSIFIED:        return %[[POSITIONS]], %[[ROWS]], %[[NEGATED]], %

// The boundary has buffers in global memory, and the specifier's ops are left.
// BUFFERIZED:      func.func @negate(%{{.*}}: memref<?xindex, #gpu.address_space<global>>
// BUFFERIZED-SAME:     memref<?xi32, #gpu.address_space<global>>
// BUFFERIZED-SAME:     memref<?xf32, #gpu.address_space<global>>
// BUFFERIZED-SAME:     !sparse_tensor.storage_specifier
// BUFFERIZED-SAME:     -> (memref<?xindex, #gpu.address_space<global>>,
// BUFFERIZED:        sparse_tensor.storage_specifier.get %{{.*}} lvl_sz at 0
// BUFFERIZED:        sparse_tensor.storage_specifier.set %{{.*}} lvl_sz at 1

// LOWERED:      func.func @negate(
// LOWERED-SAME:     %[[COLUMNS:[a-z0-9]*]]: index, %{{[a-z0-9]*}}: index,
// LOWERED:        %[[SEVEN:.*]] = arith.constant 7 : index
// LOWERED:        return %{{.*}}, %{{.*}}, %{{.*}}, %[[COLUMNS]], %[[SEVEN]] :
func.func @negate(%a: tensor<7x?xf32, #CSC>, %other: tensor<4xf32> {bufferization.writable = true})
    -> tensor<7x?xf32, #CSC> {
  %b = arith.negf %a : tensor<7x?xf32, #CSC>
  return %b : tensor<7x?xf32, #CSC>
}
