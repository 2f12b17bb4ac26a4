// RUN: raddle-opt %s --raddle-resolve-sizes --raddle-simplify | FileCheck %s --implicit-check-not=cf.assert --implicit-check-not=raddle.checked

#line = affine_map<(i) -> (i)>

// CHECK-LABEL: @proved_in_tiles
func.func @proved_in_tiles(%x: memref<?xf32>, %v: f32) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c16 = arith.constant 16 : index
  %n = memref.dim %x, %c0 : memref<?xf32>
  scf.for %i = %c0 to %n step %c16 {
    %size = affine.min affine_map<(i)[n] -> (16, n - i)>(%i)[%n]
    %tile = memref.subview %x[%i] [%size] [1] : memref<?xf32> to memref<?xf32, strided<[1], offset: ?>>
    scf.for %j = %c0 to %size step %c1 {
      memref.store %v, %tile[%j] : memref<?xf32, strided<[1], offset: ?>>
    }
  }
  return
}

// CHECK-LABEL: @proved_by_a_branch_and_a_clamp
func.func @proved_by_a_branch_and_a_clamp(%x: memref<?xi64>, %table: memref<8xi64>) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c7 = arith.constant 7 : index
  %n = memref.dim %x, %c0 : memref<?xi64>
  scf.forall (%i) in (%n) {
    %isLater = arith.cmpi ne, %i, %c0 : index
    scf.if %isLater {
      %before = arith.subi %i, %c1 : index
      %data = memref.load %x[%before] : memref<?xi64>
      %any = arith.index_cast %data : i64 to index
      %notLow = arith.maxsi %any, %c0 : index
      %at = arith.minsi %notLow, %c7 : index
      memref.store %data, %table[%at] : memref<8xi64>
    }
  }
  return
}

// CHECK-LABEL: @hoisted
// CHECK:       cf.assert %{{.*}}, "the index is outside dimension 1 of its tensor, an out-of-bounds access"
// CHECK-NEXT:  scf.forall
func.func @hoisted(%x: memref<4x?xf32>, %shift: index, %v: f32) {
  scf.forall (%i, %j) in (4, 8) {
    %at = arith.addi %j, %shift : index
    memref.store %v, %x[%i, %at] : memref<4x?xf32>
  }
  return
}

// The store need not run in every trip, so the corners say nothing.
// CHECK-LABEL: @not_hoisted
// CHECK:       scf.if
// CHECK:       cf.assert %{{.*}}, "the index is outside dimension 0 of its tensor, an out-of-bounds access"
// CHECK-NEXT:  memref.store
func.func @not_hoisted(%x: memref<?xf32>, %on: memref<8xi1>, %v: f32) {
  scf.forall (%i) in (8) {
    %isOn = memref.load %on[%i] : memref<8xi1>
    scf.if %isOn {
      memref.store %v, %x[%i] : memref<?xf32>
    }
  }
  return
}

// A byte fits 256 rows, but a sum of two wraps before it is widened.
// CHECK-LABEL: @marked
// CHECK:       tensor.extract {{.*}} {raddle.checked = array<i64: 1>}
// CHECK:       arith.divsi {{.*}} {raddle.checked = array<i64: 0, 1>}
func.func @marked(%x: tensor<9xi8>, %table: tensor<256x255xi8>) -> tensor<9xi8> {
  %c63 = arith.constant 63 : i8
  %c100 = arith.constant 100 : i8
  %y = linalg.generic {indexing_maps = [#line], iterator_types = ["parallel"]} outs(%x : tensor<9xi8>) {
  ^bb0(%a: i8):
    %row = arith.index_castui %a : i8 to index
    %low = arith.andi %a, %c63 : i8
    %sum = arith.addi %low, %c100 : i8
    %column = arith.index_cast %sum : i8 to index
    %b = tensor.extract %table[%row, %column] : tensor<256x255xi8>
    %q = arith.divsi %a, %b : i8
    %r = arith.divsi %q, %c100 : i8
    linalg.yield %r : i8
  } -> tensor<9xi8>
  return %y : tensor<9xi8>
}
