// RUN: raddle-opt %s --raddle-set-target --raddle-outline-device-code --split-input-file --verify-diagnostics | FileCheck %s

!global = memref<?xf32, #gpu.address_space<global>>

// A thread's masked vector stays one access each way.
// CHECK-LABEL: func.func private @code_0
// CHECK-NOT: scf.for
// CHECK: vector.maskedload {{.*}} into vector<4xf32>
// CHECK-COUNT-4: arith.negf %{{.*}} : f32
// CHECK: vector.maskedstore
func.func @masked(%x: !global, %n: index) {
  gpu.launch blocks(%bx, %by, %bz) in (%gx = %n, %gy = %n, %gz = %n) threads(%tx, %ty, %tz) in (%sx = %n, %sy = %n, %sz = %n) {
    %zero = arith.constant 0.0 : f32
    %mask = vector.create_mask %bx : vector<4xi1>
    %v = vector.transfer_read %x[%tx], %zero, %mask {in_bounds = [true]} : !global, vector<4xf32>
    %w = arith.negf %v : vector<4xf32>
    vector.transfer_write %w, %x[%tx], %mask {in_bounds = [true]} : vector<4xf32>, !global
    gpu.terminator
  }
  return
}

// -----

!tile = memref<?xf32, #gpu.address_space<workgroup>>

func.func @size_from_data(%sizes: memref<?xindex, #gpu.address_space<global>>, %n: index, %v: f32) {
  gpu.launch blocks(%bx, %by, %bz) in (%gx = %n, %gy = %n, %gz = %n) threads(%tx, %ty, %tz) in (%sx = %n, %sy = %n, %sz = %n) {
    %size = memref.load %sizes[%bx] : memref<?xindex, #gpu.address_space<global>>
    // expected-error @below {{needs sizes that have constant bounds, or that the host knows}}
    %tile = memref.alloc(%size) : !tile
    memref.store %v, %tile[%tx] : !tile
    gpu.terminator
  }
  return
}
