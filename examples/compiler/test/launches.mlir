// RUN: toy-opt %s --toy-lower=stage=nvvm --toy-print-launches -o /dev/null | FileCheck %s
// CHECK: {{[1-9][0-9]+}} bytes of cubin, no host code
// CHECK-NEXT: [[KERNEL:.*]]<<<{{[0-9]+}}, {{[0-9]+}}>>> argument 0 argument 1 result 0
// CHECK: .entry [[KERNEL]](
// CHECK: mma.sync

func.func @main(%a: tensor<256x128xf16>, %b: tensor<128x256xf16>) -> tensor<256x256xf32> {
  %zeros = arith.constant dense<0.0> : tensor<256x256xf32>
  %c = linalg.matmul ins(%a, %b : tensor<256x128xf16>, tensor<128x256xf16>)
      outs(%zeros : tensor<256x256xf32>) -> tensor<256x256xf32>
  return %c : tensor<256x256xf32>
}
