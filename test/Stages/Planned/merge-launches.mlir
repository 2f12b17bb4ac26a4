// RUN: raddle-opt %s --raddle-merge-launches | FileCheck %s

!buffer = memref<256xf32, #gpu.address_space<global>>

// CHECK-NOT: @add(
func.func private @add(%x: !buffer, %y: !buffer) attributes {raddle.kernel} {
  scf.forall (%block) in (2) {
    %a = memref.load %x[%block] : !buffer
    %b = memref.load %y[%block] : !buffer
    %sum = arith.addf %a, %b : f32
    memref.store %sum, %y[%block] : !buffer
  } {mapping = [#gpu.block<x>], raddle.schedule = #raddle.schedule<plain, tile = [128], warps = 4>}
  return
}

func.func private @copy(%x: !buffer, %y: !buffer) attributes {raddle.kernel} {
  scf.forall (%block) in (3) {
    %a = memref.load %x[%block] : !buffer
    memref.store %a, %y[%block] : !buffer
  } {mapping = [#gpu.block<x>], raddle.schedule = #raddle.schedule<plain, tile = [128], warps = 4>}
  return
}

// CHECK-LABEL: func private @updates_0
// CHECK: scf.forall (%[[BLOCK:.*]]) in (4)
// CHECK: arith.cmpi slt, %[[BLOCK]], %c2
// CHECK: scf.if
// CHECK: arith.addf
// CHECK: else
// CHECK: arith.addf

// Two chains of two updates take two launches, of one kernel.
// CHECK-LABEL: @chains
// CHECK-NEXT: call @updates_0(%arg0, %arg1, %arg3, %arg4)
// CHECK-NEXT: call @updates_0(%arg1, %arg2, %arg4, %arg5)
// CHECK-NEXT: return
func.func @chains(%a: !buffer, %b: !buffer, %c: !buffer, %d: !buffer, %e: !buffer, %f: !buffer) {
  call @add(%a, %b) : (!buffer, !buffer) -> ()
  call @add(%b, %c) : (!buffer, !buffer) -> ()
  call @add(%d, %e) : (!buffer, !buffer) -> ()
  call @add(%e, %f) : (!buffer, !buffer) -> ()
  return
}

// CHECK-LABEL: @written_after_it_is_read
// CHECK-NEXT: call @copy(%arg0, %arg1)
// CHECK-NEXT: call @copy(%arg2, %arg0)
func.func @written_after_it_is_read(%a: !buffer, %b: !buffer, %c: !buffer) {
  call @copy(%a, %b) : (!buffer, !buffer) -> ()
  call @copy(%c, %a) : (!buffer, !buffer) -> ()
  return
}

// An update waits past a launch that does not need it, but not past one that does.
// CHECK-LABEL: @temporaries
// CHECK: call @copy(%arg0, %[[T:.*]]) :
// CHECK-NEXT: call @updates_1(%arg0, %arg1, %[[T]], %arg2)
// CHECK-NEXT: call @copy(%arg3, %[[T]])
// CHECK-NEXT: call @copy(%[[T]], %arg0)
func.func @temporaries(%a: !buffer, %b: !buffer, %c: !buffer, %d: !buffer) {
  %t = memref.alloc() : !buffer
  call @copy(%a, %b) : (!buffer, !buffer) -> ()
  call @copy(%a, %t) : (!buffer, !buffer) -> ()
  call @copy(%t, %c) : (!buffer, !buffer) -> ()
  call @copy(%d, %t) : (!buffer, !buffer) -> ()
  call @copy(%t, %a) : (!buffer, !buffer) -> ()
  return
}
