// RUN: raddle-opt %s --raddle-print-formulas -o /dev/null | FileCheck %s --match-full-lines

#map = {indexing_maps = [affine_map<(i) -> (i)>, affine_map<(i) -> (i)>], iterator_types = ["parallel"]}
#matmul = {
  indexing_maps = [affine_map<(m, n, k) -> (m, k)>, affine_map<(m, n, k) -> (k, n)>, affine_map<(m, n, k) -> (m, n)>],
  iterator_types = ["parallel", "parallel", "reduction"]}

// A pad is a shifted position, a mask and a fill.
// CHECK-LABEL: kernel @pad
// CHECK-NEXT: axis column: 1008
// CHECK-NEXT: %0 = scalar %arg1 : f32
// CHECK-NEXT: %1 = load %arg0[column - 4] if -column + 1003 >= 0 and column - 4 >= 0 else %0 : f32
// CHECK-NEXT: store %1, %arg2[column]
func.func private @pad(%x: tensor<1000xf32>, %fill: f32, %out: tensor<1008xf32>) -> tensor<1008xf32>
    attributes {raddle.kernel} {
  %y = tensor.pad %x low[4] high[4] {
  ^bb0(%i: index):
    tensor.yield %fill : f32
  } : tensor<1000xf32> to tensor<1008xf32>
  %r = bufferization.materialize_in_destination %y in %out : (tensor<1008xf32>, tensor<1008xf32>) -> tensor<1008xf32>
  return %r : tensor<1008xf32>
}

// What a slice leaves of a row is a quotient.
// CHECK-LABEL: kernel @slice
// CHECK: %0 = load %arg0[column + 2 * (column / 6) + 1] : f32
func.func private @slice(%x: tensor<5x8xf32>, %out: tensor<5x6xf32>) -> tensor<5x6xf32> attributes {raddle.kernel} {
  %y = tensor.extract_slice %x[0, 1] [5, 6] [1, 1] : tensor<5x8xf32> to tensor<5x6xf32>
  %r = bufferization.materialize_in_destination %y in %out : (tensor<5x6xf32>, tensor<5x6xf32>) -> tensor<5x6xf32>
  return %r : tensor<5x6xf32>
}

// An insertion into the destination itself runs over the slice alone.
// CHECK-LABEL: kernel @update
// CHECK-NEXT: axis column: dim(%arg0, 0)
// CHECK: store %1, %arg2[2 * column + %arg1]
func.func private @update(%x: tensor<?xf32>, %at: index, %out: tensor<?xf32>) -> tensor<?xf32>
    attributes {raddle.kernel} {
  %c0 = arith.constant 0 : index
  %size = tensor.dim %x, %c0 : tensor<?xf32>
  %y = linalg.generic #map ins(%x : tensor<?xf32>) outs(%x : tensor<?xf32>) {
  ^bb0(%v: f32, %unused: f32):
    %negated = arith.negf %v : f32
    linalg.yield %negated : f32
  } -> tensor<?xf32>
  %new = tensor.insert_slice %y into %out[%at] [%size] [2] : tensor<?xf32> into tensor<?xf32>
  %r = bufferization.materialize_in_destination %new in %out : (tensor<?xf32>, tensor<?xf32>) -> tensor<?xf32>
  return %r : tensor<?xf32>
}

// Each contraction within an operand has an axis of its own.
// CHECK-LABEL: kernel @chain
// CHECK: axis k: 48
// CHECK-NEXT: axis k1: 24
// CHECK-NEXT: axis k2: 40
func.func private @chain(%a: tensor<16x24xf32>, %b: tensor<24x48xf32>, %c: tensor<48x40xf32>, %d: tensor<40x32xf32>,
                         %out: tensor<16x32xf32>) -> tensor<16x32xf32> attributes {raddle.kernel} {
  %ab0 = arith.constant dense<0.0> : tensor<16x48xf32>
  %ab = linalg.generic #matmul ins(%a, %b : tensor<16x24xf32>, tensor<24x48xf32>) outs(%ab0 : tensor<16x48xf32>) {
  ^bb0(%x: f32, %w: f32, %acc: f32):
    %product = arith.mulf %x, %w : f32
    %sum = arith.addf %acc, %product : f32
    linalg.yield %sum : f32
  } -> tensor<16x48xf32>
  %cd0 = arith.constant dense<0.0> : tensor<48x32xf32>
  %cd = linalg.generic #matmul ins(%c, %d : tensor<48x40xf32>, tensor<40x32xf32>) outs(%cd0 : tensor<48x32xf32>) {
  ^bb0(%x: f32, %w: f32, %acc: f32):
    %product = arith.mulf %x, %w : f32
    %sum = arith.addf %acc, %product : f32
    linalg.yield %sum : f32
  } -> tensor<48x32xf32>
  %y0 = arith.constant dense<0.0> : tensor<16x32xf32>
  %y = linalg.generic #matmul ins(%ab, %cd : tensor<16x48xf32>, tensor<48x32xf32>) outs(%y0 : tensor<16x32xf32>) {
  ^bb0(%x: f32, %w: f32, %acc: f32):
    %product = arith.mulf %x, %w : f32
    %sum = arith.addf %acc, %product : f32
    linalg.yield %sum : f32
  } -> tensor<16x32xf32>
  %r = bufferization.materialize_in_destination %y in %out : (tensor<16x32xf32>, tensor<16x32xf32>) -> tensor<16x32xf32>
  return %r : tensor<16x32xf32>
}

// CHECK-LABEL: kernel @matmul
// CHECK: %{{.*}} = contract over k {{.*}} : f32
// CHECK: shared bytes: 156672 for operands, 32768 for the result, 0 for a conversion
// CHECK-NEXT: elements in a thread: 88 of at most 160
func.func private @matmul(%a: tensor<256x512xf16>, %b: tensor<512x352xf16>, %out: tensor<256x352xf32>) -> tensor<256x352xf32>
    attributes {raddle.kernel, raddle.schedule = #raddle.schedule<wgmma, tile = [128, 176, 64], warps = 8, stages = 4>} {
  %zeros = arith.constant dense<0.0> : tensor<256x352xf32>
  %y = linalg.generic #matmul ins(%a, %b : tensor<256x512xf16>, tensor<512x352xf16>) outs(%zeros : tensor<256x352xf32>) {
  ^bb0(%x: f16, %w: f16, %acc: f32):
    %xf = arith.extf %x : f16 to f32
    %wf = arith.extf %w : f16 to f32
    %product = arith.mulf %xf, %wf : f32
    %sum = arith.addf %acc, %product : f32
    linalg.yield %sum : f32
  } -> tensor<256x352xf32>
  %r = bufferization.materialize_in_destination %y in %out : (tensor<256x352xf32>, tensor<256x352xf32>) -> tensor<256x352xf32>
  return %r : tensor<256x352xf32>
}
