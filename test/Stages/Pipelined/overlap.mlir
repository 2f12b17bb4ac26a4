// A loop whose second product takes what was made of its first.
// DEFINE: %{options} =
// DEFINE: %{run} = sed 's/OPTIONS/%{options}/' %s | raddle-opt --raddle-pipeline-loads | FileCheck %s

// The first scores come before the loop, and the last sums after it. In between,
// the sums run under the next powers, and the warpgroups start theirs in turn.
// RUN: %{run}
// CHECK: raddle.specialize
// CHECK: scf.if
// CHECK: raddle.mma
// CHECK: math.exp2
// CHECK: scf.for %{{.*}} = %c1
// CHECK: raddle.await %[[KEYS:[0-9]+]]
// CHECK: raddle.take_turn
// CHECK-NEXT: %[[SCORES:.*]] = raddle.mma
// CHECK-NEXT: raddle.await %[[VALUES:[0-9]+]]
// CHECK: %[[SUMS:.*]] = raddle.mma
// CHECK-NEXT: raddle.pass_turn
// CHECK-NEXT: raddle.wait pending 1 (%[[SCORES]])
// CHECK-NEXT: raddle.release %[[KEYS]]
// CHECK-NEXT: %[[POWERS:.*]] = math.exp2
// CHECK-NEXT: raddle.wait pending 0 (%[[SUMS]], %[[POWERS]])
// CHECK-NEXT: raddle.release %[[VALUES]]
// CHECK-NEXT: arith.truncf
// CHECK: scf.yield
// The queries are free before the last product.
// CHECK: raddle.release
// CHECK: raddle.mma
// CHECK: } else {
// CHECK-NEXT: raddle.release

// REDEFINE: %{options} = , overlap = false
// RUN: %{run} --check-prefix=TURNS --implicit-check-not='pending 1'
// TURNS: raddle.take_turn
// TURNS-NEXT: raddle.mma
// TURNS-NEXT: raddle.pass_turn
// TURNS: math.exp2
// TURNS: raddle.take_turn
// TURNS-NEXT: raddle.mma
// TURNS-NEXT: raddle.pass_turn

// REDEFINE: %{options} = , ping_pong = false
// RUN: %{run} --check-prefix=ALONE --implicit-check-not=_turn
// ALONE: raddle.wait pending 1

!flat = memref<?xf16, #gpu.address_space<global>>
!tile = vector<64x64xf16>
!staged = memref<64x64xf16, #gpu.address_space<workgroup>>
!rows = vector<128x64xf16>
!queries = memref<128x64xf16, #gpu.address_space<workgroup>>
!acc = vector<128x64xf32>

func.func @chained(%a: !flat, %n: index) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %zeros = arith.constant dense<0.0> : !acc
  scf.forall (%block) in (%n) {
    %q_tile = raddle.read_box %a[%c0, %block] at %c0 sizes [%n, %n] strides [%c1, %n] across 1 along 1 : !flat, !rows
    %q = memref.alloc() : !queries
    raddle.write_shared %q_tile, %q : !rows, !queries
    %r = scf.for %i = %c0 to %n step %c1 iter_args(%acc = %zeros) -> !acc {
      %k_tile = raddle.read_box %a[%i, %c0] at %c0 sizes [%n, %n] strides [%c1, %n] across 1 along 1 : !flat, !tile
      %k = memref.alloc() : !staged
      raddle.write_shared %k_tile, %k {buffers = 2} : !tile, !staged
      %v_tile = raddle.read_box %a[%c0, %i] at %c0 sizes [%n, %n] strides [%c1, %n] across 1 along 1 : !flat, !tile
      %v = memref.alloc() : !staged
      raddle.write_shared %v_tile, %v {buffers = 2} : !tile, !staged
      %first = raddle.mma "wgmma.m64k16.f16" %q, %k, %zeros {rhs_transposed} : !queries, !staged, !acc
      %scores = raddle.wait pending 0 (%first) : (!acc) -> !acc
      %powers = math.exp2 %scores : !acc
      %weights = arith.truncf %powers : !acc to !rows
      %second = raddle.mma "wgmma.m64k16.f16" %weights, %v, %acc : !rows, !staged, !acc
      %sums = raddle.wait pending 0 (%second) : (!acc) -> !acc
      scf.yield %sums : !acc
    }
    %done = raddle.wait pending 0 (%r) : (!acc) -> !acc
  } {mapping = [#gpu.block<x>], raddle.schedule = #raddle.schedule<wgmma, tile = [128, 64, 64, 64], warps = 8 OPTIONS>}
  return
}
