// Which `wgmma` schedule a contraction gets, on the chip that the module names.
// RUN: raddle-opt %s --raddle-scheduled | FileCheck %s
// RUN: raddle-opt %s --raddle-scheduled=arch=sm_90 | FileCheck %s --check-prefix=OTHER --implicit-check-not=wgmma
// OTHER: raddle.target = "sm_90"

#matmul = {
  indexing_maps = [affine_map<(m, n, k) -> (m, k)>, affine_map<(m, n, k) -> (k, n)>, affine_map<(m, n, k) -> (m, n)>],
  iterator_types = ["parallel", "parallel", "reduction"]}
module attributes {raddle.target = "sm_90a"} {

// The largest tile, and two blocks that share the columns' operand.
// CHECK-LABEL: @large(
// CHECK-SAME: #raddle.schedule<wgmma, tile = [128, 256, 64], warps = 8, stages = 4, cluster = 2>
func.func private @large(%a: tensor<4096x4096xf16>, %b: tensor<4096x4096xf16>, %out: tensor<4096x4096xf32>) -> tensor<4096x4096xf32>
    attributes {raddle.kernel} {
  %zeros = arith.constant dense<0.0> : tensor<4096x4096xf32>
  %y = linalg.generic #matmul ins(%a, %b : tensor<4096x4096xf16>, tensor<4096x4096xf16>) outs(%zeros : tensor<4096x4096xf32>) {
  ^bb0(%x: f16, %w: f16, %acc: f32):
    %xf = arith.extf %x : f16 to f32
    %wf = arith.extf %w : f16 to f32
    %product = arith.mulf %xf, %wf : f32
    %sum = arith.addf %acc, %product : f32
    linalg.yield %sum : f32
  } -> tensor<4096x4096xf32>
  %r = bufferization.materialize_in_destination %y in %out : (tensor<4096x4096xf32>, tensor<4096x4096xf32>) -> tensor<4096x4096xf32>
  return %r : tensor<4096x4096xf32>
}

// Smaller tiles fill the chip.
// CHECK-LABEL: @medium(
// CHECK-SAME: #raddle.schedule<wgmma, tile = [{{64, 128|128, 64}}, 64],
func.func private @medium(%a: tensor<1024x1024xf16>, %b: tensor<1024x1024xf16>, %out: tensor<1024x1024xf32>) -> tensor<1024x1024xf32>
    attributes {raddle.kernel} {
  %zeros = arith.constant dense<0.0> : tensor<1024x1024xf32>
  %y = linalg.generic #matmul ins(%a, %b : tensor<1024x1024xf16>, tensor<1024x1024xf16>) outs(%zeros : tensor<1024x1024xf32>) {
  ^bb0(%x: f16, %w: f16, %acc: f32):
    %xf = arith.extf %x : f16 to f32
    %wf = arith.extf %w : f16 to f32
    %product = arith.mulf %xf, %wf : f32
    %sum = arith.addf %acc, %product : f32
    linalg.yield %sum : f32
  } -> tensor<1024x1024xf32>
  %r = bufferization.materialize_in_destination %y in %out : (tensor<1024x1024xf32>, tensor<1024x1024xf32>) -> tensor<1024x1024xf32>
  return %r : tensor<1024x1024xf32>
}

// The rows take the side that can have any multiple of 8, and fill one wave.
// CHECK-LABEL: @one_row_more(
// CHECK-SAME: #raddle.schedule<wgmma, tile = [176, 192, 64], {{.*}} swap = true
func.func private @one_row_more(%a: tensor<1025x4096xf16>, %b: tensor<4096x4096xf16>, %out: tensor<1025x4096xf32>) -> tensor<1025x4096xf32>
    attributes {raddle.kernel} {
  %zeros = arith.constant dense<0.0> : tensor<1025x4096xf32>
  %y = linalg.generic #matmul ins(%a, %b : tensor<1025x4096xf16>, tensor<4096x4096xf16>) outs(%zeros : tensor<1025x4096xf32>) {
  ^bb0(%x: f16, %w: f16, %acc: f32):
    %xf = arith.extf %x : f16 to f32
    %wf = arith.extf %w : f16 to f32
    %product = arith.mulf %xf, %wf : f32
    %sum = arith.addf %acc, %product : f32
    linalg.yield %sum : f32
  } -> tensor<1025x4096xf32>
  %r = bufferization.materialize_in_destination %y in %out : (tensor<1025x4096xf32>, tensor<1025x4096xf32>) -> tensor<1025x4096xf32>
  return %r : tensor<1025x4096xf32>
}

// Few tiles and a long K: the blocks of a cluster share it.
// CHECK-LABEL: @long(
// CHECK-SAME: #raddle.schedule<wgmma, {{.*}} parts = 8>
func.func private @long(%a: tensor<128x16384xf16>, %b: tensor<16384x128xf16>, %out: tensor<128x128xf32>) -> tensor<128x128xf32>
    attributes {raddle.kernel} {
  %zeros = arith.constant dense<0.0> : tensor<128x128xf32>
  %y = linalg.generic #matmul ins(%a, %b : tensor<128x16384xf16>, tensor<16384x128xf16>) outs(%zeros : tensor<128x128xf32>) {
  ^bb0(%x: f16, %w: f16, %acc: f32):
    %xf = arith.extf %x : f16 to f32
    %wf = arith.extf %w : f16 to f32
    %product = arith.mulf %xf, %wf : f32
    %sum = arith.addf %acc, %product : f32
    linalg.yield %sum : f32
  } -> tensor<128x128xf32>
  %r = bufferization.materialize_in_destination %y in %out : (tensor<128x128xf32>, tensor<128x128xf32>) -> tensor<128x128xf32>
  return %r : tensor<128x128xf32>
}

// TMA cannot take odd strides, and a large product pays for a copy.
// CHECK-LABEL: @odd(
// CHECK-SAME: #raddle.schedule<wgmma, {{.*}} repack = true{{.*}}>
func.func private @odd(%a: tensor<4093x4089xf16>, %b: tensor<4089x4091xf16>, %out: tensor<4093x4091xf32>) -> tensor<4093x4091xf32>
    attributes {raddle.kernel} {
  %zeros = arith.constant dense<0.0> : tensor<4093x4091xf32>
  %y = linalg.generic #matmul ins(%a, %b : tensor<4093x4089xf16>, tensor<4089x4091xf16>) outs(%zeros : tensor<4093x4091xf32>) {
  ^bb0(%x: f16, %w: f16, %acc: f32):
    %xf = arith.extf %x : f16 to f32
    %wf = arith.extf %w : f16 to f32
    %product = arith.mulf %xf, %wf : f32
    %sum = arith.addf %acc, %product : f32
    linalg.yield %sum : f32
  } -> tensor<4093x4091xf32>
  %r = bufferization.materialize_in_destination %y in %out : (tensor<4093x4091xf32>, tensor<4093x4091xf32>) -> tensor<4093x4091xf32>
  return %r : tensor<4093x4091xf32>
}

// It is over before barriers are set up.
// CHECK-LABEL: @tiny(
// CHECK-SAME: #raddle.schedule<mma, {{.*}}>
func.func private @tiny(%a: tensor<32x32xf16>, %b: tensor<32x32xf16>, %out: tensor<32x32xf32>) -> tensor<32x32xf32>
    attributes {raddle.kernel} {
  %zeros = arith.constant dense<0.0> : tensor<32x32xf32>
  %y = linalg.generic #matmul ins(%a, %b : tensor<32x32xf16>, tensor<32x32xf16>) outs(%zeros : tensor<32x32xf32>) {
  ^bb0(%x: f16, %w: f16, %acc: f32):
    %xf = arith.extf %x : f16 to f32
    %wf = arith.extf %w : f16 to f32
    %product = arith.mulf %xf, %wf : f32
    %sum = arith.addf %acc, %product : f32
    linalg.yield %sum : f32
  } -> tensor<32x32xf32>
  %r = bufferization.materialize_in_destination %y in %out : (tensor<32x32xf32>, tensor<32x32xf32>) -> tensor<32x32xf32>
  return %r : tensor<32x32xf32>
}
}
