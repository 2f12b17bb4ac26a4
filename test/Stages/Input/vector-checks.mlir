// RUN: raddle-opt %s --raddle-resolve-sizes --raddle-simplify | FileCheck %s --implicit-check-not=cf.assert

!v = vector<8xi32>
!m = vector<8xi1>

// CHECK-LABEL: @proved_under_masks
func.func @proved_under_masks(%x: memref<?xi32>, %flags: memref<?xi1>) {
  %c0 = arith.constant 0 : index
  %c8 = arith.constant 8 : index
  %false = arith.constant false
  %fill = arith.constant dense<0> : !v
  %three = arith.constant dense<[3, -3, 3, -3, 3, -3, 3, -3]> : !v
  %n = memref.dim %x, %c0 : memref<?xi32>
  scf.for %i = %c0 to %n step %c8 {
    %left = arith.subi %n, %i : index
    %inside = vector.create_mask %left : !m
    %wanted = vector.transfer_read %flags[%i], %false : memref<?xi1>, !m
    %on = arith.andi %inside, %wanted : !m
    %v = vector.maskedload %x[%i], %on, %fill : memref<?xi32>, !m, !v into !v
    %q = arith.divsi %v, %three : !v
    vector.compressstore %x[%i], %on, %q : memref<?xi32>, !m, !v
  }
  return
}

// CHECK-LABEL: @proved_by_the_mask_of_a_gather
func.func @proved_by_the_mask_of_a_gather(%x: tensor<100xi32>, %at: !v) -> !v {
  %c0 = arith.constant 0 : index
  %size = arith.constant dense<100> : !v
  %on = arith.cmpi ult, %at, %size : !v
  %v = vector.gather %x[%c0] [%at], %on, %at : tensor<100xi32>, !v, !m, !v into !v
  return %v : !v
}

// The last tile ends where the loop does, so the host compares two sizes.
// CHECK-LABEL: @hoisted_through_a_minimum
// CHECK:       %[[N:.*]] = memref.dim %arg0
// CHECK-NOT:   arith.minsi
// CHECK:       cf.assert %{{.*}}, "the index is outside dimension 0 of its tensor, an out-of-bounds access"
// CHECK-NEXT:  scf.for
func.func @hoisted_through_a_minimum(%x: memref<?xi32>, %y: memref<?xi32>, %v: !v) {
  %c0 = arith.constant 0 : index
  %c8 = arith.constant 8 : index
  %c32 = arith.constant 32 : index
  %n = memref.dim %x, %c0 : memref<?xi32>
  scf.for %i = %c0 to %n step %c32 {
    %size = affine.min affine_map<(i)[n] -> (32, n - i)>(%i)[%n]
    scf.for %j = %c0 to %size step %c8 {
      %left = arith.subi %size, %j : index
      %at = arith.addi %i, %j : index
      %on = vector.create_mask %left : !m
      vector.maskedstore %y[%at], %on, %v : memref<?xi32>, !m, !v
    }
  }
  return
}

// Columns past the end are left out, and rows are checked for the whole nest.
// CHECK-LABEL: @hoisted_past_a_clipped_dimension
// CHECK:       cf.assert %{{.*}}, "the index is outside dimension 0 of its tensor, an out-of-bounds access"
// CHECK-NEXT:  scf.forall
func.func @hoisted_past_a_clipped_dimension(%x: memref<?x?xi32>, %v: !v) {
  scf.forall (%i, %j) = (0, 0) to (5, 64) step (1, 8) {
    vector.transfer_write %v, %x[%i, %j] : !v, memref<?x?xi32>
  }
  return
}

// Only the first trips store, so the last says nothing.
// CHECK-LABEL: @not_hoisted
// CHECK:       scf.forall
// CHECK:       cf.assert %{{.*}}, "the index is outside dimension 0 of its tensor, an out-of-bounds access"
// CHECK-NEXT:  vector.maskedstore
func.func @not_hoisted(%x: memref<?x8xi32>, %n: index, %v: !v) {
  %c0 = arith.constant 0 : index
  scf.forall (%i) in (100) {
    %left = arith.subi %n, %i : index
    %on = vector.create_mask %left : !m
    vector.maskedstore %x[%i, %c0], %on, %v : memref<?x8xi32>, !m, !v
  }
  return
}

// CHECK-LABEL: @each_lane
// CHECK:       %[[INSIDE:.*]] = arith.cmpi ult
// CHECK:       %[[PASSES:.*]] = arith.select %arg2, %[[INSIDE]]
// CHECK:       vector.reduction <and>, %[[PASSES]]
// CHECK-NEXT:  cf.assert %{{.*}}, "an offset is outside its tensor"
// CHECK-NEXT:  %[[ON:.*]] = arith.andi %arg2, %[[PASSES]]
// CHECK-NEXT:  vector.scatter {{.*}}, %[[ON]],
func.func @each_lane(%x: memref<100xi32>, %at: !v, %on: !m) {
  %c0 = arith.constant 0 : index
  vector.scatter %x[%c0] [%at], %on, %at : memref<100xi32>, !v, !m, !v
  return
}

// CHECK-LABEL: @used_lanes
// CHECK:       %[[NOT_ZERO:.*]] = arith.cmpi ne, %arg1
// CHECK:       %[[SAFE:.*]] = arith.select %[[NOT_ZERO]], %arg1
// CHECK:       arith.remui %{{.*}}, %[[SAFE]]
// CHECK:       %[[ON:.*]] = vector.create_mask
// CHECK:       arith.select %[[ON]], %[[NOT_ZERO]]
// CHECK:       cf.assert %{{.*}}, "integer division by zero"
func.func @used_lanes(%x: memref<8xi32>, %d: !v, %n: index) {
  %c0 = arith.constant 0 : index
  %nine = arith.constant dense<9> : !v
  %rest = arith.remui %nine, %d : !v
  %on = vector.create_mask %n : !m
  vector.maskedstore %x[%c0], %on, %rest : memref<8xi32>, !m, !v
  return
}

// The first check may fail in a kernel, which does not stop the host.
// CHECK-LABEL:   @no_proof_from_other_data
// CHECK-COUNT-2: cf.assert
func.func @no_proof_from_other_data(%x: memref<?xi32>, %at: memref<index>, %v: i32) {
  %c0 = arith.constant 0 : index
  %i = memref.load %at[] : memref<index>
  memref.store %v, %x[%i] : memref<?xi32>
  memref.store %v, %x[%i] : memref<?xi32>
  memref.store %v, %x[%c0] : memref<?xi32>
  return
}

// CHECK-LABEL: @sizes_of_both_branches
func.func @sizes_of_both_branches(%x: tensor<?xi32>, %flag: i1, %v: i32) -> tensor<?xi32> {
  %c0 = arith.constant 0 : index
  %c2 = arith.constant 2 : index
  %n = tensor.dim %x, %c0 : tensor<?xi32>
  %size = arith.addi %n, %c2 : index
  %e = tensor.empty(%size) : tensor<?xi32>
  // CHECK: cf.assert %{{.*}}, "a size of the tensor is negative"
  %y = scf.if %flag -> tensor<?xi32> {
    scf.yield %e : tensor<?xi32>
  } else {
    %padded = tensor.pad %x low[1] high[1] {
    ^bb0(%i: index):
      tensor.yield %v : i32
    } : tensor<?xi32> to tensor<?xi32>
    scf.yield %padded : tensor<?xi32>
  }
  %z = tensor.insert %v into %y[%n] : tensor<?xi32>
  return %z : tensor<?xi32>
}
