// Composed by upstream, the two maps would give 9 mod 4.
// RUN: raddle run %s --input 9 --check | FileCheck %s
// CHECK: i32 = 16
// CHECK: [16, 16]

#down = affine_map<(i) -> ((i floordiv 4) * 4 - 1)>
#sum = affine_map<(i, j) -> (i + j)>
!one = memref<1xi32, strided<[1], offset: ?>>

func.func private @read(%table: memref<32xi32>, %i: index) -> i32 {
  %c0 = arith.constant 0 : index
  %down = affine.apply #down(%i)
  %at = affine.apply #sum(%i, %down)
  %view = memref.subview %table[%at] [1] [1] : memref<32xi32> to !one
  %x = memref.load %view[%c0] : !one
  return %x : i32
}

func.func @main(%i: index) -> (i32, memref<2xi32>) {
  %table = memref.alloc() : memref<32xi32>
  scf.forall (%j) in (32) {
    %x = arith.index_cast %j : index to i32
    memref.store %x, %table[%j] : memref<32xi32>
  }
  %on_host = call @read(%table, %i) : (memref<32xi32>, index) -> i32
  %on_device = memref.alloc() : memref<2xi32>
  scf.forall (%j) in (2) {
    %x = func.call @read(%table, %i) : (memref<32xi32>, index) -> i32
    memref.store %x, %on_device[%j] : memref<2xi32>
  }
  return %on_host, %on_device : i32, memref<2xi32>
}
