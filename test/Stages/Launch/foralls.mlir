// RUN: raddle-opt %s --raddle-forall-to-launch | FileCheck %s

// The driver refuses an empty grid, and the roles say how large a block is.
// CHECK-LABEL: @roles(
// CHECK: scf.if
// CHECK: gpu.launch blocks({{.*}}) in (%{{.*}} = %arg0, {{.*}}) threads({{.*}}) in (%{{.*}} = %c512, {{.*}}) function(@roles)
// CHECK: raddle.specialize
func.func @roles(%n: index) {
  scf.forall (%block) in (%n) {
    raddle.specialize warps [12, 4] registers [160, 32] { ^bb0: }, { ^bb0: }
  } {mapping = [#gpu.block<x>], raddle.schedule = #raddle.schedule<wgmma, tile = [192, 64, 64], warps = 12>}
  return
}
