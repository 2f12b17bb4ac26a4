// RUN: raddle-opt %s --raddle-unwrap-program --raddle-inline-kernels --raddle-convert-gpu-ops \
// RUN:   --split-input-file --verify-diagnostics | FileCheck %s

// CHECK-NOT: gpu.module
// CHECK-LABEL: @kernel_function
// CHECK: gpu.launch {{.*}} threads(%[[X:[a-z0-9]+]], {{.*}} function(@fill)
// CHECK: %[[TILE:.*]] = memref.alloc() : memref<8xindex, 3>
// CHECK: memref.store %[[X]], %[[TILE]][%[[X]]]
module attributes {gpu.container_module} {
  gpu.module @kernels {
    gpu.func @fill() workgroup(%tile : memref<8xindex, 3>) kernel {
      %x = gpu.thread_id x
      memref.store %x, %tile[%x] : memref<8xindex, 3>
      gpu.return
    }
  }
  func.func @kernel_function(%n: index) {
    gpu.launch_func @kernels::@fill blocks in (%n, %n, %n) threads in (%n, %n, %n)
    return
  }
}

// -----

// CHECK-LABEL: @host_ops
// CHECK-NEXT: %[[COPY:.*]] = memref.alloc()
// CHECK: memref.copy %arg0, %[[COPY]]
// CHECK: linalg.fill ins(%arg1 : f32) outs(%[[COPY]]
// CHECK-NOT: {{gpu\.|transform\.}}
func.func @host_ops(%x: memref<4xf32>, %value: f32) {
  %copy, %made = gpu.alloc async () : memref<4xf32>
  %copied = gpu.memcpy async [%made] %copy, %x : memref<4xf32>, memref<4xf32>
  gpu.wait [%copied]
  gpu.memset %copy, %value : memref<4xf32>, f32
  gpu.dealloc %copy : memref<4xf32>
  return
}

module attributes {transform.with_named_sequence} {
  transform.named_sequence @__transform_main(%root: !transform.any_op) {
    transform.yield
  }
}

// -----

// CHECK: memref.global constant @of_threads {{.*}} {raddle.constant_memory}
memref.global constant @of_threads : memref<2xf32, 4> = dense<[1.0, 2.0]>
// expected-warning @below {{not in constant memory, since it is used outside the code of threads}}
memref.global constant @of_the_host : memref<2xf32, 4> = dense<[1.0, 2.0]>
// expected-warning @below {{which holds only constant globals}}
memref.global @written : memref<2xf32, 4> = dense<0.0>
// expected-warning @below {{whose 64 KiB are too few}}
memref.global constant @large : memref<16384xf32, 4> = dense<1.0>

func.func @tables(%n: index, %y: memref<f32>) -> f32 {
  %own = memref.get_global @of_threads : memref<2xf32, 4>
  gpu.launch blocks(%bx, %by, %bz) in (%gx = %n, %gy = %n, %gz = %n) threads(%tx, %ty, %tz) in (%sx = %n, %sy = %n, %sz = %n) {
    %v = memref.load %own[%tx] : memref<2xf32, 4>
    memref.store %v, %y[] : memref<f32>
    gpu.terminator
  }
  %other = memref.get_global @of_the_host : memref<2xf32, 4>
  %w = memref.load %other[%n] : memref<2xf32, 4>
  return %w : f32
}

// -----

func.func @attribution_in_another_space(%n: index) {
  // expected-error @below {{a workgroup attribution needs a static size, and no other space}}
  gpu.launch blocks(%bx, %by, %bz) in (%gx = %n, %gy = %n, %gz = %n) threads(%tx, %ty, %tz) in (%sx = %n, %sy = %n, %sz = %n)
      workgroup(%tile : memref<8xf32, 5>) {
    gpu.terminator
  }
  return
}
