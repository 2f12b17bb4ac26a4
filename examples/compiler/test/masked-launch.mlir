// A hand-written kernel needs no lowering of the compiler's own.
// RUN: mlir-cuda-runner %s --shared-libs=%mlir_runner_utils --entry-point-result=void | FileCheck %s
// CHECK: [1, 4, 9, 16, 25, 36]

memref.global "private" @numbers : memref<6xi32> = dense<[1, 2, 3, 4, 5, 6]>
func.func private @printMemrefI32(memref<*xi32>)

func.func @main() {
  %c1 = arith.constant 1 : index
  %c2 = arith.constant 2 : index
  %x = memref.get_global @numbers : memref<6xi32>
  gpu.launch blocks(%bx, %by, %bz) in (%gx = %c1, %gy = %c1, %gz = %c1)
             threads(%tx, %ty, %tz) in (%sx = %c2, %sy = %c1, %sz = %c1) {
    %zero = arith.constant 0 : i32
    %at = affine.apply affine_map<(t) -> (t * 4)>(%tx)
    %left = affine.apply affine_map<(t) -> (6 - t * 4)>(%tx)
    %mask = vector.create_mask %left : vector<4xi1>
    %v = vector.mask %mask { vector.transfer_read %x[%at], %zero : memref<6xi32>, vector<4xi32> }
        : vector<4xi1> -> vector<4xi32>
    %squares = arith.muli %v, %v : vector<4xi32>
    vector.mask %mask { vector.transfer_write %squares, %x[%at] : vector<4xi32>, memref<6xi32> } : vector<4xi1>
    gpu.terminator
  }
  %unranked = memref.cast %x : memref<6xi32> to memref<*xi32>
  call @printMemrefI32(%unranked) : (memref<*xi32>) -> ()
  return
}
