// RUN: raddle-opt %s --raddle-bufferize | FileCheck %s --check-prefixes=FIRST,SECOND
// RUN: raddle-opt %s --raddle-bufferize=copy-before-write | FileCheck %s --check-prefixes=FIRST-COPIES,SECOND-COPIES
// RUN: raddle-opt %s --raddle-bufferize=no-analysis=second | FileCheck %s --check-prefixes=FIRST,SECOND-COPIES
// RUN: raddle-opt %s --raddle-bufferize=skip=tensor.insert | FileCheck %s --check-prefix=SKIPPED
// RUN: raddle-opt %s --raddle-bufferize=print-analysis | FileCheck %s --check-prefix=ANALYSIS

// FIRST-LABEL: @first
// FIRST-NEXT: memref.store %arg1, %arg0
// FIRST-COPIES-LABEL: @first
// FIRST-COPIES: memref.copy %arg0
// SKIPPED-LABEL: @first(%arg0: memref
// SKIPPED: tensor.insert
// ANALYSIS-LABEL: @first(%arg0: tensor
// ANALYSIS-NEXT: tensor.insert {{.*}} {__inplace_operands_attr__ = ["none", "true", "none"]}
func.func @first(%t: tensor<8xf32> {bufferization.writable = true}, %s: f32, %i: index) -> tensor<8xf32> {
  %r = tensor.insert %s into %t[%i] : tensor<8xf32>
  return %r : tensor<8xf32>
}

// SECOND-LABEL: @second
// SECOND-NEXT: memref.store %arg1, %arg0
// SECOND-COPIES-LABEL: @second
// SECOND-COPIES: memref.copy %arg0
func.func @second(%t: tensor<8xf32> {bufferization.writable = true}, %s: f32, %i: index) -> tensor<8xf32> {
  %r = tensor.insert %s into %t[%i] : tensor<8xf32>
  return %r : tensor<8xf32>
}

// ANALYSIS-LABEL: @conflict
// ANALYSIS-NEXT: tensor.insert {{.*}}CONFL-WRITE{{.*}} ["none", "false", "none"]
func.func @conflict(%t: tensor<8xf32> {bufferization.writable = true}, %s: f32, %i: index) -> (tensor<8xf32>, f32) {
  %r = tensor.insert %s into %t[%i] : tensor<8xf32>
  %old = tensor.extract %t[%i] : tensor<8xf32>
  return %r, %old : tensor<8xf32>, f32
}
