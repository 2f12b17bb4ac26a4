// Ops that CPU tests use around their linalg, which stay on the host.
// RUN: raddle-runner %s --entry-point-result=void \
// RUN:   --shared-libs=%mlir_runner_utils,%mlir_c_runner_utils | FileCheck %s

func.func private @printMemrefI32(memref<*xi32>)

func.func @vectors() {
  %matrix = arith.constant dense<[[1.0, 2.0, 3.0], [4.0, 5.0, 6.0]]> : vector<2x3xf32>
  %start = arith.constant dense<0.0> : vector<2xf32>
  // CHECK: ( ( 1, 3, 6 ), ( 4, 9, 15 ) )
  %sums, %totals = vector.scan <add>, %matrix, %start
      {inclusive = true, reduction_dim = 1 : i64} : vector<2x3xf32>, vector<2xf32>
  vector.print %sums : vector<2x3xf32>
  // CHECK-NEXT: ( ( 36, 90 ), ( 90, 225 ) )
  %outer = vector.outerproduct %totals, %totals : vector<2xf32>, vector<2xf32>
  vector.print %outer : vector<2x2xf32>
  // CHECK-NEXT: ( ( 1, 6, 2, 15, 3, 0 ) )
  %row = vector.extract %matrix[0] : vector<3xf32> from vector<2x3xf32>
  %padded = vector.shuffle %totals, %start [0, 1, 2] : vector<2xf32>, vector<2xf32>
  %woven = vector.interleave %row, %padded : vector<3xf32> -> vector<6xf32>
  %wide = vector.broadcast %woven : vector<6xf32> to vector<1x6xf32>
  vector.print %wide : vector<1x6xf32>

  // CHECK-NEXT: ( 4, 5, 6 )
  %c1 = arith.constant 1 : index
  %rows = memref.alloc() : memref<2xvector<3xf32>>
  %last = vector.extract %matrix[1] : vector<3xf32> from vector<2x3xf32>
  memref.store %last, %rows[%c1] : memref<2xvector<3xf32>>
  %loaded = memref.load %rows[%c1] : memref<2xvector<3xf32>>
  vector.print %loaded : vector<3xf32>

  // CHECK-NEXT: ( 2 )
  %two = arith.constant dense<2.0> : vector<f32>
  %cell = memref.alloca() : memref<f32>
  %zero = arith.constant 0.0 : f32
  vector.transfer_write %two, %cell[] : vector<f32>, memref<f32>
  %same = vector.transfer_read %cell[], %zero : memref<f32>, vector<f32>
  vector.print %same : vector<f32>
  // CHECK-NEXT: done
  vector.print str "done\n"
  return
}

memref.global @numbers : memref<4xi32> = dense<[1, 2, 3, 4]>

func.func @buffers() {
  %c0 = arith.constant 0 : index
  %numbers = memref.get_global @numbers : memref<4xi32>
  %clone = bufferization.clone %numbers : memref<4xi32> to memref<4xi32>
  %longer = memref.realloc %clone : memref<4xi32> to memref<6xi32>
  %tail = arith.constant dense<[5, 0, 6]> : vector<3xi32>
  %mask = arith.constant dense<[true, false, true]> : vector<3xi1>
  %c4 = arith.constant 4 : index
  vector.compressstore %longer[%c4], %mask, %tail : memref<6xi32>, vector<3xi1>, vector<3xi32>
  %odd = memref.subview %longer[0] [3] [2] : memref<6xi32> to memref<3xi32, strided<[2]>>
  %unranked = memref.cast %odd : memref<3xi32, strided<[2]>> to memref<*xi32>
  // CHECK-NEXT: sizes = [3] strides = [2]
  // CHECK-NEXT: [1, 3, 5]
  call @printMemrefI32(%unranked) : (memref<*xi32>) -> ()
  memref.dealloc %longer : memref<6xi32>
  return
}

func.func @numbers_of_other_kinds() {
  // CHECK-NEXT: {{^}}5{{$}}
  %z = complex.constant [3.0 : f32, 4.0 : f32] : complex<f32>
  %cell = memref.alloca() : memref<complex<f32>>
  memref.store %z, %cell[] : memref<complex<f32>>
  %loaded = memref.load %cell[] : memref<complex<f32>>
  %length = complex.abs %loaded : complex<f32>
  vector.print %length : f32
  // CHECK-NEXT: ( 0.9999{{[0-9]*}}, 0.9999{{[0-9]*}} )
  %shift = arith.constant 2.0 : f32
  %three = arith.subf %length, %shift : f32
  %pair = vector.broadcast %three : f32 to vector<2xf32>
  %erf = math.erf %pair : vector<2xf32>
  vector.print %erf : vector<2xf32>
  return
}

func.func @main() {
  call @vectors() : () -> ()
  call @buffers() : () -> ()
  call @numbers_of_other_kinds() : () -> ()
  return
}
