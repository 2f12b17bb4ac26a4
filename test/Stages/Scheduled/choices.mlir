// RUN: raddle-opt %s --split-input-file --raddle-to-fused --raddle-scheduled=arch=sm_80 | FileCheck %s
// RUN: raddle-opt %s --split-input-file --raddle-to-fused --raddle-scheduled='arch=sm_80 tf32=true' | FileCheck %s --check-prefix=TF32
// RUN: not raddle-opt %s --split-input-file --raddle-scheduled=arch=sm_1 2>&1 | FileCheck %s --check-prefix=CHIP
// CHIP: unknown chip 'sm_1'; expected one of sm_75,

// CHECK: #raddle.schedule<mma, tile = [256, 128, 64], warps = 8, stages = 3>
// CHECK-LABEL: func.func @large(
func.func @large(%a: tensor<4096x4096xbf16>, %c: tensor<4096x4096xf32>) -> tensor<4096x4096xf32> {
  %y = linalg.matmul ins(%a, %a : tensor<4096x4096xbf16>, tensor<4096x4096xbf16>)
      outs(%c : tensor<4096x4096xf32>) -> tensor<4096x4096xf32>
  return %y : tensor<4096x4096xf32>
}

// -----

// CHECK: #raddle.schedule<mma, {{.*}} repack = true>
// CHECK-LABEL: func.func @large_and_odd(
func.func @large_and_odd(%a: tensor<4095x4095xf16>, %c: tensor<4095x4095xf32>) -> tensor<4095x4095xf32> {
  %y = linalg.matmul ins(%a, %a : tensor<4095x4095xf16>, tensor<4095x4095xf16>)
      outs(%c : tensor<4095x4095xf32>) -> tensor<4095x4095xf32>
  return %y : tensor<4095x4095xf32>
}

// -----

// The largest tile would take three waves for 2.4 waves' work.
// CHECK: #raddle.schedule<fma, tile = [64, 64, 16]
// CHECK-LABEL: func.func @single(
// TF32-LABEL: func.func @large_and_odd(
// TF32: #raddle.schedule<mma,
// TF32-LABEL: func.func @single(
func.func @single(%a: tensor<2048x2048xf32>) -> tensor<2048x2048xf32> {
  %y = linalg.matmul ins(%a, %a : tensor<2048x2048xf32>, tensor<2048x2048xf32>)
      outs(%a : tensor<2048x2048xf32>) -> tensor<2048x2048xf32>
  return %y : tensor<2048x2048xf32>
}

// -----

// A matrix-vector product is a reduction. 768 is three repeats of 256.
// CHECK: #raddle.schedule<reduce, tile = [4, 768], warps = 4, resident = true>
// CHECK-LABEL: func.func @matvec(
func.func @matvec(%a: tensor<2048x768xf32>, %x: tensor<768xf32>, %c: tensor<2048xf32>) -> tensor<2048xf32> {
  %y = linalg.matvec ins(%a, %x : tensor<2048x768xf32>, tensor<768xf32>)
      outs(%c : tensor<2048xf32>) -> tensor<2048xf32>
  return %y : tensor<2048xf32>
}

// -----

// CHECK: #raddle.schedule<reduce, {{.*}} split = 432>
// CHECK-LABEL: func.func @one_long_row(
func.func @one_long_row(%x: tensor<1000000xf32>, %c: tensor<f32>) -> tensor<f32> {
  %y = linalg.reduce { arith.addf } ins(%x : tensor<1000000xf32>) outs(%c : tensor<f32>) dimensions = [0]
  return %y : tensor<f32>
}

// -----

// Only the row's length decides alignment. The host picks a variant.
// CHECK: @map_0_v0({{.*}}raddle.multiple_of = array<i64: {{(1, )?}}4>
// CHECK-NOT: index_bits
// CHECK: @map_0_v1(
// CHECK-NOT: raddle.multiple_of
// CHECK: @map_0_v2({{.*}}index_bits = 64>
// CHECK: func.func private @map_0(
// CHECK: scf.if
// CHECK-NEXT: call @map_0_v0(
// CHECK: scf.if
// CHECK-NEXT: call @map_0_v1(
// CHECK: else
// CHECK-NEXT: call @map_0_v2(
func.func @dynamic(%row: tensor<?xf32>, %like: tensor<?x?xf32>) -> tensor<?x?xf32> {
  %y = linalg.broadcast ins(%row : tensor<?xf32>) outs(%like : tensor<?x?xf32>) dimensions = [0]
  return %y : tensor<?x?xf32>
}
