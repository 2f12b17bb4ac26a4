// Scalar loops and mapped scf.forall, against the CPU.
// DEFINE: %{check} = raddle run %s --check --entry
// RUN: %{check} recurrence --input random:9x200
// RUN: %{check} rows --input random:5x300 --input random:5
// RUN: %{check} search --input random:50
// RUN: %{check} swap --input random --input random --input 5
// RUN: %{check} count --input random:1000
// RUN: %{check} scratch --input random:70
// RUN: %{check} views --input random --input random
// RUN: %{check} exchange --input random --input 3
// RUN: %{check} total --input random:100
// RUN: %{check} unchanged --input random

// Each row follows from the one before it, and its columns are independent.
func.func @recurrence(%x: memref<?x200xi32>) {
  %c0 = arith.constant 0 : index
  %n = memref.dim %x, %c0 : memref<?x200xi32>
  affine.for %i = 1 to %n {
    affine.for %j = 0 to 200 {
      %above = affine.load %x[%i - 1, (%j + 77) mod 200] : memref<?x200xi32>
      %own = affine.load %x[%i, %j] : memref<?x200xi32>
      %sum = arith.addi %above, %own : i32
      affine.store %sum, %x[%i, %j] : memref<?x200xi32>
    }
  }
  return
}

// A sequential loop between parallel ones, whose result all threads need.
func.func @rows(%x: memref<?x300xi32>, %sums: memref<?xi32>) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c300 = arith.constant 300 : index
  %zero = arith.constant 0 : i32
  %n = memref.dim %x, %c0 : memref<?x300xi32>
  scf.parallel (%i) = (%c0) to (%n) step (%c1) {
    %total = scf.for %j = %c0 to %c300 step %c1 iter_args(%sum = %zero) -> i32 {
      %v = memref.load %x[%i, %j] : memref<?x300xi32>
      %more = arith.addi %sum, %v : i32
      memref.store %more, %x[%i, %j] : memref<?x300xi32>
      scf.yield %more : i32
    }
    memref.store %total, %sums[%i] : memref<?xi32>
    scf.for %j = %c0 to %c300 step %c1 {
      %v = memref.load %x[%i, %j] : memref<?x300xi32>
      %left = arith.subi %total, %v : i32
      memref.store %left, %x[%i, %j] : memref<?x300xi32>
    }
  }
  return
}

func.func @search(%x: tensor<?xi32>) -> (index, tensor<?xi32>) {
  %c0 = index.constant 0
  %c3 = index.constant 3
  %n = tensor.dim %x, %c0 : tensor<?xi32>
  %end, %y = scf.while (%i = %c0, %t = %x) : (index, tensor<?xi32>) -> (index, tensor<?xi32>) {
    %more = index.cmp slt(%i, %n)
    scf.condition(%more) %i, %t : index, tensor<?xi32>
  } do {
  ^bb0(%i: index, %t: tensor<?xi32>):
    %v = tensor.extract %t[%i] : tensor<?xi32>
    %square = arith.muli %v, %v : i32
    %next = tensor.insert %square into %t[%i] : tensor<?xi32>
    %on = index.add %i, %c3
    scf.yield %on, %next : index, tensor<?xi32>
  }
  return %end, %y : index, tensor<?xi32>
}

func.func @swap(%a: memref<4xi32>, %b: memref<4xi32>, %steps: index) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %r:2 = scf.for %i = %c0 to %steps step %c1 iter_args(%from = %a, %to = %b)
      -> (memref<4xi32>, memref<4xi32>) {
    %v = memref.load %from[%c0] : memref<4xi32>
    %w = memref.load %to[%c1] : memref<4xi32>
    %sum = arith.addi %v, %w : i32
    memref.store %sum, %to[%c0] : memref<4xi32>
    %odd = arith.trunci %sum : i32 to i1
    %either = arith.select %odd, %from, %to : memref<4xi32>
    memref.store %v, %either[%c1] : memref<4xi32>
    scf.yield %to, %from : memref<4xi32>, memref<4xi32>
  }
  return
}

func.func @count(%x: memref<?xi32>) -> (memref<4xi32>, memref<4xf32>) {
  %c0 = arith.constant 0 : index
  %c3 = arith.constant 3 : index
  %zero = arith.constant 0 : i32
  %none = arith.constant 0.0 : f32
  %one = arith.constant 1.0 : f32
  %n = memref.dim %x, %c0 : memref<?xi32>
  %sums = memref.alloc() : memref<4xi32>
  %counts = memref.alloc() : memref<4xf32>
  linalg.fill ins(%zero : i32) outs(%sums : memref<4xi32>)
  linalg.fill ins(%none : f32) outs(%counts : memref<4xf32>)
  scf.forall (%i) in (%n) {
    %v = memref.load %x[%i] : memref<?xi32>
    %wide = arith.index_cast %v : i32 to index
    %bin = arith.andi %wide, %c3 : index
    %0 = memref.atomic_rmw addi %v, %sums[%bin] : (i32, memref<4xi32>) -> i32
    %1 = memref.atomic_rmw addf %one, %counts[%bin] : (f32, memref<4xf32>) -> f32
  }
  return %sums, %counts : memref<4xi32>, memref<4xf32>
}

// Each iteration has a temporary whose size is bounded, but not constant.
func.func @scratch(%x: tensor<?xi32>) -> tensor<?xi32> {
  %c0 = arith.constant 0 : index
  %n = tensor.dim %x, %c0 : tensor<?xi32>
  %y = scf.forall (%i) = (0) to (%n) step (8) shared_outs(%all = %x) -> tensor<?xi32> {
    %size = affine.min affine_map<(i)[n] -> (8, n - i)>(%i)[%n]
    %own = tensor.extract_slice %all[%i] [%size] [1] : tensor<?xi32> to tensor<?xi32>
    %e = tensor.empty(%size) : tensor<?xi32>
    %square = linalg.mul ins(%own, %own : tensor<?xi32>, tensor<?xi32>) outs(%e : tensor<?xi32>) -> tensor<?xi32>
    %sum = linalg.add ins(%square, %own : tensor<?xi32>, tensor<?xi32>) outs(%own : tensor<?xi32>) -> tensor<?xi32>
    scf.forall.in_parallel {
      tensor.parallel_insert_slice %sum into %all[%i] [%size] [1] : tensor<?xi32> into tensor<?xi32>
    }
  }
  return %y : tensor<?xi32>
}

func.func @views(%x: memref<3x4x6xi32>, %y: memref<3x8x3xi32>) {
  scf.forall (%i) in (3) {
    %plane = memref.subview %x[%i, 0, 0] [1, 4, 6] [1, 1, 1]
        : memref<3x4x6xi32> to memref<4x6xi32, strided<[6, 1], offset: ?>>
    %flat = memref.collapse_shape %plane [[0, 1]]
        : memref<4x6xi32, strided<[6, 1], offset: ?>> into memref<24xi32, strided<[1], offset: ?>>
    %rows = memref.expand_shape %flat [[0, 1]] output_shape [3, 8]
        : memref<24xi32, strided<[1], offset: ?>> into memref<3x8xi32, strided<[8, 1], offset: ?>>
    %turned = memref.transpose %rows (a, b) -> (b, a)
        : memref<3x8xi32, strided<[8, 1], offset: ?>> to memref<8x3xi32, strided<[1, 8], offset: ?>>
    %out = memref.subview %y[%i, 0, 0] [1, 8, 3] [1, 1, 1]
        : memref<3x8x3xi32> to memref<8x3xi32, strided<[3, 1], offset: ?>>
    memref.copy %turned, %out
        : memref<8x3xi32, strided<[1, 8], offset: ?>> to memref<8x3xi32, strided<[3, 1], offset: ?>>
  }
  return
}

// The tile is used again on each trip, so its reads need barriers on both sides.
func.func @exchange(%x: memref<2x100xi32>, %trips: index) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  scf.forall (%b) in (2) {
    %tile = memref.alloc() : memref<100xi32, #gpu.address_space<workgroup>>
    scf.for %t = %c0 to %trips step %c1 {
      scf.forall (%i) in (100) {
        %v = memref.load %x[%b, %i] : memref<2x100xi32>
        memref.store %v, %tile[%i] : memref<100xi32, #gpu.address_space<workgroup>>
      } {mapping = [#gpu.thread<x>]}
      scf.forall (%i) in (100) {
        %peer = affine.apply affine_map<(i) -> ((i + 45) mod 100)>(%i)
        %v = memref.load %tile[%peer] : memref<100xi32, #gpu.address_space<workgroup>>
        memref.store %v, %x[%b, %i] : memref<2x100xi32>
      } {mapping = [#gpu.thread<x>]}
    }
  } {mapping = [#gpu.block<x>]}
  return
}

func.func @total(%x: memref<?xi32>) -> i32 {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %zero = arith.constant 0 : i32
  %n = memref.dim %x, %c0 : memref<?xi32>
  %sum = scf.parallel (%i) = (%c0) to (%n) step (%c1) init (%zero) -> i32 {
    %v = memref.load %x[%i] : memref<?xi32>
    scf.reduce(%v : i32) {
    ^bb0(%a: i32, %b: i32):
      %s = arith.addi %a, %b : i32
      scf.reduce.return %s : i32
    }
  }
  return %sum : i32
}

// The loop hands on one value as it is, and swaps two.
func.func @unchanged(%x: tensor<41xi8>) -> tensor<4xi8> {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c41 = arith.constant 41 : index
  %two = arith.constant 2 : i8
  %one = arith.constant 1 : i8
  %r:4 = scf.for %i = %c0 to %c41 step %c1 iter_args(%p = %two, %q = %one, %a = %one, %b = %two) -> (i8, i8, i8, i8) {
    %v = tensor.extract %x[%i] : tensor<41xi8>
    %next = arith.addi %q, %v : i8
    scf.yield %p, %next, %b, %a : i8, i8, i8, i8
  }
  %all = tensor.from_elements %r#0, %r#1, %r#2, %r#3 : tensor<4xi8>
  return %all : tensor<4xi8>
}
