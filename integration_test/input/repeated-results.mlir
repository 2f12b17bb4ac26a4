// One tensor that comes out twice is two values: a write to one leaves the other.
// DEFINE: %{run} = raddle run %s --input 2 --entry
// CHECK: [4, 8, 12, 16, 4, 9, 12, 16]

!four = tensor<4xi32>

// RUN: %{run} loop | FileCheck %s
func.func @loop(%n: index) -> tensor<8xi32> {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %nine = arith.constant 9 : i32
  %x = arith.constant dense<[1, 2, 3, 4]> : tensor<4xi32>
  %r:2 = scf.for %i = %c0 to %n step %c1 iter_args(%a = %x, %b = %x) -> (!four, !four) {
    %sum = arith.addi %a, %b : !four
    scf.yield %sum, %sum : !four, !four
  }
  %changed = tensor.insert %nine into %r#1[%c1] : tensor<4xi32>
  %y = tensor.concat dim(0) %r#0, %changed : (tensor<4xi32>, tensor<4xi32>) -> tensor<8xi32>
  return %y : tensor<8xi32>
}

// RUN: %{run} view | FileCheck %s
func.func @view(%n: index) -> tensor<8xi32> {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %nine = arith.constant 9 : i32
  %x = arith.constant dense<[1, 2, 3, 4]> : tensor<4xi32>
  %r:2 = scf.for %i = %c0 to %n step %c1 iter_args(%a = %x, %b = %x) -> (!four, !four) {
    %sum = arith.addi %a, %b : !four
    %first = arith.divui %i, %n : index
    %view = tensor.extract_slice %sum[%first] [4] [1] : !four to !four
    scf.yield %sum, %view : !four, !four
  }
  %changed = tensor.insert %nine into %r#1[%c1] : tensor<4xi32>
  %y = tensor.concat dim(0) %r#0, %changed : (tensor<4xi32>, tensor<4xi32>) -> tensor<8xi32>
  return %y : tensor<8xi32>
}

// RUN: %{run} while | FileCheck %s
func.func @while(%n: index) -> tensor<8xi32> {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %nine = arith.constant 9 : i32
  %x = arith.constant dense<[1, 2, 3, 4]> : tensor<4xi32>
  %r:3 = scf.while (%a = %x, %b = %x, %i = %c0) : (!four, !four, index) -> (!four, !four, index) {
    %more = arith.cmpi ult, %i, %n : index
    scf.condition(%more) %a, %b, %i : !four, !four, index
  } do {
  ^bb0(%a: !four, %b: !four, %i: index):
    %sum = arith.addi %a, %b : !four
    %next = arith.addi %i, %c1 : index
    scf.yield %sum, %sum, %next : !four, !four, index
  }
  %changed = tensor.insert %nine into %r#1[%c1] : tensor<4xi32>
  %y = tensor.concat dim(0) %r#0, %changed : (tensor<4xi32>, tensor<4xi32>) -> tensor<8xi32>
  return %y : tensor<8xi32>
}

func.func private @doubled(%n: index) -> (!four, !four) {
  %c1 = arith.constant 1 : index
  %x = arith.constant dense<[1, 2, 3, 4]> : !four
  %more = arith.cmpi ugt, %n, %c1 : index
  %half = scf.if %more -> !four {
    %fewer = arith.subi %n, %c1 : index
    %r:2 = func.call @doubled(%fewer) : (index) -> (!four, !four)
    scf.yield %r#0 : !four
  } else {
    scf.yield %x : !four
  }
  %sum = arith.addi %half, %half : !four
  return %sum, %sum : !four, !four
}

// RUN: %{run} recursive | FileCheck %s
func.func @recursive(%n: index) -> tensor<8xi32> {
  %c1 = arith.constant 1 : index
  %nine = arith.constant 9 : i32
  %r:2 = func.call @doubled(%n) : (index) -> (!four, !four)
  %changed = tensor.insert %nine into %r#1[%c1] : tensor<4xi32>
  %y = tensor.concat dim(0) %r#0, %changed : (tensor<4xi32>, tensor<4xi32>) -> tensor<8xi32>
  return %y : tensor<8xi32>
}
