// Schedules are set by hand here, so that no heuristic is under test.
// RUN: raddle-opt %s --split-input-file --verify-diagnostics --raddle-tiled | FileCheck %s

// A pad is the mask and the fill of one load.
// CHECK-LABEL: @pad(
// CHECK: scf.forall (%{{.*}}) in (2) shared_outs(%[[OUT:.*]] = %
// CHECK: %[[FILL:.*]] = vector.broadcast %arg1 : f32 to vector<1x512xf32>
// CHECK: vector.gather %arg0{{.*}}, %[[FILL]] :
// CHECK-NOT: arith.select
// CHECK: raddle.anchor %{{.*}} along 1 by 4
// CHECK: %[[WRITTEN:.*]] = vector.scatter %[[OUT]]
// CHECK: raddle.merge_writes %[[WRITTEN]] into %[[OUT]]
// CHECK: mapping = [#gpu.block<x>]
func.func private @pad(%x: tensor<1000xf32>, %fill: f32, %out: tensor<1007xf32>) -> tensor<1007xf32>
    attributes {raddle.kernel, raddle.schedule = #raddle.schedule<map, tile = [1, 512], warps = 4>} {
  %y = tensor.pad %x low[4] high[3] {
  ^bb0(%i: index):
    tensor.yield %fill : f32
  } : tensor<1000xf32> to tensor<1007xf32>
  %r = bufferization.materialize_in_destination %y in %out : (tensor<1007xf32>, tensor<1007xf32>) -> tensor<1007xf32>
  return %r : tensor<1007xf32>
}

// -----

// Dead lanes get the identity after the producer, not zero before it.
// CHECK-LABEL: @product(
// CHECK: scf.for
// CHECK: %[[EXP:.*]] = math.exp
// CHECK: %[[ONE:.*]] = arith.constant dense<1.000000e+00> : vector<4x128xf32>
// CHECK: arith.select %{{.*}}, %[[EXP]], %[[ONE]]
// CHECK: raddle.reduce %{{.*}} along [1] : vector<4x128xf32> -> vector<4x1xf32>
// CHECK: arith.mulf
func.func private @product(%x: tensor<8x300xf32>, %start: tensor<8xf32>, %out: tensor<8xf32>) -> tensor<8xf32>
    attributes {raddle.kernel, raddle.schedule = #raddle.schedule<reduce, tile = [4, 128], warps = 4>} {
  %y = linalg.generic {indexing_maps = [affine_map<(i, j) -> (i, j)>, affine_map<(i, j) -> (i)>],
                       iterator_types = ["parallel", "reduction"]}
      ins(%x : tensor<8x300xf32>) outs(%start : tensor<8xf32>) {
  ^bb0(%v: f32, %acc: f32):
    %e = math.exp %v : f32
    %p = arith.mulf %acc, %e : f32
    linalg.yield %p : f32
  } -> tensor<8xf32>
  %r = bufferization.materialize_in_destination %y in %out : (tensor<8xf32>, tensor<8xf32>) -> tensor<8xf32>
  return %r : tensor<8xf32>
}

// -----

// expected-error @below {{an elementwise kernel takes the route 'map'}}
func.func private @mismatch(%x: tensor<9xf32>, %out: tensor<3xf32>) -> tensor<3xf32>
    attributes {raddle.kernel, raddle.schedule = #raddle.schedule<mma, tile = [16, 16, 16], warps = 1>} {
  %y = tensor.extract_slice %x[1] [3] [2] : tensor<9xf32> to tensor<3xf32>
  %r = bufferization.materialize_in_destination %y in %out : (tensor<3xf32>, tensor<3xf32>) -> tensor<3xf32>
  return %r : tensor<3xf32>
}
