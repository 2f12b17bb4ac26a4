// RUN: raddle-opt %s --raddle-to-sparse --split-input-file --verify-diagnostics

#Loose = #sparse_tensor.encoding<{map = (i, j) -> (i : dense, j : loose_compressed)}>
// expected-error @below {{a level is not dense, compressed or singleton}}
func.func @loose(%a: tensor<4x4xf32, #Loose>) {
  return
}

// -----

#List = #sparse_tensor.encoding<{map = (i) -> (i : compressed)}>
func.func @print(%a: tensor<4xf32, #List>) {
  // expected-error @below {{'sparse_tensor.print' is not supported on sparse tensors}}
  sparse_tensor.print %a : tensor<4xf32, #List>
  return
}

// -----

#List = #sparse_tensor.encoding<{map = (i) -> (i : compressed)}>
func.func @write(%a: tensor<4xf32, #List>, %i: index, %x: f32) {
  %values = sparse_tensor.values %a : tensor<4xf32, #List> to memref<?xf32>
  // expected-error @below {{a sparse tensor's arrays are read-only}}
  memref.store %x, %values[%i] : memref<?xf32>
  return
}

// -----

#Narrow = #sparse_tensor.encoding<{map = (i) -> (i : compressed), crdWidth = 8}>
func.func @narrow() -> tensor<300xf32, #Narrow> {
  // expected-error @below {{the coordinates of level 0 reach 256, which does not fit in 8 bits}}
  %a = arith.constant sparse<[[256]], [1.0]> : tensor<300xf32, #Narrow>
  return %a : tensor<300xf32, #Narrow>
}

// -----

#CSR = #sparse_tensor.encoding<{map = (i, j) -> (i : dense, j : compressed)}>
func.func @unsorted(%values: tensor<3xf32>) -> tensor<2x3xf32, #CSR> {
  %positions = arith.constant dense<[0, 1, 3]> : tensor<3xindex>
  %columns = arith.constant dense<[2, 1, 0]> : tensor<3xindex>
  // expected-error @below {{the coordinates of level 1 are not sorted}}
  %a = sparse_tensor.assemble (%positions, %columns), %values
      : (tensor<3xindex>, tensor<3xindex>), tensor<3xf32> to tensor<2x3xf32, #CSR>
  return %a : tensor<2x3xf32, #CSR>
}

// -----

#CSR = #sparse_tensor.encoding<{map = (i, j) -> (i : dense, j : compressed)}>
func.func @short(%columns: tensor<3xindex>, %values: tensor<3xf32>) -> tensor<2x3xf32, #CSR> {
  %positions = arith.constant dense<[0, 1, 4]> : tensor<3xindex>
  // expected-error @below {{the coordinates of level 1 are too few}}
  %a = sparse_tensor.assemble (%positions, %columns), %values
      : (tensor<3xindex>, tensor<3xindex>), tensor<3xf32> to tensor<2x3xf32, #CSR>
  return %a : tensor<2x3xf32, #CSR>
}

// -----

#List = #sparse_tensor.encoding<{map = (i) -> (i : compressed)}>
func.func @unsigned(%a: tensor<4xui8, #List>) -> tensor<4xf32> {
  // expected-error @below {{has no unsigned conversion from 'ui8' to 'f32'}}
  %b = sparse_tensor.convert %a : tensor<4xui8, #List> to tensor<4xf32>
  return %b : tensor<4xf32>
}
