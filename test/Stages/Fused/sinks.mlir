// RUN: raddle-opt %s --linalg-generalize-named-ops --raddle-split-sinks | FileCheck %s

#each = affine_map<(i, j) -> (i, j)>
#row = affine_map<(i, j) -> (i)>
!logits = tensor<8x64xf32>
!joined = tensor<8x65xf32>

// CHECK-LABEL: @split(
// CHECK-SAME: %[[SINK:[a-z0-9]+]]: tensor<8x1xf32>
// CHECK-NOT: tensor.concat
// CHECK: %[[START:.*]] = linalg.generic {{.*}} ins(%[[SINK]] :
// CHECK: linalg.generic {{.*}} ins(%{{.*}} : tensor<8x64xf32>) outs(%[[START]] :
// CHECK: arith.subf
// CHECK-NOT: tensor.extract_slice
// CHECK: return
func.func @split(%q: !logits, %k: tensor<64x64xf32>, %sink: tensor<8x1xf32>, %low: tensor<8xf32>) -> !logits {
  %s = linalg.matmul ins(%q, %k : !logits, tensor<64x64xf32>) outs(%q : !logits) -> !logits
  %all = tensor.concat dim(1) %s, %sink : (!logits, tensor<8x1xf32>) -> !joined
  %top = linalg.generic {indexing_maps = [#each, #row], iterator_types = ["parallel", "reduction"]}
      ins(%all : !joined) outs(%low : tensor<8xf32>) {
  ^bb0(%x: f32, %acc: f32):
    %greater = arith.maximumf %x, %acc : f32
    linalg.yield %greater : f32
  } -> tensor<8xf32>
  %empty = tensor.empty() : !joined
  %shifted = linalg.generic {indexing_maps = [#each, #row, #each], iterator_types = ["parallel", "parallel"]}
      ins(%all, %top : !joined, tensor<8xf32>) outs(%empty : !joined) {
  ^bb0(%x: f32, %by: f32, %unused: f32):
    %gap = arith.subf %x, %by : f32
    linalg.yield %gap : f32
  } -> !joined
  %keys = tensor.extract_slice %shifted[0, 0] [8, 64] [1, 1] : !joined to !logits
  return %keys : !logits
}

// This slice keeps the sink, and drops a key.
// CHECK-LABEL: @shifted_slice(
// CHECK: tensor.concat
func.func @shifted_slice(%q: !logits, %k: tensor<64x64xf32>, %sink: tensor<8x1xf32>, %low: tensor<8xf32>) -> (!logits, tensor<8xf32>) {
  %s = linalg.matmul ins(%q, %k : !logits, tensor<64x64xf32>) outs(%q : !logits) -> !logits
  %all = tensor.concat dim(1) %s, %sink : (!logits, tensor<8x1xf32>) -> !joined
  %top = linalg.generic {indexing_maps = [#each, #row], iterator_types = ["parallel", "reduction"]}
      ins(%all : !joined) outs(%low : tensor<8xf32>) {
  ^bb0(%x: f32, %acc: f32):
    %greater = arith.maximumf %x, %acc : f32
    linalg.yield %greater : f32
  } -> tensor<8xf32>
  %keys = tensor.extract_slice %all[0, 1] [8, 64] [1, 1] : !joined to !logits
  return %keys, %top : !logits, tensor<8xf32>
}
