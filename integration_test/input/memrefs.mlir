// Work on memory. Each run must also free all that it allocates.

// DEFINE: %{run} = raddle run %s --stats %t.json
// DEFINE: %{freed} = FileCheck %s --check-prefix=FREED --input-file %t.json
// FREED: "leaked_device_bytes": 0

// An update in place reads the old values of other positions.
// RUN: %{run} --entry shift | FileCheck %s --check-prefix=SHIFT && %{freed}
// SHIFT: [1, 3, 5, 7, 9]
func.func @shift() -> memref<5xi32> {
  %start = arith.constant dense<[1, 2, 3, 4, 5]> : tensor<5xi32>
  %m = memref.alloc() : memref<5xi32>
  bufferization.materialize_in_destination %start in writable %m : (tensor<5xi32>, memref<5xi32>) -> ()
  %head = memref.subview %m[0] [4] [1] : memref<5xi32> to memref<4xi32, strided<[1]>>
  %tail = memref.subview %m[1] [4] [1] : memref<5xi32> to memref<4xi32, strided<[1], offset: 1>>
  linalg.add ins(%head, %tail : memref<4xi32, strided<[1]>>, memref<4xi32, strided<[1], offset: 1>>)
      outs(%tail : memref<4xi32, strided<[1], offset: 1>>)
  return %m : memref<5xi32>
}

// RUN: %{run} --check --entry views --input random:6x9 --input random:9x6 && %{freed}
// RUN: %{run} --check --entry views --input random:0x9 --input random:9x0 && %{freed}
func.func @views(%a: memref<?x9xf32>, %b: memref<9x?xf32>) {
  %c0 = arith.constant 0 : index
  %n = memref.dim %a, %c0 : memref<?x9xf32>
  %turned = memref.transpose %b (i, j) -> (j, i) : memref<9x?xf32> to memref<?x9xf32, strided<[1, ?]>>
  linalg.mul ins(%a, %turned : memref<?x9xf32>, memref<?x9xf32, strided<[1, ?]>>) outs(%turned : memref<?x9xf32, strided<[1, ?]>>)
  %column = memref.subview %a[0, 4] [%n, 1] [1, 1] : memref<?x9xf32> to memref<?xf32, strided<[9], offset: 4>>
  %row = memref.subview %b[2, 0] [1, %n] [1, 1] : memref<9x?xf32> to memref<?xf32, strided<[1], offset: ?>>
  memref.copy %row, %column : memref<?xf32, strided<[1], offset: ?>> to memref<?xf32, strided<[9], offset: 4>>
  return
}

// Fusion moves the read of the buffer past a write to it.
// RUN: %{run} --check --entry swap --input random --input random && %{freed}
func.func @swap(%a: memref<7xf32>, %b: memref<7xf32>) {
  %kept = memref.alloca() : memref<7xf32>
  linalg.negf ins(%a : memref<7xf32>) outs(%kept : memref<7xf32>)
  linalg.abs ins(%b : memref<7xf32>) outs(%a : memref<7xf32>)
  linalg.add ins(%kept, %kept : memref<7xf32>, memref<7xf32>) outs(%b : memref<7xf32>)
  return
}

// RUN: %{run} --check --entry ping_pong --input random --input random --input 3 && %{freed}
func.func @ping_pong(%a: memref<7xi32>, %b: memref<7xi32>, %steps: index) {
  %r:2 = affine.for %i = 0 to %steps iter_args(%from = %a, %to = %b) -> (memref<7xi32>, memref<7xi32>) {
    linalg.add ins(%from, %a : memref<7xi32>, memref<7xi32>) outs(%to : memref<7xi32>)
    affine.yield %to, %from : memref<7xi32>, memref<7xi32>
  }
  return
}

// RUN: %{run} --entry globals | FileCheck %s --check-prefix=GLOBALS && %{freed}
// GLOBALS: [1, 2, 3]
// GLOBALS: [2, 4, 6]
// GLOBALS: i32 = 12
ml_program.global private mutable @total(dense<[1, 2, 3]> : tensor<3xi32>) : tensor<3xi32>
ml_program.global private mutable @calls(10 : i32) : i32
func.func private @double() -> tensor<3xi32> attributes {no_inline} {
  %one = arith.constant 1 : i32
  %old = ml_program.global_load @total : tensor<3xi32>
  %new = arith.addi %old, %old : tensor<3xi32>
  ml_program.global_store @total = %new : tensor<3xi32>
  %calls = ml_program.global_load @calls : i32
  %more = arith.addi %calls, %one : i32
  ml_program.global_store @calls = %more : i32
  return %old : tensor<3xi32>
}
func.func @globals() -> (tensor<3xi32>, tensor<3xi32>, i32) {
  %first = call @double() : () -> tensor<3xi32>
  %second = call @double() : () -> tensor<3xi32>
  %calls = ml_program.global_load @calls : i32
  return %first, %second, %calls : tensor<3xi32>, tensor<3xi32>, i32
}

// RUN: %{run} --entry grow --input 4 | FileCheck %s --check-prefix=GROW && %{freed}
// GROW: [5, 5, 6, 6]
// GROW: [5, 5]
func.func @grow(%n: index) -> (memref<?xi32>, memref<2xi32>) {
  %five = arith.constant 5 : i32
  %six = arith.constant 6 : i32
  %small = memref.alloc() : memref<2xi32>
  linalg.fill ins(%five : i32) outs(%small : memref<2xi32>)
  %before = bufferization.clone %small : memref<2xi32> to memref<2xi32>
  %large = memref.realloc %small(%n) : memref<2xi32> to memref<?xi32>
  %added = memref.subview %large[2] [2] [1] : memref<?xi32> to memref<2xi32, strided<[1], offset: 2>>
  linalg.fill ins(%six : i32) outs(%added : memref<2xi32, strided<[1], offset: 2>>)
  return %large, %before : memref<?xi32>, memref<2xi32>
}

// RUN: %{run} --check --entry reshape --input random:12 --input 3 --input 4 && %{freed}
func.func @reshape(%flat: memref<?xi32>, %rows: index, %columns: index) -> memref<?x?xi32> {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %shape = memref.alloca() : memref<2xindex>
  memref.store %rows, %shape[%c0] : memref<2xindex>
  memref.store %columns, %shape[%c1] : memref<2xindex>
  %wide = memref.reshape %flat(%shape) : (memref<?xi32>, memref<2xindex>) -> memref<?x?xi32>
  %tall = memref.alloc(%columns, %rows) : memref<?x?xi32>
  linalg.transpose ins(%wide : memref<?x?xi32>) outs(%tall : memref<?x?xi32>) permutation = [1, 0]
  return %tall : memref<?x?xi32>
}
