// RUN: raddle-opt %s --split-input-file --raddle-input --raddle-fused | FileCheck %s

// A map that is returned is stored by the reduction that reads it.
// CHECK-LABEL: func.func @residual(
// CHECK: %[[BOTH:.*]]:2 = call @reduce_0(
// CHECK-NEXT: return %[[BOTH]]#0, %[[BOTH]]#1
func.func @residual(%x: tensor<64x512xf32>, %skip: tensor<64x512xf32>) -> (tensor<64x512xf32>, tensor<64xf32>) {
  %zeros = arith.constant dense<0.0> : tensor<64xf32>
  %sum = arith.addf %x, %skip : tensor<64x512xf32>
  %total = linalg.reduce { arith.addf } ins(%sum : tensor<64x512xf32>) outs(%zeros : tensor<64xf32>) dimensions = [1]
  return %sum, %total : tensor<64x512xf32>, tensor<64xf32>
}

// -----

// A pad follows the rows of a softmax. A slice of other rows does not.
// CHECK-LABEL: func.func @padded(
// CHECK-COUNT-1: call
// CHECK-NEXT: return
func.func @padded(%x: tensor<64x500xf32>, %fill: f32) -> tensor<64x512xf32> {
  %y = linalg.softmax dimension(1) ins(%x : tensor<64x500xf32>) outs(%x : tensor<64x500xf32>) -> tensor<64x500xf32>
  %padded = tensor.pad %y low[0, 4] high[0, 8] {
  ^bb0(%i: index, %j: index):
    tensor.yield %fill : f32
  } : tensor<64x500xf32> to tensor<64x512xf32>
  return %padded : tensor<64x512xf32>
}

// The second kernel computes its few rows again, from the rows' totals.
// CHECK-LABEL: func.func @other_rows(
// CHECK: call @reduce_{{.*}} -> (tensor<64xf32>, tensor<64xf32>)
// CHECK: call @extract_slice_
func.func @other_rows(%x: tensor<64x500xf32>) -> tensor<4x500xf32> {
  %y = linalg.softmax dimension(1) ins(%x : tensor<64x500xf32>) outs(%x : tensor<64x500xf32>) -> tensor<64x500xf32>
  %some = tensor.extract_slice %y[8, 0] [4, 500] [1, 1] : tensor<64x500xf32> to tensor<4x500xf32>
  return %some : tensor<4x500xf32>
}

// -----

// Two readers compute a wide value of one narrow tensor again.
// CHECK-LABEL: func.func @recomputed(
// CHECK-NOT: call @map
// CHECK: return
func.func @recomputed(%x: tensor<4096x4096xf16>) -> (tensor<4096xf32>, tensor<4096xf32>) {
  %zeros = arith.constant dense<0.0> : tensor<4096xf32>
  %wide = arith.extf %x : tensor<4096x4096xf16> to tensor<4096x4096xf32>
  %square = arith.mulf %wide, %wide : tensor<4096x4096xf32>
  %rows = linalg.reduce { arith.addf } ins(%square : tensor<4096x4096xf32>) outs(%zeros : tensor<4096xf32>) dimensions = [1]
  %flipped = linalg.transpose ins(%square : tensor<4096x4096xf32>) outs(%wide : tensor<4096x4096xf32>) permutation = [1, 0]
  %columns = linalg.reduce { arith.addf } ins(%flipped : tensor<4096x4096xf32>) outs(%rows : tensor<4096xf32>) dimensions = [1]
  return %rows, %columns : tensor<4096xf32>, tensor<4096xf32>
}

// -----

// The kernel's destination is the buffer that it updates.
// CHECK-LABEL: func.func @update(
// CHECK-SAME: %[[CACHE:[a-z0-9]+]]: tensor<1024x128xf32>
// CHECK-NOT: tensor.empty
// CHECK: call @insert_slice_0(%{{.*}}, %[[CACHE]])
func.func @update(%cache: tensor<1024x128xf32> {bufferization.writable = true}, %row: tensor<128xf32>, %at: index)
    -> tensor<1024x128xf32> {
  %new = tensor.insert_slice %row into %cache[%at, 0] [1, 128] [1, 1] : tensor<128xf32> into tensor<1024x128xf32>
  return %new : tensor<1024x128xf32>
}

// -----

// A value that is only widened is never stored, however many read it.
// CHECK-LABEL: func.func @widened(
// CHECK: call @
// CHECK-NOT: call @
// CHECK: return
!wide = tensor<4096xf32>
func.func @widened(%x: tensor<4100xbf16>) -> !wide {
  %all = arith.extf %x : tensor<4100xbf16> to tensor<4100xf32>
  %a = tensor.extract_slice %all[0] [4096] [1] : tensor<4100xf32> to !wide
  %b = tensor.extract_slice %all[1] [4096] [1] : tensor<4100xf32> to !wide
  %c = tensor.extract_slice %all[2] [4096] [1] : tensor<4100xf32> to !wide
  %d = tensor.extract_slice %all[3] [4096] [1] : tensor<4100xf32> to !wide
  %e = tensor.extract_slice %all[4] [4096] [1] : tensor<4100xf32> to !wide
  %0 = arith.addf %a, %b : !wide
  %1 = arith.addf %0, %c : !wide
  %2 = arith.addf %1, %d : !wide
  %3 = arith.addf %2, %e : !wide
  return %3 : !wide
}
