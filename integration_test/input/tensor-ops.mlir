// Ops that become generics, against plain loops on the CPU or written values.

// RUN: raddle run %s --check --entry pack --input random:7x5 --input 3 --input 3
// RUN: raddle run %s --check --entry pack --input random:4x5 --input 1 --input 4
func.func @pack(%x: tensor<?x5xf32>, %count: index, %tile: index) -> (tensor<3x?x2x?xf32>, tensor<?x5xf32>) {
  %fill = arith.constant -1.0 : f32
  %room = tensor.empty(%count, %tile) : tensor<3x?x2x?xf32>
  %packed = linalg.pack %x padding_value(%fill : f32) outer_dims_perm = [1, 0] inner_dims_pos = [1, 0]
      inner_tiles = [2, %tile] into %room : tensor<?x5xf32> -> tensor<3x?x2x?xf32>
  %plain = linalg.unpack %packed outer_dims_perm = [1, 0] inner_dims_pos = [1, 0]
      inner_tiles = [2, %tile] into %x : tensor<3x?x2x?xf32> -> tensor<?x5xf32>
  return %packed, %plain : tensor<3x?x2x?xf32>, tensor<?x5xf32>
}

// RUN: raddle run %s --check --entry mmt4d --input random --input random --input random
func.func @mmt4d(%a: tensor<2x3x4x2xf32>, %b: tensor<3x3x8x2xf32>, %c: tensor<2x3x4x8xf32>) -> tensor<2x3x4x8xf32> {
  %y = linalg.mmt4d ins(%a, %b : tensor<2x3x4x2xf32>, tensor<3x3x8x2xf32>) outs(%c : tensor<2x3x4x8xf32>) -> tensor<2x3x4x8xf32>
  return %y : tensor<2x3x4x8xf32>
}

// RUN: raddle run %s --check --entry complex --input random --input random
func.func @complex(%a: tensor<3x4xcomplex<f32>>, %b: tensor<4x5xcomplex<f32>>) -> tensor<3x5xcomplex<f32>> {
  %start = arith.constant dense<(1.0, -2.0)> : tensor<3x5xcomplex<f32>>
  %y = linalg.matmul ins(%a, %b : tensor<3x4xcomplex<f32>>, tensor<4x5xcomplex<f32>>)
      outs(%start : tensor<3x5xcomplex<f32>>) -> tensor<3x5xcomplex<f32>>
  return %y : tensor<3x5xcomplex<f32>>
}

// RUN: raddle run %s --check --entry whole_tensors --input random:9 --input random:4 --input false
func.func @whole_tensors(%x: tensor<?xi32>, %y: tensor<?xi32>, %first: i1) -> (tensor<?xi32>, tensor<?xi32>) {
  %chosen = arith.select %first, %x, %y : tensor<?xi32>
  %low, %high = arith.mulsi_extended %chosen, %y : tensor<?xi32>
  return %low, %high : tensor<?xi32>, tensor<?xi32>
}

// RUN: raddle run %s --entry gather --input 2 --check | FileCheck %s --check-prefix=GATHER --ignore-case
// GATHER: 2x2xi32
// GATHER-NEXT: 3, 6]
// GATHER-NEXT: 1, 4]
func.func @gather(%column: index) -> tensor<2x2xi32> {
  %c0 = arith.constant 0 : index
  %table = arith.constant dense<[[1, 2, 3], [4, 5, 6]]> : tensor<2x3xi32>
  %columns = tensor.from_elements %column, %c0 : tensor<2x1xindex>
  %y = tensor.gather %table[%columns] gather_dims([1]) : (tensor<2x3xi32>, tensor<2x1xindex>) -> tensor<2x2xi32>
  return %y : tensor<2x2xi32>
}

// RUN: raddle run %s --entry scatter --input 2 --check | FileCheck %s --check-prefix=SCATTER
// SCATTER: 9, 2, 7]
// SCATTER-NEXT: 0, 5, 8]
func.func @scatter(%column: index) -> tensor<2x3xi32> {
  %c0 = arith.constant 0 : index
  %table = arith.constant dense<[[1, 2, 3], [4, 5, 6]]> : tensor<2x3xi32>
  %new = arith.constant dense<[[7, 8], [9, 0]]> : tensor<2x2xi32>
  %columns = tensor.from_elements %column, %c0 : tensor<2x1xindex>
  %y = tensor.scatter %new into %table[%columns] scatter_dims([1]) unique
      : (tensor<2x2xi32>, tensor<2x3xi32>, tensor<2x1xindex>) -> tensor<2x3xi32>
  return %y : tensor<2x3xi32>
}

// RUN: raddle run %s --entry splat_reshape --input 1.0 --input 6 --input 3 | FileCheck %s --check-prefix=RESHAPE
// RESHAPE: 3x2xi32
// RESHAPE-COUNT-3: 1065353216, 1065353216]
// RUN: not raddle run %s --entry splat_reshape --input 1.0 --input 6 --input 4 2>&1 | FileCheck %s --check-prefix=TOO-MANY
func.func @splat_reshape(%value: f32, %count: index, %rows: i32) -> tensor<?x2xi32> {
  %two = arith.constant 2 : i32
  %same = tensor.splat %value[%count] : tensor<?xf32>
  %bits = tensor.bitcast %same : tensor<?xf32> to tensor<?xi32>
  %shape = tensor.from_elements %rows, %two : tensor<2xi32>
  // TOO-MANY: tensor-ops.mlir:[[@LINE+1]]:{{.*}}the new shape does not hold as many elements
  %y = tensor.reshape %bits(%shape) : (tensor<?xi32>, tensor<2xi32>) -> tensor<?x2xi32>
  return %y : tensor<?x2xi32>
}

// RUN: raddle run %s --check --entry matmul --input random:3x4 --input random:4x5 --input random:3x5
// RUN: not raddle run %s --entry matmul --input random:3x4 --input random:6x5 --input random:3x5 2>&1 | FileCheck %s --check-prefix=MISMATCH
func.func @matmul(%a: tensor<?x?xf32>, %b: tensor<?x?xf32>, %c: tensor<?x?xf32>) -> tensor<?x?xf32> {
  // MISMATCH: tensor-ops.mlir:[[@LINE+1]]:{{.*}}dimension 1 of operand 0 must equal dimension 0 of operand 1
  %y = linalg.matmul ins(%a, %b : tensor<?x?xf32>, tensor<?x?xf32>) outs(%c : tensor<?x?xf32>) -> tensor<?x?xf32>
  return %y : tensor<?x?xf32>
}

// The best of two reduced dimensions, with a label that is read from memory.
// RUN: raddle run %s --check --entry best_label --input random --input random --input random --input random
func.func @best_label(%x: tensor<5x3x7xf32>, %labels: tensor<5x7xf32>, %top: tensor<3xf32>, %none: tensor<3xf32>) -> (tensor<3xf32>, tensor<3xf32>) {
  %r:2 = linalg.generic {
      indexing_maps = [affine_map<(i, j, k) -> (i, j, k)>, affine_map<(i, j, k) -> (i, k)>,
                       affine_map<(i, j, k) -> (j)>, affine_map<(i, j, k) -> (j)>],
      iterator_types = ["reduction", "parallel", "reduction"]}
      ins(%x, %labels : tensor<5x3x7xf32>, tensor<5x7xf32>) outs(%none, %top : tensor<3xf32>, tensor<3xf32>) {
  ^bb0(%v: f32, %label: f32, %kept: f32, %best: f32):
    %score = math.roundeven %v : f32
    %wins = arith.cmpf ole, %best, %score : f32
    %max = arith.select %wins, %score, %best : f32
    %new = arith.select %wins, %label, %kept : f32
    linalg.yield %new, %max : f32, f32
  } -> (tensor<3xf32>, tensor<3xf32>)
  return %r#0, %r#1 : tensor<3xf32>, tensor<3xf32>
}
