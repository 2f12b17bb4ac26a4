// Right results that upstream's own route would reject or could not judge.
// RUN: raddle run %s --entry snapshot --input random --check 2>&1 | FileCheck %s
// RUN: raddle run %s --entry softmax --input random --check 2>&1 | FileCheck %s
// CHECK-NOT: warning
// CHECK: check passed

func.func @snapshot(%buffer: memref<4xf32>) -> tensor<4xf32> {
  %before = bufferization.to_tensor %buffer : memref<4xf32> to tensor<4xf32>
  %one = arith.constant 1.0 : f32
  linalg.fill ins(%one : f32) outs(%buffer : memref<4xf32>)
  return %before : tensor<4xf32>
}

func.func @softmax(%x: tensor<48x70xf16>) -> tensor<48x?xf16> {
  %columns = arith.constant 70 : index
  %open = tensor.cast %x : tensor<48x70xf16> to tensor<?x?xf16>
  %empty = tensor.empty(%columns) : tensor<48x?xf16>
  %y = linalg.softmax dimension(1) ins(%open : tensor<?x?xf16>) outs(%empty : tensor<48x?xf16>)
      -> tensor<48x?xf16>
  return %y : tensor<48x?xf16>
}
