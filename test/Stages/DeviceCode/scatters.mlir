// RUN: raddle-opt %s --raddle-outline-device-code | FileCheck %s
!keys = memref<512xindex, #gpu.address_space<global>>
!counts = memref<16xi32, #gpu.address_space<global>>
!sums = memref<16x64xf32, #gpu.address_space<global>>

// CHECK: scf.forall (%{{.*}}) in (4)
// CHECK: memref.atomic_rmw addi
// CHECK-LABEL: func @integers
// CHECK-COUNT-1: call @code
// CHECK-NOT: call
// CHECK: return
func.func @integers(%keys: !keys, %counts: !counts, %step: i32) {
  affine.for %i = 0 to 512 {
    %key = affine.load %keys[%i] : !keys
    %old = memref.load %counts[%key] : !counts
    %new = arith.addi %old, %step : i32
    memref.store %new, %counts[%key] : !counts
  }
  return
}

// The last launch has a thread for each bucket and column, and no atomics.
// CHECK: memref.atomic_rmw assign
// CHECK: scf.forall (%{{.*}}) in (256)
// CHECK-NOT: atomic
// CHECK: scf.while
// CHECK: arith.addf
// CHECK-NOT: atomic
// CHECK-LABEL: func @floats
// CHECK-COUNT-4: call @code
func.func @floats(%keys: !keys, %sums: !sums, %step: f32) {
  affine.for %i = 0 to 512 {
    %key = affine.load %keys[%i] : !keys
    affine.for %j = 0 to 64 {
      %old = memref.load %sums[%key, %j] : !sums
      %new = arith.addf %old, %step : f32
      memref.store %new, %sums[%key, %j] : !sums
    }
  }
  return
}

// An update that reads another row has no key.
// CHECK: scf.forall (%{{.*}}) in (1)
// CHECK-NOT: atomic
// CHECK-LABEL: func @no_key
func.func @no_key(%keys: !keys, %counts: !counts) {
  affine.for %i = 0 to 512 {
    %key = affine.load %keys[%i] : !keys
    %old = affine.load %counts[3] : !counts
    %new = arith.addi %old, %old : i32
    memref.store %new, %counts[%key] : !counts
  }
  return
}

// Neither buffer holds the keys, so the atomic kernel of @integers serves.
// CHECK-LABEL: func @chosen_target
// CHECK: call @code_0(
func.func @chosen_target(%keys: !keys, %a: !counts, %b: !counts, %first: i1, %step: i32) {
  %counts = arith.select %first, %a, %b : !counts
  affine.for %i = 0 to 512 {
    %key = affine.load %keys[%i] : !keys
    %old = memref.load %counts[%key] : !counts
    %new = arith.addi %old, %step : i32
    memref.store %new, %counts[%key] : !counts
  }
  return
}

// The target may be the buffer that the steps come from.
// CHECK-NOT: atomic
// CHECK-LABEL: func @chosen_source
func.func @chosen_source(%keys: !keys, %a: !counts, %b: !counts, %first: i1) {
  %counts = arith.select %first, %a, %b : !counts
  affine.for %i = 0 to 512 {
    %key = affine.load %keys[%i] : !keys
    %old = memref.load %counts[%key] : !counts
    %step = affine.load %b[0] : !counts
    %new = arith.addi %old, %step : i32
    memref.store %new, %counts[%key] : !counts
  }
  return
}
