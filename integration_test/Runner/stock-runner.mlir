// What the `llvm` stage leaves needs nothing of Raddle but its runtime.
// RUN: raddle-opt %s --raddle-to-llvm=arch=sm_75 -o %t.mlir
// RUN: FileCheck %s --check-prefix=IR --implicit-check-not=func.func --implicit-check-not=memref. < %t.mlir
// IR: gpu.binary
// DEFINE: %{run} = mlir-runner %t.mlir --shared-libs=%mlir_cuda_runtime,%mlir_c_runner_utils --entry-point-result=f32 -e

func.func private @sum_at(%at: i32) -> f32 {
  %table = arith.constant dense<[1.0, 2.0, 4.0, 8.0]> : tensor<4xf32>
  %places = tensor.generate {
  ^bb0(%i: index):
    %place = arith.index_cast %i : index to i32
    %shifted = arith.addi %place, %at : i32
    tensor.yield %shifted : i32
  } : tensor<2xi32>
  %zero = arith.constant dense<0.0> : tensor<f32>
  %sum = linalg.reduce ins(%places : tensor<2xi32>) outs(%zero : tensor<f32>) dimensions = [0] (%place: i32, %old: f32) {
    %i = arith.index_cast %place : i32 to index
    // FAILS: stock-runner.mlir:[[@LINE+1]]:13: error: run-time check failed: the index is outside
    %term = tensor.extract %table[%i] : tensor<4xf32>
    %new = arith.addf %old, %term : f32
    linalg.yield %new : f32
  }
  %result = tensor.extract %sum[] : tensor<f32>
  return %result : f32
}

// RUN: %{run} inside | FileCheck %s
// CHECK: 1.200000e+01
func.func @inside() -> f32 {
  %at = arith.constant 2 : i32
  %sum = call @sum_at(%at) : (i32) -> f32
  return %sum : f32
}

// RUN: not %{run} outside 2>&1 | FileCheck %s --check-prefix=FAILS
func.func @outside() -> f32 {
  %at = arith.constant 3 : i32
  %sum = call @sum_at(%at) : (i32) -> f32
  return %sum : f32
}

// RUN: %{run} prints | FileCheck %s --check-prefix=ORDER
// ORDER: kernel
// ORDER: host
func.func @prints() -> f32 {
  %c1 = arith.constant 1 : index
  gpu.launch blocks(%bx, %by, %bz) in (%gx = %c1, %gy = %c1, %gz = %c1)
             threads(%tx, %ty, %tz) in (%sx = %c1, %sy = %c1, %sz = %c1) {
    gpu.printf "kernel\n"
    gpu.terminator
  }
  vector.print str "host\n"
  %zero = arith.constant 0.0 : f32
  return %zero : f32
}
