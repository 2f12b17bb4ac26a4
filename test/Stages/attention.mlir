// Causal attention, followed through the stages that know it.
// DEFINE: %{prefill} = sed s/SIZE/16384/g %s | raddle-opt

// One kernel, whose scores sum over an axis of their own.
// RUN: %{prefill} --raddle-to-fused --raddle-print-formulas -o /dev/null | FileCheck %s --check-prefix=FORMULA
// FORMULA: kernel @attention_0
// FORMULA-NEXT: axis row: 16384
// FORMULA-NEXT: axis column: 64
// FORMULA-NEXT: axis k: 2048
// FORMULA-NEXT: axis k1: 64
// FORMULA: contract over k1
// FORMULA: reduce maximumf
// FORMULA: reduce add
// FORMULA: contract over k %
// FORMULA-NOT: kernel @

// RUN: %{prefill} --raddle-to-scheduled | FileCheck %s --check-prefix=HOPPER
// HOPPER: #raddle.schedule<wgmma, tile = [128, 64, 128, 64], warps = 8, stages = 3>
// RUN: %{prefill} --raddle-to-scheduled=arch=sm_80 | FileCheck %s --check-prefix=AMPERE
// AMPERE: #raddle.schedule<mma, tile = [128, 64, 64, 64], warps = 8, stages = 3>
// Decoding has few queries, and splits the keys.
// RUN: sed s/SIZE/8/g %s | raddle-opt --raddle-to-scheduled | FileCheck %s --check-prefix=DECODE
// DECODE: #raddle.schedule<mma, tile = [16, 64, 64, 64], warps = 4, stages = 3, split = 264>

// The queries stay for the whole loop, which ends at the diagonal. The weights
// never leave their registers.
// RUN: %{prefill} --raddle-to-tiled | FileCheck %s --check-prefix=TILED
// TILED: arith.minsi
// TILED: %[[Q:.*]] = raddle.write_shared %{{[0-9]+}}, %{{[0-9]+}} :
// TILED: scf.for {{.*}} -> (vector<128x64xf32>, vector<128x1xf32>, vector<128x1xf32>)
// TILED: %[[K:.*]] = raddle.write_shared {{.*}} {buffers = 3 : i64, inner = 0 : i64}
// TILED: %[[V:.*]] = raddle.write_shared {{.*}} {buffers = 3 : i64}
// TILED: raddle.mma "wgmma.m64k16.f16" %[[Q]], %[[K]]
// TILED-NEXT: raddle.wait pending 0
// TILED: raddle.reduce
// TILED-NEXT: ^bb0
// TILED-NEXT: arith.maximumf
// TILED: math.exp2
// TILED: %[[WEIGHTS:.*]] = arith.truncf {{.*}} to vector<128x128xf16>
// TILED: raddle.mma "wgmma.m64k16.f16" %[[WEIGHTS]], %[[V]]
// TILED: arith.divf

// The keys are free before the softmax, and the queries after the loop.
// RUN: %{prefill} --raddle-to-bufferized | FileCheck %s --check-prefix=ROLES
// ROLES: %[[Q:.*]] = raddle.queue {{.*}} memref<1x2xi64
// ROLES: %[[K:.*]] = raddle.queue {{.*}} memref<3x2xi64
// ROLES: %[[V:.*]] = raddle.queue
// ROLES: raddle.await %[[Q]]
// ROLES: scf.for
// ROLES: raddle.release %[[K]]
// ROLES: math.exp2
// ROLES: raddle.release %[[V]]
// ROLES: raddle.release %[[Q]]

// A warp has whole rows, so the softmax needs no barrier.
// RUN: %{prefill} --raddle-to-distributed | FileCheck %s --check-prefix=THREADS --implicit-check-not=nvvm.barrier
// THREADS: nvvm.shfl.sync bfly

!scores = tensor<SIZEx2048xf32>
func.func @main(%q: tensor<SIZEx64xf16>, %k: tensor<2048x64xf16>, %v: tensor<2048x64xf16>) -> tensor<SIZEx64xf32> {
  %zeros = arith.constant dense<0.0> : !scores
  %scores = linalg.contract
      indexing_maps = [affine_map<(i, j, d) -> (i, d)>, affine_map<(i, j, d) -> (j, d)>, affine_map<(i, j, d) -> (i, j)>]
      ins(%q, %k : tensor<SIZEx64xf16>, tensor<2048x64xf16>) outs(%zeros : !scores) -> !scores
  %causal = linalg.map ins(%scores : !scores) outs(%zeros : !scores) (%score: f32, %unused: f32) {
    %query = linalg.index 0 : index
    %key = linalg.index 1 : index
    %visible = arith.cmpi sle, %key, %query : index
    %hidden = arith.constant 0xFF800000 : f32
    %masked = arith.select %visible, %score, %hidden : f32
    linalg.yield %masked : f32
  }
  %chances = linalg.softmax dimension(1) ins(%causal : !scores) outs(%zeros : !scores) -> !scores
  %narrow = arith.truncf %chances : !scores to tensor<SIZEx2048xf16>
  %start = arith.constant dense<0.0> : tensor<SIZEx64xf32>
  %y = linalg.matmul ins(%narrow, %v : tensor<SIZEx2048xf16>, tensor<2048x64xf16>) outs(%start : tensor<SIZEx64xf32>) -> tensor<SIZEx64xf32>
  return %y : tensor<SIZEx64xf32>
}
