// RUN: raddle-opt %s --raddle-stage-external-calls | FileCheck %s

!global = memref<4xf32, #gpu.address_space<global>>

func.func private @update(!global)
func.func private @look(!global {bufferization.access = "read"})
func.func private @launch_own(!global {raddle.on_device})

// CHECK-LABEL: @calls
// CHECK: %[[COPY:.*]] = gpu.alloc host_shared
// CHECK-NEXT: gpu.memcpy %[[COPY]], %[[SPAN:.*]] :
// CHECK: call @update
// CHECK-NEXT: gpu.memcpy %[[SPAN]], %[[COPY]]
// CHECK: call @look
// CHECK-NEXT: gpu.dealloc
// CHECK-NEXT: gpu.wait
// CHECK-NEXT: call @launch_own(%arg0)
func.func @calls(%x: !global) {
  call @update(%x) : (!global) -> ()
  call @look(%x) : (!global) -> ()
  call @launch_own(%x) : (!global) -> ()
  return
}
