// The scores have a dynamic type, but the keys show how many there are.
// RUN: sed s/KEYS/64/g %s | raddle-opt --raddle-to-tiled | FileCheck %s --check-prefix=MANY
// RUN: sed s/KEYS/1/g %s | raddle-opt --raddle-to-tiled | FileCheck %s --check-prefix=ONE
// MANY: call @attention
// ONE-NOT: @attention
// ONE: func.func @main

!scores = tensor<32x?xf32>
func.func @main(%q: tensor<32x16xf32>, %k: tensor<16xKEYSxf32>, %v: tensor<?x16xf32>, %start: !scores) -> tensor<32x16xf32> {
  %scores = linalg.matmul ins(%q, %k : tensor<32x16xf32>, tensor<16xKEYSxf32>) outs(%start : !scores) -> !scores
  %weights = linalg.softmax dimension(1) ins(%scores : !scores) outs(%start : !scores) -> !scores
  %y = linalg.matmul ins(%weights, %v : !scores, tensor<?x16xf32>) outs(%q : tensor<32x16xf32>) -> tensor<32x16xf32>
  return %y : tensor<32x16xf32>
}
