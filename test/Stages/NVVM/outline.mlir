// RUN: raddle-opt %s --raddle-set-target=arch=sm_80 --raddle-outline-kernels --split-input-file --verify-diagnostics | FileCheck %s

// CHECK-LABEL: func @host(
// CHECK-SAME:      %[[N:.*]]: index, %[[P:.*]]: !llvm.ptr<1>
// CHECK:       gpu.launch_func @kernels::@scale_rows_0 blocks in (%[[N]],
// CHECK-SAME:      dynamic_shared_memory_size %c64_i32 args(%[[P]] : !llvm.ptr<1>)
// CHECK:       gpu.launch_func @kernels::@scale_rows_0_0
// CHECK:       gpu.launch_func @kernels::@kernel_1st
// CHECK:       gpu.module @kernels [#nvvm.target<chip = "sm_80", features = "+ptx78">]
// CHECK:       gpu.func @scale_rows_0(%{{[^,]*}}: !llvm.ptr<1>) kernel
// CHECK-SAME:      nvvm.reqntid = array<i32: 128, 1, 1>
// CHECK-DAG:     gpu.thread_id x
// CHECK-DAG:     arith.constant 7 : i32
// CHECK:         gpu.return
func.func @host(%n: index, %p: !llvm.ptr<1>) {
  %c1 = arith.constant 1 : index
  %c128 = arith.constant 128 : index
  %bytes = arith.constant 64 : i32
  %seven = arith.constant 7 : i32
  gpu.launch blocks(%bx, %by, %bz) in (%gx = %n, %gy = %c1, %gz = %c1)
             threads(%tx, %ty, %tz) in (%sx = %c128, %sy = %c1, %sz = %c1)
             dynamic_shared_memory_size %bytes function(@"scale.rows_0") {
    %t = arith.index_cast %tx : index to i32
    %sum = arith.addi %t, %seven : i32
    llvm.store %sum, %p : i32, !llvm.ptr<1>
    gpu.terminator
  }
  gpu.launch blocks(%bx, %by, %bz) in (%gx = %n, %gy = %c1, %gz = %c1)
             threads(%tx, %ty, %tz) in (%sx = %c128, %sy = %c1, %sz = %c1)
             function(@"scale rows_0") {
    gpu.terminator
  }
  gpu.launch blocks(%bx, %by, %bz) in (%gx = %n, %gy = %c1, %gz = %c1)
             threads(%tx, %ty, %tz) in (%sx = %c128, %sy = %c1, %sz = %c1)
             function(@"1st") {
    gpu.terminator
  }
  return
}

// -----

func.func @dynamic_cluster(%n: index) {
  // expected-error @below {{a launch's cluster size must be constant}}
  gpu.launch clusters(%ax, %ay, %az) in (%cx = %n, %cy = %n, %cz = %n)
             blocks(%bx, %by, %bz) in (%gx = %n, %gy = %n, %gz = %n)
             threads(%tx, %ty, %tz) in (%sx = %n, %sy = %n, %sz = %n) {
    gpu.terminator
  }
  return
}
