// RUN: raddle-opt %s --raddle-input | FileCheck %s --implicit-check-not=cf.assert
// RUN: raddle-opt %s --raddle-input --mlir-print-debuginfo --mlir-print-local-scope | FileCheck %s --check-prefix=PLACE

// Sizes that were found equal are not compared again.
// CHECK-LABEL: @chain
// CHECK: cf.assert %{{.*}}, "sizes disagree: dimension 0 of operand 0 must equal dimension 0 of operand 1"
// PLACE: cf.assert {{.*}}sizes.mlir":[[@LINE+2]]:
func.func @chain(%x: tensor<?xf32>, %y: tensor<?xf32>) -> tensor<?xf32> {
  %a = arith.addf %x, %y : tensor<?xf32>
  %b = arith.mulf %y, %a : tensor<?xf32>
  %c = arith.subf %b, %x : tensor<?xf32>
  return %c : tensor<?xf32>
}

// What one branch found does not hold after it.
// CHECK-LABEL: @branch
// CHECK: scf.if
// CHECK: cf.assert
// CHECK: else
// CHECK: cf.assert
func.func @branch(%x: tensor<?xf32>, %y: tensor<?xf32>, %wanted: i1) -> tensor<?xf32> {
  %a = scf.if %wanted -> tensor<?xf32> {
    %sum = arith.addf %x, %y : tensor<?xf32>
    scf.yield %sum : tensor<?xf32>
  } else {
    scf.yield %x : tensor<?xf32>
  }
  %b = arith.mulf %x, %y : tensor<?xf32>
  %c = tensor.concat dim(0) %a, %b : (tensor<?xf32>, tensor<?xf32>) -> tensor<?xf32>
  return %c : tensor<?xf32>
}

// CHECK-LABEL: @size_of_an_intermediate
// CHECK: %[[N:.*]] = tensor.dim %arg0
// CHECK: %[[ROWS:.*]] = arith.addi %[[N]], %[[N]]
// CHECK: %[[ALL:.*]] = arith.muli %[[ROWS]], %c3
// CHECK-NEXT: return %[[ALL]]
func.func @size_of_an_intermediate(%x: tensor<?x3xf32>) -> index {
  %c0 = arith.constant 0 : index
  %twice = tensor.concat dim(0) %x, %x : (tensor<?x3xf32>, tensor<?x3xf32>) -> tensor<?x3xf32>
  %flat = tensor.collapse_shape %twice [[0, 1]] : tensor<?x3xf32> into tensor<?xf32>
  %n = tensor.dim %flat, %c0 : tensor<?xf32>
  return %n : index
}

// CHECK-LABEL: @window
// CHECK-COUNT-2: cf.assert %{{.*}}, "sizes disagree: the loops reach outside dimension 0 of operand 0"
func.func @window(%x: tensor<?xf32>, %w: tensor<3xf32>, %init: tensor<?xf32>) -> tensor<?xf32> {
  %y = linalg.conv_1d ins(%x, %w : tensor<?xf32>, tensor<3xf32>) outs(%init : tensor<?xf32>) -> tensor<?xf32>
  return %y : tensor<?xf32>
}

// CHECK-LABEL: @views
// CHECK: cf.assert %{{.*}}, "sizes disagree: dimension 0 of the result must be 12, as its type says"
// CHECK-COUNT-2: cf.assert %{{.*}}, "the slice reaches outside dimension 0 of its tensor"
func.func @views(%x: tensor<?xf32>, %from: index) -> tensor<2x2xf32> {
  %fixed = tensor.cast %x : tensor<?xf32> to tensor<12xf32>
  %part = tensor.extract_slice %fixed[%from] [4] [2] : tensor<12xf32> to tensor<4xf32>
  %square = tensor.expand_shape %part [[0, 1]] output_shape [2, 2] : tensor<4xf32> into tensor<2x2xf32>
  return %square : tensor<2x2xf32>
}

// CHECK-LABEL: @static
func.func @static(%x: tensor<10xf32>, %w: tensor<3xf32>, %init: tensor<6xf32>) -> tensor<6xf32> {
  %part = tensor.extract_slice %x[1] [8] [1] : tensor<10xf32> to tensor<8xf32>
  %y = linalg.conv_1d ins(%part, %w : tensor<8xf32>, tensor<3xf32>) outs(%init : tensor<6xf32>) -> tensor<6xf32>
  return %y : tensor<6xf32>
}
