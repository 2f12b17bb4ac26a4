// Each vector op that one thread runs, against the CPU.
// DEFINE: %{check} = raddle run %s --check --entry
// RUN: %{check} move --input random --input random --input 2
// RUN: %{check} bits --input random
// RUN: %{check} fold --input random --input random --input 2
// RUN: %{check} carry --input random:7x6 --input random
// RUN: %{check} window --input random --input random
// RUN: raddle run %s --entry large --input random --input random --output %t.npy
// RUN: raddle run %s --entry large_sum --input random --input random --output %t.want.npy
// RUN: cmp %t.npy %t.want.npy
// RUN: %{check} large --input random --input random
// RUN: %{check} keep | FileCheck %s

func.func @move(%x: vector<3x4xi32>, %y: vector<4xi32>, %i: index)
    -> (vector<4x3xi32>, vector<5xi32>, vector<8xi32>, vector<2xi32>, vector<2x2xi1>) {
  %row = vector.extract %x[%i] : vector<4xi32> from vector<3x4xi32>
  %put = vector.insert %y, %x[1] : vector<4xi32> into vector<3x4xi32>
  %part = vector.extract_strided_slice %put {offsets = [1, 1], sizes = [2, 2], strides = [1, 1]}
      : vector<3x4xi32> to vector<2x2xi32>
  %back = vector.insert_strided_slice %part, %put {offsets = [0, 2], strides = [1, 1]}
      : vector<2x2xi32> into vector<3x4xi32>
  %cast = vector.shape_cast %back : vector<3x4xi32> to vector<4x3xi32>
  %mixed = vector.shuffle %row, %y [7, 0, 4, 3, 3] : vector<4xi32>, vector<4xi32>
  %woven = vector.interleave %row, %y : vector<4xi32> -> vector<8xi32>
  %even, %odd = vector.deinterleave %y : vector<4xi32> -> vector<2xi32>
  %parts:2 = vector.to_elements %odd : vector<2xi32>
  %turned = vector.from_elements %parts#1, %parts#0 : vector<2xi32>
  %weights = arith.constant dense<[3, -5]> : vector<2xi32>
  %scaled = arith.muli %turned, %weights : vector<2xi32>
  %sum = arith.addi %scaled, %even : vector<2xi32>
  %wide = vector.broadcast %even : vector<2xi32> to vector<2x2xi32>
  %less = arith.cmpi slt, %part, %wide : vector<2x2xi32>
  return %cast, %mixed, %woven, %sum, %less
      : vector<4x3xi32>, vector<5xi32>, vector<8xi32>, vector<2xi32>, vector<2x2xi1>
}

func.func @bits(%x: vector<2x4xf32>) -> (vector<2x16xi8>, vector<2x2xi64>, vector<2x4xi32>) {
  %bytes = vector.bitcast %x : vector<2x4xf32> to vector<2x16xi8>
  %pairs = vector.bitcast %x : vector<2x4xf32> to vector<2x2xi64>
  %words = vector.bitcast %x : vector<2x4xf32> to vector<2x4xi32>
  return %bytes, %pairs, %words : vector<2x16xi8>, vector<2x2xi64>, vector<2x4xi32>
}

func.func @fold(%x: vector<3x5xi32>, %y: vector<3xi32>, %n: index)
    -> (vector<3x5xi32>, vector<3xi32>, vector<3x5xi32>, vector<3x5xi32>, i32) {
  %all, %last = vector.scan <add>, %x, %y {inclusive = false, reduction_dim = 1}
      : vector<3x5xi32>, vector<3xi32>
  %row = vector.extract %x[0] : vector<5xi32> from vector<3x5xi32>
  %peaks, %top = vector.scan <maxsi>, %x, %row {inclusive = true, reduction_dim = 0}
      : vector<3x5xi32>, vector<5xi32>
  %mask = vector.create_mask %n, %n : vector<3x5xi1>
  %outer = vector.mask %mask {
    vector.outerproduct %y, %top, %x : vector<3xi32>, vector<5xi32>
  } : vector<3x5xi1> -> vector<3x5xi32>
  %least = vector.reduction <minsi>, %row : vector<5xi32> into i32
  return %all, %last, %peaks, %outer, %least
      : vector<3x5xi32>, vector<3xi32>, vector<3x5xi32>, vector<3x5xi32>, i32
}

// The loop swaps the vectors that it carries.
func.func @carry(%x: tensor<?x6xi32>, %start: vector<6xi32>) -> (vector<6xi32>, vector<6xi32>) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %zero = arith.constant 0 : i32
  %ones = arith.constant dense<1> : vector<6xi32>
  %n = tensor.dim %x, %c0 : tensor<?x6xi32>
  %r:2 = scf.for %i = %c0 to %n step %c1 iter_args(%a = %start, %b = %ones)
      -> (vector<6xi32>, vector<6xi32>) {
    %row = vector.transfer_read %x[%i, %c0], %zero : tensor<?x6xi32>, vector<6xi32>
    %odd = arith.index_cast %i : index to i1
    %next = scf.if %odd -> vector<6xi32> {
      %sum = arith.addi %a, %row : vector<6xi32>
      scf.yield %sum : vector<6xi32>
    } else {
      scf.yield %a : vector<6xi32>
    }
    scf.yield %b, %next : vector<6xi32>, vector<6xi32>
  }
  return %r#0, %r#1 : vector<6xi32>, vector<6xi32>
}

// A gather from a view counts in the view's rows, not in its parent's.
func.func @window(%x: tensor<6x9xi32>, %fill: vector<4xi32>) -> vector<4xi32> {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %at = arith.constant dense<[0, 2, 7, 5]> : vector<4xi32>
  %on = arith.constant dense<[true, true, true, false]> : vector<4xi1>
  %all = bufferization.to_buffer %x read_only : tensor<6x9xi32> to memref<6x9xi32>
  %view = memref.subview %all[1, 2] [4, 3] [1, 1]
      : memref<6x9xi32> to memref<4x3xi32, strided<[9, 1], offset: 11>>
  %v = vector.gather %view[%c0, %c1] [%at], %on, %fill
      : memref<4x3xi32, strided<[9, 1], offset: 11>>, vector<4xi32>, vector<4xi1>, vector<4xi32>
      into vector<4xi32>
  return %v : vector<4xi32>
}

// Three of these would not fit in a thread's memory.
func.func @large(%x: tensor<65536xi32>, %y: tensor<65536xi32>) -> tensor<65536xi32> {
  %c0 = arith.constant 0 : index
  %zero = arith.constant 0 : i32
  %a = vector.transfer_read %x[%c0], %zero : tensor<65536xi32>, vector<65536xi32>
  %b = vector.transfer_read %y[%c0], %zero : tensor<65536xi32>, vector<65536xi32>
  %sum = arith.addi %a, %b : vector<65536xi32>
  %e = tensor.empty() : tensor<65536xi32>
  %z = vector.transfer_write %sum, %e[%c0] : vector<65536xi32>, tensor<65536xi32>
  return %z : tensor<65536xi32>
}

func.func @large_sum(%x: tensor<65536xi32>, %y: tensor<65536xi32>) -> tensor<65536xi32> {
  %sum = arith.addi %x, %y : tensor<65536xi32>
  return %sum : tensor<65536xi32>
}

// A row at the origin is not the whole tensor.
// CHECK: 9, 9, 9
// CHECK-NEXT: 4, 5, 6
func.func @keep() -> tensor<2x3xi32> {
  %c0 = arith.constant 0 : index
  %t = arith.constant dense<[[1, 2, 3], [4, 5, 6]]> : tensor<2x3xi32>
  %nines = arith.constant dense<9> : vector<3xi32>
  %y = vector.transfer_write %nines, %t[%c0, %c0] : vector<3xi32>, tensor<2x3xi32>
  return %y : tensor<2x3xi32>
}
