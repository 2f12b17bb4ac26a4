// One contraction on Hopper, from boxes to a producer and a consumer.
// RUN: raddle-opt %s --raddle-to-tiled=arch=sm_90a -o %t.tiled
// RUN: FileCheck %s --check-prefix=TILED < %t.tiled
// RUN: raddle-opt %t.tiled --raddle-bufferized | FileCheck %s --check-prefix=ROLES
// RUN: raddle compile %s --arch sm_90a --emit ptx -o - | FileCheck %s --check-prefix=PTX

// Ragged edges need no mask, as a box has its bounds.
// TILED: raddle.multiprocessors
// TILED: scf.forall
// TILED: raddle.read_box {{.*}} sizes[%c328, %c200] strides[%c1, %c328] across 1 along 1 : {{.*}} vector<128x64xf16>
// TILED: raddle.read_box {{.*}} sizes[%c264, %c328] strides[%c1, %c264] across 1 along 1 : {{.*}} vector<64x128xf16>
// TILED: raddle.wait {{.*}} pending 1
// TILED: raddle.wait {{.*}} pending 0
// TILED: raddle.write_box

// ROLES: memref<4x128x64xf16, #gpu.address_space<workgroup>>
// ROLES: %[[QUEUE:.*]] = raddle.queue {box_bytes = 32768
// ROLES: raddle.specialize producer
// ROLES: raddle.acquire %[[QUEUE]]
// ROLES-COUNT-2: raddle.copy_box
// ROLES: raddle.commit %[[QUEUE]]
// ROLES: raddle.await %[[QUEUE]]
// ROLES: vector.contract
// A slot is released one step late, once its products are done.
// ROLES: raddle.wait {{.*}} pending 1
// ROLES-NEXT: raddle.release %[[QUEUE]] {older}

// PTX-DAG: setmaxnreg.dec
// PTX-DAG: setmaxnreg.inc
// PTX-DAG: cp.async.bulk.tensor.2d.shared::cluster.global
// PTX-DAG: wgmma.mma_async.sync.aligned.m64n128k16.f32.f16.f16
// PTX-DAG: cp.async.bulk.tensor.2d.global.shared::cta
func.func @main(%a: tensor<200x328xf16>, %b: tensor<328x264xf16>, %c: tensor<200x264xf16>) -> tensor<200x264xf16> {
  %y = linalg.matmul {raddle.schedule = #raddle.schedule<wgmma, tile = [128, 128, 64], warps = 8, stages = 4>}
      ins(%a, %b : tensor<200x328xf16>, tensor<328x264xf16>) outs(%c : tensor<200x264xf16>) -> tensor<200x264xf16>
  return %y : tensor<200x264xf16>
}
