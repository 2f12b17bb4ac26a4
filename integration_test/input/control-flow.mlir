// Tensors that control flow carries. Each run must free all that it allocates.

// DEFINE: %{run} = raddle run %s --check --stats %t.json
// DEFINE: %{freed} = FileCheck %s --input-file %t.json
// CHECK: "leaked_device_bytes": 0

// A loop of branches with two exits.
// RUN: %{run} --entry branches --input random:11 --input 0 && %{freed}
// RUN: %{run} --entry branches --input random:11 --input 3 && %{freed}
// RUN: %{run} --entry branches --input random:11 --input 9 && %{freed}
func.func @branches(%x: tensor<?xi32>, %n: index) -> tensor<?xi32> {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c5 = arith.constant 5 : index
  cf.br ^test(%x, %c0 : tensor<?xi32>, index)
^test(%t: tensor<?xi32>, %i: index):
  %more = arith.cmpi slt, %i, %n : index
  cf.cond_br %more, ^step, ^done
^step:
  %sum = arith.addi %t, %x : tensor<?xi32>
  %next = arith.addi %i, %c1 : index
  %enough = arith.cmpi eq, %next, %c5 : index
  cf.cond_br %enough, ^early, ^test(%sum, %next : tensor<?xi32>, index)
^early:
  %square = arith.muli %sum, %t : tensor<?xi32>
  return %square : tensor<?xi32>
^done:
  return %t : tensor<?xi32>
}

// The results are one buffer on some paths, and an argument on others.
// RUN: %{run} --entry choice --input random --input 0 && %{freed}
// RUN: %{run} --entry choice --input random --input 1 && %{freed}
// RUN: %{run} --entry choice --input random --input 2 && %{freed}
func.func @choice(%x: tensor<9xi32>, %which: index) -> (tensor<9xi32>, tensor<9xi32>, tensor<9xi32>) {
  %twice = arith.addi %x, %x : tensor<9xi32>
  %r:2 = scf.index_switch %which -> tensor<9xi32>, tensor<9xi32>
  case 0 {
    scf.yield %twice, %twice : tensor<9xi32>, tensor<9xi32>
  }
  case 1 {
    %square = arith.muli %x, %x : tensor<9xi32>
    scf.yield %square, %square : tensor<9xi32>, tensor<9xi32>
  }
  default {
    scf.yield %x, %twice : tensor<9xi32>, tensor<9xi32>
  }
  return %r#0, %r#1, %twice : tensor<9xi32>, tensor<9xi32>, tensor<9xi32>
}

// RUN: %{run} --entry growing --input random:3 --input 4 && %{freed}
// RUN: %{run} --entry growing --input random:0 --input 2 && %{freed}
func.func @growing(%x: tensor<?xi32>, %steps: index) -> (tensor<?xi32>, tensor<?xi32>) {
  %r:2 = affine.for %i = 0 to %steps iter_args(%old = %x, %new = %x) -> (tensor<?xi32>, tensor<?xi32>) {
    %both = tensor.concat dim(0) %new, %old : (tensor<?xi32>, tensor<?xi32>) -> tensor<?xi32>
    affine.yield %new, %both : tensor<?xi32>, tensor<?xi32>
  }
  return %r#0, %r#1 : tensor<?xi32>, tensor<?xi32>
}

// RUN: %{run} --entry fibonacci --input random --input 5 && %{freed}
func.func @fibonacci(%x: tensor<6xi32>, %n: index) -> tensor<6xi32> {
  %c1 = arith.constant 1 : index
  %small = arith.cmpi sle, %n, %c1 : index
  cf.cond_br %small, ^base, ^recurse
^base:
  return %x : tensor<6xi32>
^recurse:
  %one_less = arith.subi %n, %c1 : index
  %two_less = arith.subi %one_less, %c1 : index
  %a = call @fibonacci(%x, %one_less) : (tensor<6xi32>, index) -> tensor<6xi32>
  %b = call @fibonacci(%a, %two_less) : (tensor<6xi32>, index) -> tensor<6xi32>
  %sum = arith.addi %a, %b : tensor<6xi32>
  return %sum : tensor<6xi32>
}

// The canonicalizer gives the second copy of %next a wrong value.
// RUN: raddle run %s --entry forwarded_twice --input 4 | FileCheck %s --check-prefix=TWICE
// TWICE: [10, 11]
func.func @forwarded_twice(%limit: i32) -> tensor<2xi32> {
  %x = arith.constant dense<[0, 1]> : tensor<2xi32>
  %zero = arith.constant 0 : i32
  %one = arith.constant 1 : i32
  %r:3 = scf.while (%t = %x, %k = %zero) : (tensor<2xi32>, i32) -> (tensor<2xi32>, i32, i32) {
    %more = arith.cmpi slt, %k, %limit : i32
    %next = scf.if %more -> i32 {
      %up = arith.addi %k, %one : i32
      scf.yield %up : i32
    } else {
      scf.yield %zero : i32
    }
    scf.condition(%more) %t, %next, %next : tensor<2xi32>, i32, i32
  } do {
  ^bb0(%t: tensor<2xi32>, %count: i32, %amount: i32):
    %amounts = tensor.splat %amount : tensor<2xi32>
    %sum = arith.addi %t, %amounts : tensor<2xi32>
    scf.yield %sum, %count : tensor<2xi32>, i32
  }
  return %r#0 : tensor<2xi32>
}
