// RUN: raddle-opt %s --raddle-pipeline-loads | FileCheck %s

#shared = #gpu.address_space<workgroup>
#global = #gpu.address_space<global>
!flat = memref<?xf16, #global>
!tile = vector<64x64xf16>
!staged = memref<64x64xf16, #shared>
!acc = vector<64x64xf32>

// A slot is released one trip late, once its product is done.
// CHECK-LABEL: @late(
// CHECK-COUNT-2: memref.alloc() {raddle.inner = 1 : i64} : memref<3x64x64xf16
// CHECK: %[[QUEUE:.*]] = raddle.queue {box_bytes = 16384
// CHECK: raddle.specialize warps [4, 4] registers [256, 256]
// CHECK: %[[LOOP:.*]]:2 = scf.for {{.*}} iter_args(%{{.*}}, %[[HELD:.*]] = %c-1)
// CHECK: %[[SLOT:.*]] = raddle.await %[[QUEUE]]
// CHECK: raddle.wait pending 1
// CHECK-NEXT: raddle.release %[[QUEUE]][%[[HELD]]]
// CHECK-NEXT: scf.yield %{{.*}}, %[[SLOT]]
// CHECK: raddle.wait pending 0
// CHECK-NEXT: raddle.release %[[QUEUE]][%[[LOOP]]#1]
// CHECK: }, {
// CHECK: raddle.acquire %[[QUEUE]]
// CHECK-COUNT-2: raddle.copy_box
// CHECK: raddle.commit %[[QUEUE]]
func.func @late(%a: !flat, %n: index) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %zeros = arith.constant dense<0.0> : !acc
  scf.forall (%block) in (%n) {
    %r = scf.for %k = %c0 to %n step %c1 iter_args(%acc = %zeros) -> !acc {
      %x_tile = raddle.read_box %a[%k, %block] at %c0 sizes [%n, %n] strides [%c1, %n] across 1 along 1 : !flat, !tile
      %x = memref.alloc() : !staged
      raddle.write_shared %x_tile, %x {buffers = 3} : !tile, !staged
      %w_tile = raddle.read_box %a[%c1, %block] at %c0 sizes [%n, %n] strides [%c1, %n] across 1 along 1 : !flat, !tile
      %w = memref.alloc() : !staged
      raddle.write_shared %w_tile, %w {buffers = 3} : !tile, !staged
      %started = raddle.mma "wgmma.m64k16.f16" %x, %w, %acc : !staged, !staged, !acc
      %running = raddle.wait pending 1 (%started) : (!acc) -> !acc
      scf.yield %running : !acc
    }
    %done = raddle.wait pending 0 (%r) : (!acc) -> !acc
  } {mapping = [#gpu.block<x>], raddle.schedule = #raddle.schedule<wgmma, tile = [64, 64, 64], warps = 4>}
  return
}

// A tile that feeds two products is held until the second is done.
// CHECK-LABEL: @two_readers(
// CHECK: %[[BOTH:.*]] = raddle.queue
// CHECK: %[[FIRST:.*]] = raddle.queue
// CHECK: raddle.mma
// CHECK-NEXT: raddle.wait pending 0
// CHECK-NEXT: raddle.release %[[FIRST]]
// CHECK-NEXT: raddle.mma
// CHECK-NEXT: raddle.wait pending 0
// CHECK-NEXT: raddle.release %[[BOTH]]
func.func @two_readers(%a: !flat, %n: index) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %zeros = arith.constant dense<0.0> : !acc
  scf.forall (%block) in (%n) {
    %r = scf.for %k = %c0 to %n step %c1 iter_args(%acc = %zeros) -> !acc {
      %x_tile = raddle.read_box %a[%k, %block] at %c0 sizes [%n, %n] strides [%c1, %n] across 1 along 1 : !flat, !tile
      %x = memref.alloc() : !staged
      raddle.write_shared %x_tile, %x {buffers = 3} : !tile, !staged
      %w_tile = raddle.read_box %a[%c1, %block] at %c0 sizes [%n, %n] strides [%c1, %n] across 1 along 1 : !flat, !tile
      %w = memref.alloc() : !staged
      raddle.write_shared %w_tile, %w {buffers = 3} : !tile, !staged
      %one = raddle.mma "wgmma.m64k16.f16" %x, %w, %acc : !staged, !staged, !acc
      %first = raddle.wait pending 0 (%one) : (!acc) -> !acc
      %two = raddle.mma "wgmma.m64k16.f16" %x, %x, %first : !staged, !staged, !acc
      %second = raddle.wait pending 0 (%two) : (!acc) -> !acc
      scf.yield %second : !acc
    }
  } {mapping = [#gpu.block<x>], raddle.schedule = #raddle.schedule<wgmma, tile = [64, 64, 64], warps = 4>}
  return
}

// With one slot the consumer cannot hold the last and await the next, so it waits.
// CHECK-LABEL: @one_slot(
// CHECK: raddle.wait pending 1
// CHECK-NEXT: raddle.wait pending 0 ()
// CHECK-NEXT: raddle.release
func.func @one_slot(%a: !flat, %n: index) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %zeros = arith.constant dense<0.0> : !acc
  scf.forall (%block) in (%n) {
    %r = scf.for %k = %c0 to %n step %c1 iter_args(%acc = %zeros) -> !acc {
      %x_tile = raddle.read_box %a[%k, %block] at %c0 sizes [%n, %n] strides [%c1, %n] across 1 along 1 : !flat, !tile
      %x = memref.alloc() : !staged
      raddle.write_shared %x_tile, %x {buffers = 1} : !tile, !staged
      %started = raddle.mma "wgmma.m64k16.f16" %x, %x, %acc : !staged, !staged, !acc
      %running = raddle.wait pending 1 (%started) : (!acc) -> !acc
      scf.yield %running : !acc
    }
  } {mapping = [#gpu.block<x>], raddle.schedule = #raddle.schedule<wgmma, tile = [64, 64, 64], warps = 4>}
  return
}

// The producer takes the same branch.
// CHECK-LABEL: @branch(
// CHECK: scf.if
// CHECK-NEXT: raddle.await
// CHECK: raddle.release
// CHECK: }, {
// CHECK: scf.if
// CHECK-NEXT: raddle.acquire
func.func @branch(%a: !flat, %n: index) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %zeros = arith.constant dense<0.0> : !acc
  scf.forall (%block) in (%n) {
    %flag = arith.cmpi ult, %block, %c1 : index
    scf.if %flag {
      %x_tile = raddle.read_box %a[%c0, %block] at %c0 sizes [%n, %n] strides [%c1, %n] across 1 along 1 : !flat, !tile
      %x = memref.alloc() : !staged
      raddle.write_shared %x_tile, %x {buffers = 3} : !tile, !staged
      %started = raddle.mma "wgmma.m64k16.f16" %x, %x, %zeros : !staged, !staged, !acc
      %done = raddle.wait pending 0 (%started) : (!acc) -> !acc
    }
  } {mapping = [#gpu.block<x>], raddle.schedule = #raddle.schedule<wgmma, tile = [64, 64, 64], warps = 4>}
  return
}

// Two roles take every other tile. One's store runs under the other's products.
// CHECK-LABEL: @turns(
// CHECK: raddle.specialize warps [4, 4, 4] registers [232, 232, 40]
// CHECK: scf.if
// CHECK: raddle.take_turn from 1 if
// CHECK: raddle.await
// CHECK: raddle.mma
// CHECK: raddle.pass_turn to 1
// CHECK-NEXT: raddle.wait pending 0
// CHECK: raddle.write_box
// CHECK: } else {
// CHECK-NEXT: scf.for
// CHECK-NEXT: raddle.skip
// CHECK: raddle.take_turn from 1 if
// CHECK-NEXT: }, {
// CHECK: raddle.take_turn from 0 if
// CHECK: raddle.pass_turn to 0
// CHECK: }, {
// CHECK-NOT: _turn
// CHECK: raddle.copy_box {{.*}} windows [-1, 9, 1] taps[
func.func @turns(%a: !flat, %y: !flat, %n: index) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %zeros = arith.constant dense<0.0> : !acc
  scf.forall (%block) in (%n) {
    scf.for %tile = %c0 to %n step %c1 {
      %r = scf.for %k = %c0 to %n step %c1 iter_args(%acc = %zeros) -> !acc {
        %x_tile = raddle.read_box %a[%c0, %tile, %block] at %c0 sizes [%n, %n, %n] strides [%c1, %n, %n] across 1 along 1
            windows [-1, 9, 1] taps [%k] : !flat, !tile
        %x = memref.alloc() : !staged
        raddle.write_shared %x_tile, %x {buffers = 3} : !tile, !staged
        %started = raddle.mma "wgmma.m64k16.f16" %x, %x, %acc : !staged, !staged, !acc
        %running = raddle.wait pending 1 (%started) : (!acc) -> !acc
        scf.yield %running : !acc
      }
      %done = raddle.wait pending 0 (%r) : (!acc) -> !acc
      %narrow = arith.truncf %done : !acc to !tile
      raddle.write_box %narrow, %y[%tile, %block] at %c0 sizes [%n, %n] strides [%c1, %n] across 1 along 1 : !tile, !flat
    }
  } {mapping = [#gpu.block<x>], raddle.schedule = #raddle.schedule<wgmma, tile = [64, 64, 64], warps = 4, turns = 2>}
  return
}
