// RUN: raddle-opt %s --raddle-distributed | FileCheck %s

#shared = #gpu.address_space<workgroup>
#global = #gpu.address_space<global>
!flat = memref<?xf16, #global>
!buffers = memref<2x64x64xf16, #shared>
!slot = memref<64x64xf16, #shared>
!queue = memref<2x2xi64, #shared>
!acc = vector<64x64xf32>

// One thread fills each slot, and the warps of two roles read it.
// CHECK-LABEL: @three_roles(
// CHECK: raddle.tensor_map {{.*}} {box = array<i64: 64, 64>
// CHECK: nvvm.mbarrier.init %{{.*}}, %c1_i32
// CHECK: nvvm.mbarrier.init %{{.*}}, %c8_i32
// CHECK: nvvm.fence.mbarrier.init
// CHECK: gpu.barrier

// CHECK: nvvm.setmaxregister increase 208
// CHECK: mbarrier.try_wait.parity
// CHECK-COUNT-4: wgmma.mma_async.sync.aligned.m64n64k16.f32.f16.f16
// CHECK: nvvm.wgmma.commit.group.sync.aligned
// CHECK: wgmma.wait_group.sync.aligned 0
// CHECK: mbarrier.arrive.shared::cta
// CHECK: nvvm.barrier id = %c1_i32{{.*}} number_of_threads = %c128_i32
// CHECK: nvvm.stmatrix
// CHECK: nvvm.fence.proxy
// CHECK: nvvm.cp.async.bulk.tensor.global.shared.cta

// A role that reads by its threads waits for all lanes before it releases.
// CHECK: } else {
// CHECK-NOT: nvvm.setmaxregister
// CHECK: nvvm.bar.warp.sync
// CHECK: mbarrier.arrive.shared::cta
// CHECK: nvvm.barrier id = %c2_i32

// CHECK: nvvm.setmaxregister decrease 24
// CHECK: nvvm.elect.sync
// CHECK: nvvm.mbarrier.arrive.expect_tx
// CHECK: nvvm.cp.async.bulk.tensor.shared.cluster.global
// CHECK: nvvm.minctasm = 1
func.func @three_roles(%x: !flat, %y: !flat, %z: !flat, %n: index) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %threads = arith.constant 384 : index
  gpu.launch blocks(%bx, %by, %bz) in (%gx = %c1, %gy = %c1, %gz = %c1) threads(%tx, %ty, %tz) in (%sx = %threads, %sy = %c1, %sz = %c1) {
    %buffers = memref.alloc() {raddle.inner = 1} : !buffers
    %queue = raddle.queue {box_bytes = 8192} : !queue
    raddle.specialize warps [4, 4, 4] registers [208, 168, 24] {
      %number = raddle.await %queue : !queue
      %tile = raddle.slot %buffers[%number] : !buffers -> !slot
      %zeros = arith.constant dense<0.0> : !acc
      %started = raddle.mma "wgmma.m64k16.f16" %tile, %tile, %zeros : !slot, !slot, !acc
      %square = raddle.wait pending 0 (%started) : (!acc) -> !acc
      raddle.release %queue[%number] : !queue
      %narrow = arith.truncf %square : !acc to vector<64x64xf16>
      raddle.write_box %narrow, %y[%c0, %c0] at %c0 sizes [%n, %n] strides [%c1, %n] across 1 along 1 : vector<64x64xf16>, !flat
    }, {
      %number = raddle.await %queue : !queue
      %tile = raddle.slot %buffers[%number] : !buffers -> !slot
      %unused = ub.poison : f16
      %held = vector.transfer_read %tile[%c0, %c0], %unused {in_bounds = [true, true]} : !slot, vector<64x64xf16>
      raddle.release %queue[%number] : !queue
      raddle.write_box %held, %z[%c0, %c0] at %c0 sizes [%n, %n] strides [%c1, %n] across 1 along 1 : vector<64x64xf16>, !flat
    }, {
      %number = raddle.acquire %queue : !queue
      %tile = raddle.slot %buffers[%number] : !buffers -> !slot
      raddle.copy_box %x[%c0, %c0] at %c0 sizes [%n, %n] strides [%c1, %n] across 1 along 1 into %tile of %queue[%number]
          : !flat, !slot, !queue
      raddle.commit %queue[%number] : !queue
    }
    gpu.terminator
  } {raddle.schedule = #raddle.schedule<map, tile = [1, 1], warps = 4>}
  return
}

// A turn is a barrier of both roles' threads, and each slot has one reader.
// CHECK-LABEL: @turns(
// CHECK: raddle.tensor_map {{.*}} windows = array<i64: -1, 9, 1>
// CHECK: prefetch.tensormap
// CHECK: nvvm.mbarrier.init %{{.*}}, %c1_i32
// CHECK: nvvm.mbarrier.init %{{.*}}, %c4_i32
// CHECK: gpu.barrier
// CHECK: griddepcontrol.wait
// CHECK: mbarrier.try_wait.parity
// CHECK: "bar.arrive 9, 256;"
// CHECK: } else {
// CHECK: "bar.sync 9, 256;"
// CHECK: nvvm.cp.async.bulk.tensor.shared.cluster.global {{.*}} im2col[
// CHECK: raddle.early
func.func @turns(%x: !flat, %n: index) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %true = arith.constant true
  %threads = arith.constant 384 : index
  gpu.launch blocks(%bx, %by, %bz) in (%gx = %c1, %gy = %c1, %gz = %c1) threads(%tx, %ty, %tz) in (%sx = %threads, %sy = %c1, %sz = %c1) {
    %buffers = memref.alloc() {raddle.inner = 1} : !buffers
    %queue = raddle.queue {box_bytes = 8192} : !queue
    raddle.specialize warps [4, 4, 4] registers [232, 232, 40] {
      %number = raddle.await %queue : !queue
      raddle.release %queue[%number] : !queue
      raddle.pass_turn to 1
      raddle.skip %queue : !queue
    }, {
      raddle.skip %queue : !queue
      raddle.take_turn from 0 if %true
      %number = raddle.await %queue : !queue
      raddle.release %queue[%number] : !queue
    }, {
      %c2 = arith.constant 2 : index
      scf.for %tap = %c0 to %c2 step %c1 {
        %number = raddle.acquire %queue : !queue
        %slot = raddle.slot %buffers[%number] : !buffers -> !slot
        raddle.copy_box %x[%c0, %c0, %c0] at %c0 sizes [%n, %n, %n] strides [%c1, %n, %n] across 1 along 1
            windows [-1, 9, 1] taps [%tap] into %slot of %queue[%number] : !flat, !slot, !queue
        raddle.commit %queue[%number] : !queue
      }
    }
    gpu.terminator
  } {raddle.schedule = #raddle.schedule<wgmma, tile = [64, 64, 64], warps = 4, turns = 2>}
  return
}
