// RUN: raddle-opt %s --raddle-raise-tiles --raddle-simplify --split-input-file | FileCheck %s

#id = affine_map<(i) -> (i)>

// CHECK-LABEL: @ragged_blocks
// CHECK-NOT: scf.forall
// CHECK: linalg.generic {{.*}} ins(%arg0 : tensor<100xf32>) {{.*}}raddle.block_tile = array<i64: 32>
// CHECK: arith.negf
// CHECK-NOT: linalg.generic
func.func @ragged_blocks(%x: tensor<100xf32>, %y: tensor<100xf32>) -> tensor<100xf32> {
  %r = scf.forall (%at) = (0) to (100) step (32) shared_outs(%all = %y) -> tensor<100xf32> {
    %n = affine.min affine_map<(at) -> (100 - at, 32)>(%at)
    %in = tensor.extract_slice %x[%at] [%n] [1] : tensor<100xf32> to tensor<?xf32>
    %out = tensor.extract_slice %all[%at] [%n] [1] : tensor<100xf32> to tensor<?xf32>
    %tile = linalg.generic {indexing_maps = [#id, #id], iterator_types = ["parallel"]}
        ins(%in : tensor<?xf32>) outs(%out : tensor<?xf32>) {
    ^bb0(%a: f32, %old: f32):
      %b = arith.negf %a : f32
      linalg.yield %b : f32
    } -> tensor<?xf32>
    scf.forall.in_parallel {
      tensor.parallel_insert_slice %tile into %all[%at] [%n] [1] : tensor<?xf32> into tensor<100xf32>
    }
  } {mapping = [#gpu.block<x>]}
  return %r : tensor<100xf32>
}

// -----

// Masked steps along a row become one reduction over all of it, and its zeros.
// CHECK-LABEL: @masked_steps
// CHECK-NOT: scf.for
// CHECK: %[[PADDED:.*]] = tensor.pad %arg0
// CHECK: linalg.generic {{.*}}["parallel", "reduction"]} ins(%[[PADDED]] : tensor<4x?xf32>)
// CHECK-NOT: vector.
func.func @masked_steps(%x: tensor<4x?xf32>, %y: tensor<4xf32>) -> tensor<4xf32> {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c4 = arith.constant 4 : index
  %c64 = arith.constant 64 : index
  %zero = arith.constant 0.0 : f32
  %n = tensor.dim %x, %c1 : tensor<4x?xf32>
  %r = scf.for %k = %c0 to %n step %c64 iter_args(%sums = %y) -> tensor<4xf32> {
    %left = arith.subi %n, %k : index
    %mask = vector.create_mask %c4, %left : vector<4x64xi1>
    %tile = vector.transfer_read %x[%c0, %k], %zero, %mask {in_bounds = [true, true]} : tensor<4x?xf32>, vector<4x64xf32>
    %old = vector.transfer_read %sums[%c0], %zero {in_bounds = [true]} : tensor<4xf32>, vector<4xf32>
    %new = vector.multi_reduction <add>, %tile, %old [1] : vector<4x64xf32> to vector<4xf32>
    %next = vector.transfer_write %new, %sums[%c0] {in_bounds = [true]} : vector<4xf32>, tensor<4xf32>
    scf.yield %next : tensor<4xf32>
  }
  return %r : tensor<4xf32>
}

// -----

#id = affine_map<(i) -> (i)>

// Each trip reads what the one before it wrote.
// CHECK-LABEL: @recurrence
// CHECK: scf.for
// CHECK: tensor.insert_slice
func.func @recurrence(%x: tensor<72xf32>) -> tensor<72xf32> {
  %c0 = arith.constant 0 : index
  %c8 = arith.constant 8 : index
  %c64 = arith.constant 64 : index
  %r = scf.for %at = %c0 to %c64 step %c8 iter_args(%all = %x) -> tensor<72xf32> {
    %in = tensor.extract_slice %all[%at] [8] [1] : tensor<72xf32> to tensor<8xf32>
    %tile = linalg.generic {indexing_maps = [#id], iterator_types = ["parallel"]} outs(%in : tensor<8xf32>) {
    ^bb0(%a: f32):
      %b = arith.addf %a, %a : f32
      linalg.yield %b : f32
    } -> tensor<8xf32>
    %behind = arith.addi %at, %c8 : index
    %next = tensor.insert_slice %tile into %all[%behind] [8] [1] : tensor<8xf32> into tensor<72xf32>
    scf.yield %next : tensor<72xf32>
  }
  return %r : tensor<72xf32>
}

// -----

// CHECK-LABEL: @threads
// CHECK: scf.forall
// CHECK: vector.transfer_write
func.func @threads(%x: memref<128xf32>) {
  %ones = arith.constant dense<1.0> : vector<4xf32>
  scf.forall (%at) = (0) to (128) step (4) {
    vector.transfer_write %ones, %x[%at] : vector<4xf32>, memref<128xf32>
  } {mapping = [#gpu.thread<x>]}
  return
}
