// RUN: raddle run %s --check --entry quantised --input random --input random --input random
func.func @quantised(%image: tensor<1x6x7x3xi8>, %filter: tensor<4x3x3x3xi8>, %bias: tensor<4xi32>) -> tensor<1x3x3x4xi8> {
  %input_zero = "tosa.const"() {values = dense<-3> : tensor<1xi8>} : () -> tensor<1xi8>
  %zero8 = "tosa.const"() {values = dense<0> : tensor<1xi8>} : () -> tensor<1xi8>
  %zero32 = "tosa.const"() {values = dense<0> : tensor<1xi32>} : () -> tensor<1xi32>
  %scales = "tosa.const"() {values = dense<[1073741824, 1500000000, 1200000001, 2000000000]> : tensor<4xi32>} : () -> tensor<4xi32>
  %shifts = "tosa.const"() {values = dense<[33, 36, 39, 34]> : tensor<4xi8>} : () -> tensor<4xi8>
  %sums = tosa.conv2d %image, %filter, %bias, %input_zero, %zero8
      {acc_type = i32, pad = array<i64: 1, 1, 1, 0>, stride = array<i64: 1, 1>, dilation = array<i64: 1, 1>}
      : (tensor<1x6x7x3xi8>, tensor<4x3x3x3xi8>, tensor<4xi32>, tensor<1xi8>, tensor<1xi8>) -> tensor<1x6x6x4xi32>
  %narrow = tosa.rescale %sums, %scales, %shifts, %zero32, %input_zero
      {scale32 = true, rounding_mode = DOUBLE_ROUND, per_channel = true, input_unsigned = false, output_unsigned = false}
      : (tensor<1x6x6x4xi32>, tensor<4xi32>, tensor<4xi8>, tensor<1xi32>, tensor<1xi8>) -> tensor<1x6x6x4xi8>
  %pooled = tosa.max_pool2d %narrow {kernel = array<i64: 2, 2>, stride = array<i64: 2, 2>, pad = array<i64: 0, 0, 0, 0>}
      : (tensor<1x6x6x4xi8>) -> tensor<1x3x3x4xi8>
  return %pooled : tensor<1x3x3x4xi8>
}

// RUN: raddle run %s --check --entry classifier --input random:1x5x8 --input random --input random
func.func @classifier(%x: tensor<1x?x8xf32>, %weights: tensor<1x8x6xf32>, %bias: tensor<1x1x6xf32>) -> (tensor<1x?x1xf32>, tensor<1x?xi32>) {
  %zero = "tosa.const"() {values = dense<0.0> : tensor<1xf32>} : () -> tensor<1xf32>
  %product = tosa.matmul %x, %weights, %zero, %zero
      : (tensor<1x?x8xf32>, tensor<1x8x6xf32>, tensor<1xf32>, tensor<1xf32>) -> tensor<1x?x6xf32>
  %scores = tosa.add %product, %bias : (tensor<1x?x6xf32>, tensor<1x1x6xf32>) -> tensor<1x?x6xf32>
  %chances = tosa.sigmoid %scores : (tensor<1x?x6xf32>) -> tensor<1x?x6xf32>
  %total = tosa.reduce_sum %chances {axis = 2 : i32} : (tensor<1x?x6xf32>) -> tensor<1x?x1xf32>
  %class = tosa.argmax %scores {axis = 2 : i32} : (tensor<1x?x6xf32>) -> tensor<1x?xi32>
  return %total, %class : tensor<1x?x1xf32>, tensor<1x?xi32>
}

// RUN: raddle run %s --check --entry moves --input random
func.func @moves(%x: tensor<4x6xf32>) -> tensor<8x6xf32> {
  %shape = tosa.const_shape {values = dense<[3, 8]> : tensor<2xindex>} : () -> !tosa.shape<2>
  %twice = tosa.const_shape {values = dense<[1, 2]> : tensor<2xindex>} : () -> !tosa.shape<2>
  %wide = tosa.reshape %x, %shape : (tensor<4x6xf32>, !tosa.shape<2>) -> tensor<3x8xf32>
  %turned = tosa.transpose %wide {perms = array<i32: 1, 0>} : (tensor<3x8xf32>) -> tensor<8x3xf32>
  %backwards = tosa.reverse %turned {axis = 0 : i32} : (tensor<8x3xf32>) -> tensor<8x3xf32>
  %y = tosa.tile %backwards, %twice : (tensor<8x3xf32>, !tosa.shape<2>) -> tensor<8x6xf32>
  return %y : tensor<8x6xf32>
}

// RUN: raddle run %s --entry unsigned | FileCheck %s
// CHECK: 3xui8
// CHECK-NEXT: [28, 128, 255]
func.func @unsigned() -> tensor<3xui8> {
  %x = "tosa.const"() {values = dense<[-100, 0, 127]> : tensor<3xi8>} : () -> tensor<3xi8>
  %scale = "tosa.const"() {values = dense<1073741824> : tensor<1xi32>} : () -> tensor<1xi32>
  %shift = "tosa.const"() {values = dense<30> : tensor<1xi8>} : () -> tensor<1xi8>
  %zero = "tosa.const"() {values = dense<0> : tensor<1xi8>} : () -> tensor<1xi8>
  %middle = "tosa.const"() {values = dense<-128> : tensor<1xi8>} : () -> tensor<1xi8>
  %y = tosa.rescale %x, %scale, %shift, %zero, %middle
      {scale32 = true, rounding_mode = SINGLE_ROUND, per_channel = false, input_unsigned = false, output_unsigned = true}
      : (tensor<3xi8>, tensor<1xi32>, tensor<1xi8>, tensor<1xi8>, tensor<1xi8>) -> tensor<3xui8>
  return %y : tensor<3xui8>
}
