// RUN: raddle-opt %s --raddle-convert-index-ops --raddle-expand-complex --raddle-recursion-to-loops --canonicalize | FileCheck %s

// CHECK-NOT:   ceildiv
// CHECK-LABEL: @ceilings
// CHECK:       arith.ceildivsi
// CHECK:       affine.apply
func.func @ceilings(%a: index, %b: index) -> (index, index) {
  %x = index.ceildivs %a, %b
  %y = affine.apply affine_map<(a) -> (a ceildiv 7)>(%a)
  return %x, %y : index, index
}

// CHECK-LABEL: @plus_zero
// CHECK-COUNT-2: arith.addf
func.func @plus_zero(%z: complex<f32>) -> complex<f32> {
  %zero = complex.constant [0.0 : f32, 0.0 : f32] : complex<f32>
  %sum = complex.add %z, %zero : complex<f32>
  return %sum : complex<f32>
}

func.func @count(%n: i32) -> i32 {
  %one = arith.constant 1 : i32
  %isLast = arith.cmpi sle, %n, %one : i32
  cf.cond_br %isLast, ^last, ^more
^last:
  return %n : i32
^more:
  %less = arith.subi %n, %one : i32
  %rest = func.call @count(%less) : (i32) -> i32
  %sum = arith.addi %rest, %n : i32
  return %sum : i32
}

// Only device code gets the loop. It keeps %n and where to return to.
// CHECK-LABEL: @calls
// CHECK:       call @count(
// CHECK:       linalg.map
// CHECK-COUNT-2: memref.alloca() : memref<1024xi32, #gpu.address_space<private>>
// CHECK:       scf.while
// CHECK-NOT:   call @
func.func @calls(%x: tensor<8xi32>, %n: i32) -> (i32, tensor<8xi32>) {
  %host = func.call @count(%n) : (i32) -> i32
  %y = linalg.map ins(%x : tensor<8xi32>) outs(%x : tensor<8xi32>) (%a: i32, %o: i32) {
    %c = func.call @count(%a) : (i32) -> i32
    linalg.yield %c : i32
  }
  return %host, %y : i32, tensor<8xi32>
}
