// A loop that folds in any order is shared by all threads.
// DEFINE: %{check} = raddle run %s --check --entry
// RUN: %{check} sum --input random:9001 --input 5
// RUN: %{check} sum --input random:3 --input 5
// RUN: %{check} grid --input random
// RUN: raddle explain %s --entry sum | FileCheck %s --check-prefix=SHARED
// RUN: raddle explain %s --entry grid | FileCheck %s --check-prefix=SHARED
// RUN: raddle explain %s --entry in_order | FileCheck %s --check-prefix=SERIAL
// SHARED: #raddle.schedule<reduce
// SERIAL: one thread runs all

func.func @sum(%x: tensor<?xi32>, %first: index) -> (i32, i32) {
  %c0 = arith.constant 0 : index
  %c3 = arith.constant 3 : index
  %start = arith.constant 7 : i32
  %n = tensor.dim %x, %c0 : tensor<?xi32>
  %r:2 = scf.for %i = %first to %n step %c3 iter_args(%sum = %start, %least = %start) -> (i32, i32) {
    %v = tensor.extract %x[%i] : tensor<?xi32>
    %more = arith.addi %v, %sum : i32
    %less = arith.minsi %least, %v : i32
    scf.yield %more, %less : i32, i32
  }
  return %r#0, %r#1 : i32, i32
}

func.func @grid(%x: memref<30x50xf32>) -> f32 {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c30 = arith.constant 30 : index
  %c50 = arith.constant 50 : index
  %one = arith.constant 1.0 : f32
  %total = scf.parallel (%i, %j) = (%c1, %c0) to (%c30, %c50) step (%c1, %c1) init(%one) -> f32 {
    %v = memref.load %x[%i, %j] : memref<30x50xf32>
    %square = arith.mulf %v, %v : f32
    scf.reduce(%square : f32) {
    ^bb0(%a: f32, %b: f32):
      %sum = arith.addf %a, %b : f32
      scf.reduce.return %sum : f32
    }
  }
  memref.store %total, %x[%c1, %c1] : memref<30x50xf32>
  return %total : f32
}

func.func @in_order(%x: tensor<999xf32>, %start: f32) -> f32 {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %n = arith.constant 999 : index
  %total = scf.for %i = %c0 to %n step %c1 iter_args(%sum = %start) -> f32 {
    %v = tensor.extract %x[%i] : tensor<999xf32>
    %scaled = arith.mulf %sum, %start : f32
    %more = arith.addf %scaled, %v : f32
    scf.yield %more : f32
  }
  return %total : f32
}
