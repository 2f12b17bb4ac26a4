// --check lets rounding pass, and nothing else.

// The CPU adds these one after another in f16, which is far from the device's
// wider sum. The run in f64 explains the difference.
// RUN: raddle run %s --entry sum --input random:8x2000 --check 2>&1 | FileCheck %s --check-prefix=PASS
// PASS: check passed
func.func @sum(%x: tensor<8x?xf16>) -> tensor<8xf16> {
  %zero = arith.constant dense<0.0> : tensor<8xf16>
  %sum = linalg.reduce { arith.addf } ins(%x : tensor<8x?xf16>) outs(%zero : tensor<8xf16>) dimensions = [1]
  return %sum : tensor<8xf16>
}

// This returns what the call before it set, so the first run differs from the
// later ones, here by about 1e-4.
func.func private @umask(i32) -> i32

// RUN: rm -f %t.npy
// RUN: not raddle run %s --entry drift --input random --check --output %t.npy 2>&1 | FileCheck %s --check-prefix=DRIFT
// RUN: not test -e %t.npy
// DRIFT: check.mlir:[[@LINE+1]]:1: error: result 0 differs from the CPU's in 1 of 6 numbers: at [1, 2] it is
func.func @drift(%x: tensor<2x3xf32>) -> tensor<2x3xf32> {
  %c1 = arith.constant 1 : index
  %c2 = arith.constant 2 : index
  %scale = arith.constant 1.0e-6 : f32
  %mask = arith.constant 127 : i32
  %earlier = call @umask(%mask) : (i32) -> i32
  %float = arith.sitofp %earlier : i32 to f32
  %small = arith.mulf %float, %scale : f32
  %y = tensor.insert %small into %x[%c1, %c2] : tensor<2x3xf32>
  return %y : tensor<2x3xf32>
}

// Upstream's bufferization, left alone, would add to %x in place on the CPU.
// RUN: raddle run %s --entry branches --input random:11 --input 3 --check 2>&1 | FileCheck %s --check-prefix=PASS
func.func @branches(%x: tensor<?xi32>, %n: index) -> tensor<?xi32> {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  cf.br ^test(%x, %c0 : tensor<?xi32>, index)
^test(%sum: tensor<?xi32>, %i: index):
  %more = arith.cmpi slt, %i, %n : index
  cf.cond_br %more, ^step, ^done
^step:
  %larger = arith.addi %sum, %x : tensor<?xi32>
  %next = arith.addi %i, %c1 : index
  cf.br ^test(%larger, %next : tensor<?xi32>, index)
^done:
  return %sum : tensor<?xi32>
}

// RUN: raddle run %s --entry pick --input false --input random:9 --input random:4 --check 2>&1 \
// RUN:   | FileCheck %s --check-prefix=PASS
func.func @pick(%first: i1, %a: tensor<?xf32>, %b: tensor<?xf32>) -> tensor<?xf32> {
  %picked = arith.select %first, %a, %b : tensor<?xf32>
  return %picked : tensor<?xf32>
}
