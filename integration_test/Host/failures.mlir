// Whatever goes wrong in host code gives status 1, its place and the cause.
// RUN: rm -rf %t && mkdir %t
// DEFINE: %{fail} = sh -c 'raddle run %s --output %t/out.npy --stats %t/stats.json --entry "$0" "$@" 2>&1; test $? = 1'

!buffer = memref<?x?xf32, #gpu.address_space<global>>

module attributes {gpu.container_module} {
  gpu.module @kernels [#nvvm.target<chip = "sm_75">] {
    llvm.func @store(%to: !llvm.ptr<1>) attributes {gpu.kernel, nvvm.kernel} {
      %zero = llvm.mlir.constant(0 : i32) : i32
      llvm.store %zero, %to : i32, !llvm.ptr<1>
      llvm.return
    }
  }

  // RUN: %{fail} checked --input false | FileCheck %s --check-prefix=ASSERT
  func.func @checked(%holds: i1) -> i1 {
    // ASSERT: failures.mlir:[[@LINE+1]]:5: error: run-time check failed: 100%s "wrong"
    cf.assert %holds, "100%s \"wrong\""
    return %holds : i1
  }

  // RUN: %{fail} quotient --input 1 --input 0 | FileCheck %s --check-prefix=ZERO
  // RUN: %{fail} quotient --input -2147483648 --input -1 | FileCheck %s --check-prefix=MINIMUM
  func.func @quotient(%a: i32, %b: i32) -> i32 {
    // ZERO: failures.mlir:[[@LINE+2]]:10: error: {{.*}}integer division by zero
    // MINIMUM: failures.mlir:[[@LINE+1]]:10: error: {{.*}}signed integer division overflows
    %c = arith.divsi %a, %b : i32
    return %c : i32
  }

  // RUN: raddle run %s --entry remainder --input -2147483648 --input -1 | FileCheck %s --check-prefix=REMAINDER
  // REMAINDER: result 0: i32 = 0
  func.func @remainder(%a: i32, %b: i32) -> i32 {
    %c = arith.remsi %a, %b : i32
    return %c : i32
  }

  // RUN: %{fail} allocate --input -2 --input -3 | FileCheck %s --check-prefix=NEGATIVE
  // RUN: %{fail} allocate --input 4294967296 --input 4294967296 | FileCheck %s --check-prefix=OVERFLOW
  // RUN: %{fail} allocate --input 16777216 --input 16777216 | FileCheck %s --check-prefix=MEMORY
  func.func @allocate(%m: index, %n: index) -> !buffer {
    // NEGATIVE: failures.mlir:[[@LINE+3]]:15: error: a size is negative: -2
    // OVERFLOW: failures.mlir:[[@LINE+2]]:15: error: the buffer's size in bytes overflows
    // MEMORY: failures.mlir:[[@LINE+1]]:15: error: out of device memory: cannot allocate 1125899906842624 bytes
    %buffer = gpu.alloc(%m, %n) : !buffer
    return %buffer : !buffer
  }

  // RUN: %{fail} free_twice --input 2 | FileCheck %s --check-prefix=TWICE
  func.func @free_twice(%n: index) -> index {
    %buffer = gpu.alloc(%n, %n) : !buffer
    gpu.dealloc %buffer : !buffer
    // TWICE: failures.mlir:[[@LINE+1]]:5: error: the buffer was freed before
    gpu.dealloc %buffer : !buffer
    return %n : index
  }

  // RUN: %{fail} launch --input 4294967297 --input 1 | FileCheck %s --check-prefix=GRID
  // RUN: %{fail} launch --input 1 --input 2048 | FileCheck %s --check-prefix=BLOCK
  // RUN: %{fail} launch --input 1 --input 1 | FileCheck %s --check-prefix=FAULT
  func.func @launch(%blocks: index, %threads: index) -> index {
    %c1 = arith.constant 1 : index
    %null = llvm.mlir.zero : !llvm.ptr<1>
    // GRID: failures.mlir:[[@LINE+3]]:5: error: kernel 'store': a launch size of 4294967297 is out of
    // BLOCK: failures.mlir:[[@LINE+2]]:5: error: kernel 'store': cuLaunchKernel failed with CUDA_ERROR_INVALID_VALUE
    // FAULT: failures.mlir:{{.*}} failed with CUDA_ERROR_ILLEGAL_ADDRESS
    gpu.launch_func @kernels::@store blocks in (%blocks, %c1, %c1) threads in (%threads, %c1, %c1)
        args(%null : !llvm.ptr<1>)
    return %c1 : index
  }

  // RUN: %{fail} endless --input 1 | FileCheck %s --check-prefix=STACK
  // STACK: failures.mlir:[[@LINE+1]]:3: error: calls nest too deeply
  func.func @endless(%n: i64) -> i64 {
    %inner = call @endless(%n) : (i64) -> i64
    %sum = arith.addi %inner, %n : i64
    return %sum : i64
  }
}

// RUN: %{fail} checked | FileCheck %s --check-prefix=COUNT
// COUNT: @checked takes 1 argument, but --input was given 0 times
// RUN: %{fail} absent | FileCheck %s --check-prefix=ENTRY
// ENTRY: the program defines no function @absent
// ENTRY: it has @checked

// RUN: ls -A %t | count 0
