// RUN: raddle-opt %s --raddle-access-device-memory --split-input-file --verify-diagnostics | FileCheck %s

!global = memref<4xf32, #gpu.address_space<global>>

// CHECK-LABEL: @driver_calls
// CHECK: %[[SLOT:.*]] = memref.alloca() : memref<f32>
// CHECK: %[[COPY:.*]] = gpu.alloc
// CHECK: gpu.memcpy %[[COPY]], %arg0
// CHECK: %[[ELEMENT:.*]] = memref.subview %[[COPY]][%arg1] [1] [1]
// CHECK: gpu.memcpy %[[SLOT]], %[[ELEMENT]]
// CHECK: memref.load %[[SLOT]][]
// CHECK: gpu.dealloc %[[COPY]]
func.func @driver_calls(%x: !global, %i: index) -> f32 {
  %copy = memref.alloc() : !global
  memref.copy %x, %copy : !global to !global
  %v = memref.load %copy[%i] : !global
  memref.dealloc %copy : !global
  return %v : f32
}

// CHECK-LABEL: @one_transfer
// CHECK: %[[STAGED:.*]] = memref.alloca() : memref<4xf32>
// CHECK-COUNT-2: memref.store %arg0, %[[STAGED]]
// CHECK-NEXT: gpu.memcpy %{{.*}}, %[[STAGED]]
// CHECK-NEXT: return
func.func @one_transfer(%v: f32, %i: index, %j: index) -> !global {
  %m = memref.alloc() : !global
  memref.store %v, %m[%i] : !global
  memref.store %v, %m[%j] : !global
  return %m : !global
}

// CHECK-LABEL: @never_on_the_device
// CHECK-NEXT: memref.alloc() : memref<4xf32>
// CHECK-NOT: gpu.
func.func @never_on_the_device(%v: f32, %i: index) -> f32 {
  %m = memref.alloc() : !global
  memref.store %v, %m[%i] : !global
  %w = memref.load %m[%i] : !global
  memref.dealloc %m : !global
  return %w : f32
}

// -----

func.func @unreachable(%x: memref<4xf32, #gpu.address_space<global>>, %i: index) -> vector<4xf32> {
  // expected-error @below {{'vector.load' cannot reach device memory from host code}}
  %v = vector.load %x[%i] : memref<4xf32, #gpu.address_space<global>>, vector<4xf32>
  return %v : vector<4xf32>
}

// -----

// CHECK-LABEL: @two_dynamic_sizes
// CHECK: memref.reinterpret_cast %{{.*}} to offset: [0], sizes: [%arg1, %arg2], strides: [%{{.*}}, 1]
func.func @two_dynamic_sizes(%x: memref<?xf32>, %m: index, %n: index) -> memref<?x?xf32> {
  %y = memref.expand_shape %x [[0, 1]] output_shape [%m, %n] : memref<?xf32> into memref<?x?xf32>
  return %y : memref<?x?xf32>
}
