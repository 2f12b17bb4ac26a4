// RUN: raddle-opt %s --raddle-fold-masks | FileCheck %s --implicit-check-not=vector.mask
// The guards must survive the folds that they guard against.
// RUN: raddle-opt %s --raddle-fold-masks --canonicalize | FileCheck %s --check-prefix=FOLDED

// CHECK-LABEL: @empty
// CHECK-NEXT: %[[MIXED:.*]] = arith.select %arg0, %arg1, %arg2
// CHECK-NEXT: return %arg1, %[[MIXED]]
func.func @empty(%mask: vector<8xi1>, %v: vector<8xf32>, %other: vector<8xf32>) -> (vector<8xf32>, vector<8xf32>) {
  vector.mask %mask { vector.yield } : vector<8xi1>
  %same = vector.mask %mask { vector.yield %v : vector<8xf32> } : vector<8xi1> -> vector<8xf32>
  %mixed = vector.mask %mask, %other { vector.yield %v : vector<8xf32> } : vector<8xi1> -> vector<8xf32>
  return %same, %mixed : vector<8xf32>, vector<8xf32>
}

// CHECK-LABEL: @all_true
// CHECK: %[[READ:.*]] = vector.transfer_read %arg0[%arg1], %arg2 : tensor
// CHECK-NEXT: return %[[READ]]
func.func @all_true(%x: tensor<?xf32>, %i: index, %pad: f32, %other: vector<8xf32>) -> vector<8xf32> {
  %all = vector.constant_mask [8] : vector<8xi1>
  %v = vector.mask %all, %other { vector.transfer_read %x[%i], %pad : tensor<?xf32>, vector<8xf32> } : vector<8xi1> -> vector<8xf32>
  return %v : vector<8xf32>
}

// CHECK-LABEL: @all_false
// CHECK: %[[PADDING:.*]] = vector.broadcast %arg2
// CHECK-NEXT: return %[[PADDING]], %arg0, %arg2
func.func @all_false(%x: tensor<?xf32>, %i: index, %s: f32) -> (vector<8xf32>, tensor<?xf32>, f32) {
  %c0 = arith.constant 0 : index
  %none = vector.create_mask %c0 : vector<8xi1>
  %v = vector.mask %none { vector.transfer_read %x[%i], %s : tensor<?xf32>, vector<8xf32> } : vector<8xi1> -> vector<8xf32>
  %y = vector.mask %none { vector.transfer_write %v, %x[%i] : vector<8xf32>, tensor<?xf32> } : vector<8xi1> -> tensor<?xf32>
  %sum = vector.mask %none { vector.reduction <add>, %v, %s : vector<8xf32> into f32 } : vector<8xi1> -> f32
  return %v, %y, %sum : vector<8xf32>, tensor<?xf32>, f32
}

// CHECK-LABEL: @one_element
// CHECK: %[[SUM:.*]] = arith.addf %{{.*}}, %arg2
// CHECK: %[[ON:.*]] = vector.extract %arg0[0]
// CHECK: arith.select %[[ON]], %[[SUM]], %arg2
func.func @one_element(%mask: vector<1xi1>, %v: vector<1xf32>, %acc: f32) -> f32 {
  %r = vector.mask %mask { vector.reduction <add>, %v, %acc : vector<1xf32> into f32 } : vector<1xi1> -> f32
  return %r : f32
}

// CHECK-LABEL: @unit_dimension
// FOLDED-LABEL: @unit_dimension
// FOLDED: %[[PRODUCT:.*]] = arith.muli
// FOLDED: arith.select %{{.*}}, %[[PRODUCT]], %arg2
func.func @unit_dimension(%mask: vector<4x1xi1>, %v: vector<4x1xi32>, %acc: vector<4xi32>) -> vector<4xi32> {
  %r = vector.mask %mask { vector.multi_reduction <mul>, %v, %acc [1] : vector<4x1xi32> to vector<4xi32> } : vector<4x1xi1> -> vector<4xi32>
  return %r : vector<4xi32>
}

// FOLDED-LABEL: @no_dimension
// FOLDED: %[[SUM:.*]] = arith.addi %arg1, %arg2
// FOLDED: %[[MASKED:.*]] = arith.select %arg0, %[[SUM]], %arg2
// FOLDED: return %[[MASKED]], %{{[0-9]+}}
func.func @no_dimension(%mask: vector<4xi1>, %v: vector<4xi32>, %acc: vector<4xi32>) -> (vector<4xi32>, vector<4xi32>) {
  %masked = vector.mask %mask { vector.multi_reduction <add>, %v, %acc [] : vector<4xi32> to vector<4xi32> } : vector<4xi1> -> vector<4xi32>
  %whole = vector.multi_reduction <add>, %v, %acc [] : vector<4xi32> to vector<4xi32>
  return %masked, %whole : vector<4xi32>, vector<4xi32>
}

// CHECK-LABEL: @dead_lanes_lose
// CHECK: %[[LOWEST:.*]] = arith.constant dense<0xFF800000>
// CHECK: %[[LIVE:.*]] = arith.select %arg0, %arg1, %[[LOWEST]]
// CHECK: vector.reduction <maximumf>, %[[LIVE]]
func.func @dead_lanes_lose(%mask: vector<8xi1>, %v: vector<8xf32>) -> f32 {
  %r = vector.mask %mask { vector.reduction <maximumf>, %v : vector<8xf32> into f32 } : vector<8xi1> -> f32
  return %r : f32
}

// CHECK-LABEL: @two_masks
// CHECK: %[[BOTH:.*]] = arith.andi %arg0, %arg1
// CHECK: vector.transfer_write %arg2, %arg3[%arg4], %[[BOTH]]
func.func @two_masks(%outer: vector<8xi1>, %inner: vector<8xi1>, %v: vector<8xf32>, %m: memref<?xf32>, %i: index) {
  vector.mask %outer { vector.transfer_write %v, %m[%i], %inner : vector<8xf32>, memref<?xf32> } : vector<8xi1>
  return
}

// The mask follows memory, and the passthru follows the vector.
// CHECK-LABEL: @transposed_passthru
// CHECK: %[[LANES:.*]] = vector.transpose %arg0, [1, 0]
// CHECK: %[[READ:.*]] = vector.transfer_read {{.*}}, %arg0 {
// CHECK: arith.select %[[LANES]], %[[READ]], %arg1
func.func @transposed_passthru(%mask: vector<4x2xi1>, %other: vector<2x4xf32>, %x: tensor<?x?xf32>, %i: index, %pad: f32) -> vector<2x4xf32> {
  %v = vector.mask %mask, %other {
    vector.transfer_read %x[%i, %i], %pad {permutation_map = affine_map<(i, j) -> (j, i)>} : tensor<?x?xf32>, vector<2x4xf32>
  } : vector<4x2xi1> -> vector<2x4xf32>
  return %v : vector<2x4xf32>
}

// FOLDED-LABEL: @read_written_back
// FOLDED: %[[WRITTEN:.*]] = vector.transfer_write
// FOLDED: return %[[WRITTEN]]
func.func @read_written_back(%mask: vector<8xi1>, %x: tensor<8xf32>, %y: tensor<8xf32>, %pad: f32) -> tensor<8xf32> {
  %c0 = arith.constant 0 : index
  %v = vector.mask %mask { vector.transfer_read %x[%c0], %pad {in_bounds = [true]} : tensor<8xf32>, vector<8xf32> } : vector<8xi1> -> vector<8xf32>
  %r = vector.mask %mask { vector.transfer_write %v, %y[%c0] {in_bounds = [true]} : vector<8xf32>, tensor<8xf32> } : vector<8xi1> -> tensor<8xf32>
  return %r : tensor<8xf32>
}
