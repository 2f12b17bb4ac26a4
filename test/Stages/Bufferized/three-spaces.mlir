// A whole program uses all three spaces: tensors are global, a contraction's
// staged tiles workgroup, and the plain route's accumulator private.
// RUN: raddle compile %s --arch sm_80 --emit bufferized -o - | FileCheck %s

// CHECK: memref.alloc() : memref<{{.*}}xf32, #gpu.address_space<workgroup>>
// CHECK: memref.alloca() : memref<f32, #gpu.address_space<private>>
// CHECK-LABEL: func.func @main(
// CHECK: %[[PRODUCT:.*]] = memref.alloc() : memref<32x32xf32, #gpu.address_space<global>>
// CHECK: memref.dealloc %[[PRODUCT]]
func.func @main(%a: tensor<32x32xf32>, %start: tensor<32xf32>) -> tensor<32xf32> {
  %product = linalg.matmul ins(%a, %a : tensor<32x32xf32>, tensor<32x32xf32>)
      outs(%a : tensor<32x32xf32>) -> tensor<32x32xf32>
  %y = linalg.reduce ins(%product : tensor<32x32xf32>) outs(%start : tensor<32xf32>) dimensions = [1]
    (%v: f32, %state: f32) {
      %decayed = math.tanh %state : f32
      %next = arith.addf %decayed, %v : f32
      linalg.yield %next : f32
    }
  return %y : tensor<32xf32>
}
