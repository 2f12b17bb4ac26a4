// One contraction on each route. The IR says what differs.
// DEFINE: %{tile} = raddle-opt --raddle-tiled=arch=sm_90a | FileCheck %s --check-prefixes

// RUN: sed 's/CHOICE/mma, tile = [64, 64, 64], warps = 4, stages = 3/' %s | %{tile} MMA
// MMA: scf.for
// MMA: raddle.anchor %{{.*}} along 1 by 8
// MMA: bufferization.alloc_tensor() : tensor<64x64xf16, #gpu.address_space<workgroup>>
// MMA: raddle.write_shared {{.*}} {buffers = 3 : i64}
// MMA-COUNT-4: raddle.mma "mma.m16n8k16.f16" {{.*}} : vector<64x16xf16>, vector<16x64xf16>, vector<64x64xf32>
// MMA-NOT: raddle.wait

// RUN: sed 's/CHOICE/mma, tile = [64, 64, 16], warps = 4, stages = 2/' %s | raddle-opt --raddle-tiled=arch=sm_75 | FileCheck %s --check-prefix=TURING
// TURING: raddle.mma "mma.m16n8k8.f16"

// RUN: sed 's/CHOICE/fma, tile = [32, 32, 8], warps = 4, stages = 2/' %s | %{tile} FMA --implicit-check-not=raddle.mma
// FMA-COUNT-2: vector.contract {{.*}} : vector<32x4xf32>, vector<4x32xf32> into vector<32x32xf32>

// Ragged edges need no mask, as a box has its bounds.
// RUN: sed 's/CHOICE/wgmma, tile = [128, 128, 64], warps = 8, stages = 4/' %s | %{tile} WGMMA
// WGMMA: raddle.multiprocessors
// WGMMA: scf.forall
// WGMMA: raddle.read_box {{.*}} sizes[%c328, %c200] strides[%c1, %c328] across 1 along 1 : {{.*}} vector<128x64xf16>
// WGMMA: %[[A:.*]] = raddle.write_shared {{.*}} {buffers = 4 : i64}
// WGMMA: raddle.read_box {{.*}} sizes[%c264, %c328] strides[%c1, %c264] across 1 along 1 : {{.*}} vector<64x128xf16>
// WGMMA: %[[B:.*]] = raddle.write_shared
// WGMMA: raddle.mma "wgmma.m64k16.f16" %[[A]], %[[B]]
// WGMMA-NEXT: raddle.wait pending 1
// WGMMA: raddle.wait pending 0

// Split-K: one launch for the parts, and a map that adds them.
// RUN: sed 's/CHOICE/mma, tile = [64, 64, 16], warps = 4, stages = 3, split = 64/' %s | %{tile} SPLIT
// SPLIT: raddle.mma
// SPLIT: raddle.schedule = #raddle.schedule<mma
// SPLIT: scf.forall
// SPLIT: raddle.schedule = #raddle.schedule<map

// RUN: sed 's/CHOICE/wgmma, tile = [64, 64, 64], warps = 4, stages = 3/' %s | not raddle-opt --raddle-tiled=arch=sm_80 2>&1 | FileCheck %s --check-prefix=LACKS
// LACKS: sm_80 lacks the instruction

#matmul = {
  indexing_maps = [affine_map<(m, n, k) -> (m, k)>, affine_map<(m, n, k) -> (k, n)>, affine_map<(m, n, k) -> (m, n)>],
  iterator_types = ["parallel", "parallel", "reduction"]}
func.func private @matmul(%a: tensor<200x328xf16>, %b: tensor<328x264xf16>, %out: tensor<200x264xf32>) -> tensor<200x264xf32>
    attributes {raddle.kernel, raddle.schedule = #raddle.schedule<CHOICE>} {
  %zeros = arith.constant dense<0.0> : tensor<200x264xf32>
  %y = linalg.generic #matmul ins(%a, %b : tensor<200x328xf16>, tensor<328x264xf16>) outs(%zeros : tensor<200x264xf32>) {
  ^bb0(%x: f16, %w: f16, %acc: f32):
    %xf = arith.extf %x : f16 to f32
    %wf = arith.extf %w : f16 to f32
    %product = arith.mulf %xf, %wf : f32
    %sum = arith.addf %acc, %product : f32
    linalg.yield %sum : f32
  } -> tensor<200x264xf32>
  %r = bufferization.materialize_in_destination %y in %out : (tensor<200x264xf32>, tensor<200x264xf32>) -> tensor<200x264xf32>
  return %r : tensor<200x264xf32>
}
