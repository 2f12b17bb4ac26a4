// A check changes neither a kernel's route nor its grid.
// RUN: raddle-opt %s --raddle-outline-device-code | FileCheck %s --implicit-check-not=memref.copy

!rows = memref<?x8xi32, #gpu.address_space<global>>
!line = memref<?xi32, #gpu.address_space<global>>
!row = memref<8xi32, strided<[1], offset: ?>, #gpu.address_space<global>>
!v = vector<8xi32>

// The point that fails is turned off.
// CHECK-LABEL: func.func private @code_0
// CHECK:       %[[HOLDS:.*]] = arith.cmpi ult
// CHECK:       arith.select %[[LIVE:.*]], %[[HOLDS]]
// CHECK-NEXT:  raddle.assert %{{.*}}, "row"
// CHECK-NEXT:  arith.andi %[[LIVE]], %[[HOLDS]]
// CHECK:       vector.scatter
// CHECK:       #raddle.schedule<map, tile = [64, 8]
// CHECK-LABEL: func.func @points
func.func @points(%x: !rows, %at: !line, %n: index) {
  %c0 = arith.constant 0 : index
  %v = arith.constant dense<1> : !v
  scf.forall (%i) in (%n) {
    %a = memref.load %at[%i] : !line
    %row = arith.index_cast %a : i32 to index
    %holds = arith.cmpi ult, %row, %n : index
    cf.assert %holds, "row"
    vector.store %v, %x[%row, %c0] : !rows, !v
  }
  return
}

// The lanes are asserted where they lie, and not joined first.
// CHECK-LABEL: func.func private @code_1
// CHECK-NOT:   vector.multi_reduction
// CHECK:       raddle.assert %{{.*}}, "lane" : vector<1x8xi1>
// CHECK:       #raddle.schedule<map
// CHECK-LABEL: func.func @lanes
func.func @lanes(%x: !line) {
  %c0 = arith.constant 0 : index
  %size = arith.constant dense<9> : !v
  %at = vector.load %x[%c0] : !line, !v
  %passes = arith.cmpi ult, %at, %size : !v
  %all = vector.reduction <and>, %passes : vector<8xi1> into i1
  cf.assert %all, "lane" {raddle.guard}
  vector.scatter %x[%c0] [%at], %passes, %at : !line, !v, vector<8xi1>, !v
  return
}

// A guard between two loops leaves them one grid of 8000 points.
// CHECK-LABEL: func.func private @code_2
// CHECK:       scf.forall (%{{.*}}) in (63)
// CHECK-LABEL: func.func @nest
func.func @nest(%x: !rows, %n: index, %v: i32) {
  scf.forall (%i) in (1000) {
    %holds = arith.cmpi ult, %i, %n : index
    cf.assert %holds, "slice" {raddle.guard}
    %row = memref.subview %x[%i, 0] [1, 8] [1, 1] : !rows to !row
    scf.forall (%j) in (8) {
      memref.store %v, %row[%j] : !row
    }
  }
  return
}

// An assertion on what a kernel computes joins it, so the host reads nothing.
// CHECK-LABEL: func.func private @code_3
// CHECK:       raddle.assert %{{.*}}, "sum"
// CHECK:       vector.scatter
// CHECK-LABEL: func.func @joined
func.func @joined(%x: !line) {
  %c0 = arith.constant 0 : index
  %zero = arith.constant 0 : i32
  %v = vector.load %x[%c0] : !line, !v
  %sum = vector.reduction <add>, %v : !v into i32
  %holds = arith.cmpi ne, %sum, %zero : i32
  cf.assert %holds, "sum"
  memref.store %sum, %x[%c0] : !line
  return
}
