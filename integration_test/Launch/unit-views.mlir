// Views that drop one dimension of size 1 and keep another.

// RUN: raddle run %s --entry scaled | FileCheck %s --check-prefix=SCALED
// SCALED{LITERAL}: [[[2],
// SCALED-NEXT{LITERAL}: [5]],
// SCALED-NEXT{LITERAL}: [[8],
// SCALED-NEXT{LITERAL}: [11]]]
func.func @scaled() -> memref<2x2x1xi32> {
  %x = arith.constant dense<[[[1, 2, 3], [4, 5, 6]], [[7, 8, 9], [10, 11, 12]]]> : tensor<2x2x3xi32>
  %y = memref.alloc() : memref<2x2x1xi32>
  scf.forall (%b) in (2) {
    %column = tensor.extract_slice %x[%b, 0, 1] [1, 2, 1] [1, 1, 2] : tensor<2x2x3xi32> to tensor<2x1xi32>
    scf.forall (%i, %j) in (2, 1) {
      %v = tensor.extract %column[%i, %j] : tensor<2x1xi32>
      memref.store %v, %y[%b, %i, %j] : memref<2x2x1xi32>
    } {mapping = [#gpu.thread<y>, #gpu.thread<x>]}
  } {mapping = [#gpu.block<x>]}
  return %y : memref<2x2x1xi32>
}

// RUN: raddle run %s --entry host --input 1 | FileCheck %s --check-prefix=HOST
// HOST: = 11
func.func @host(%i: index) -> i32 {
  %c0 = arith.constant 0 : index
  %x = arith.constant dense<[[[1, 2, 3], [4, 5, 6]], [[7, 8, 9], [10, 11, 12]]]> : tensor<2x2x3xi32>
  %column = tensor.extract_slice %x[%i, 0, 1] [1, 2, 1] [1, 1, 2] : tensor<2x2x3xi32> to tensor<2x1xi32>
  %v = tensor.extract %column[%i, %c0] : tensor<2x1xi32>
  return %v : i32
}

!any = memref<2x2x3xi32, strided<[?, ?, ?], offset: ?>>
!row = memref<1x?xi32, strided<[?, ?], offset: ?>>

// RUN: raddle run %s --entry dynamic --input 2 | FileCheck %s --check-prefix=DYNAMIC
// DYNAMIC{LITERAL}: [[8, 11]]
func.func @dynamic(%n: index) -> memref<1x?xi32> {
  %c1 = arith.constant 1 : index
  %x = arith.constant dense<[[[1, 2, 3], [4, 5, 6]], [[7, 8, 9], [10, 11, 12]]]> : tensor<2x2x3xi32>
  %buffer = bufferization.to_buffer %x read_only : tensor<2x2x3xi32> to !any
  %row = memref.subview %buffer[1, 0, 1] [1, %n, 1] [1, 1, 1] : !any to !row
  %size = memref.dim %row, %c1 : !row
  %y = memref.alloc(%size) : memref<1x?xi32>
  memref.copy %row, %y : !row to memref<1x?xi32>
  return %y : memref<1x?xi32>
}
