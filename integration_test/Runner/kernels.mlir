// The runner lowers a module that holds the user's own kernels.
// DEFINE: %{run} = raddle-runner %s --entry-point-result=void \
// DEFINE:   --shared-libs=%mlir_runner_utils,%mlir_async_runtime

func.func private @printMemrefI32(memref<*xi32>)

// The kernel reverses a plain host buffer, through dynamic shared memory.
// RUN: %{run} -e reverse 2> %t.err | FileCheck %s --check-prefix=REVERSE
// RUN: grep 'raddle: running on' %t.err | count 1
// REVERSE: [3, 2, 1, 0]
func.func @reverse() {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c3 = arith.constant 3 : index
  %c4 = arith.constant 4 : index
  %bytes = arith.constant 16 : i32
  %data = memref.alloc() : memref<4xi32>
  scf.for %i = %c0 to %c4 step %c1 {
    %value = arith.index_cast %i : index to i32
    memref.store %value, %data[%i] : memref<4xi32>
  }
  gpu.launch blocks(%bx, %by, %bz) in (%nx = %c1, %ny = %c1, %nz = %c1)
             threads(%x, %y, %z) in (%sx = %c4, %sy = %c1, %sz = %c1)
             dynamic_shared_memory_size %bytes {
    %shared = gpu.dynamic_shared_memory : memref<?xi8, #gpu.address_space<workgroup>>
    %tile = memref.view %shared[%c0][] : memref<?xi8, #gpu.address_space<workgroup>>
        to memref<4xi32, #gpu.address_space<workgroup>>
    %own = memref.load %data[%x] : memref<4xi32>
    memref.store %own, %tile[%x] : memref<4xi32, #gpu.address_space<workgroup>>
    gpu.barrier
    %mirror = arith.subi %c3, %x : index
    %other = memref.load %tile[%mirror] : memref<4xi32, #gpu.address_space<workgroup>>
    memref.store %other, %data[%x] : memref<4xi32>
    gpu.terminator
  }
  %unranked = memref.cast %data : memref<4xi32> to memref<*xi32>
  call @printMemrefI32(%unranked) : (memref<*xi32>) -> ()
  memref.dealloc %data : memref<4xi32>
  return
}

// A token passes from one async region to two waits.
// RUN: %{run} -e tokens | FileCheck %s --check-prefix=TOKENS
// TOKENS: [7, 7]
func.func @tokens() {
  %seven = arith.constant 7 : i32
  %device = gpu.alloc() : memref<2xi32>
  %host = memref.alloc() : memref<2xi32>
  %done, %token = async.execute -> !async.value<!gpu.async.token> {
    %stream = gpu.wait async
    %set = gpu.memset async [%stream] %device, %seven : memref<2xi32>, i32
    async.yield %set : !gpu.async.token
  }
  %set = async.await %token : !async.value<!gpu.async.token>
  %stream = gpu.wait async [%set]
  %copied = gpu.memcpy async [%stream] %host, %device : memref<2xi32>, memref<2xi32>
  gpu.wait [%copied]
  gpu.dealloc %device : memref<2xi32>
  %unranked = memref.cast %host : memref<2xi32> to memref<*xi32>
  call @printMemrefI32(%unranked) : (memref<*xi32>) -> ()
  return
}

// RUN: not %{run} -e free_twice 2>&1 | FileCheck %s --check-prefix=TWICE
// TWICE: kernels.mlir:[[@LINE+4]]:3: error: cuMemFree{{.*}} failed with CUDA_ERROR_INVALID_VALUE
func.func @free_twice() {
  %device = gpu.alloc() : memref<2xi32>
  gpu.dealloc %device : memref<2xi32>
  gpu.dealloc %device : memref<2xi32>
  return
}

// RUN: env RADDLE_DEVICE=sim not %{run} -e past_the_end 2>&1 | FileCheck %s --check-prefix=LINE
func.func @past_the_end() {
  %c1 = arith.constant 1 : index
  %c3 = arith.constant 3 : index
  %data = gpu.alloc() : memref<2xindex>
  gpu.launch blocks(%bx, %by, %bz) in (%nx = %c1, %ny = %c1, %nz = %c1)
             threads(%x, %y, %z) in (%sx = %c3, %sy = %c1, %sz = %c1) {
    // LINE: out-of-bounds global store
    // LINE: source {{.*}}kernels.mlir:[[@LINE+1]]:5
    memref.store %x, %data[%x] : memref<2xindex>
    gpu.terminator
  }
  return
}

// Thirteen threads are part of a warp, and those without a partner are told so.
// RUN: %{run} -e partial_warp | FileCheck %s --check-prefix=PARTIAL
// PARTIAL: [4, 5, 6, 7, 0, 1, 2, 3, 12, -1, -1, -1, 8]
func.func @partial_warp() {
  %c1 = arith.constant 1 : index
  %c13 = arith.constant 13 : index
  %data = memref.alloc() : memref<13xi32>
  gpu.launch blocks(%bx, %by, %bz) in (%nx = %c1, %ny = %c1, %nz = %c1)
             threads(%x, %y, %z) in (%sx = %c13, %sy = %c1, %sz = %c1) {
    %own = arith.index_cast %x : index to i32
    %width = arith.index_cast %sx : index to i32
    %four = arith.constant 4 : i32
    %none = arith.constant -1 : i32
    %other, %valid = gpu.shuffle xor %own, %four, %width : i32
    %value = arith.select %valid, %other, %none : i32
    memref.store %value, %data[%x] : memref<13xi32>
    gpu.terminator
  }
  %unranked = memref.cast %data : memref<13xi32> to memref<*xi32>
  call @printMemrefI32(%unranked) : (memref<*xi32>) -> ()
  return
}

// Each failing thread is reported in the driver's words, after what was printed.
// RUN: not %{run} -e assertion 2>&1 | FileCheck %s --check-prefix=ASSERT
// ASSERT-DAG: thread 1 starts
// ASSERT-DAG: user.cc:7: check: block: [0,0,0], thread: [0,0,0] Assertion `too small` failed.
// ASSERT-DAG: user.cc:7: check: block: [0,0,0], thread: [1,0,0] Assertion `too small` failed.
func.func @assertion() {
  %c1 = arith.constant 1 : index
  %c2 = arith.constant 2 : index
  gpu.launch blocks(%bx, %by, %bz) in (%nx = %c1, %ny = %c1, %nz = %c1)
             threads(%x, %y, %z) in (%sx = %c2, %sy = %c1, %sz = %c1) {
    gpu.printf "thread %lld starts\n", %x : index
    %large = arith.cmpi sgt, %x, %sx : index
    cf.assert %large, "too small" loc(callsite("check"("user.cc":7:9) at "main.cc":1:1))
    gpu.terminator
  }
  return
}

// RUN: %{run} -e reductions | FileCheck %s --check-prefix=REDUCE
// REDUCE: [503, 511, 519, 527]
func.func @reductions() {
  %c1 = arith.constant 1 : index
  %c8 = arith.constant 8 : index
  %c32 = arith.constant 32 : index
  %data = memref.alloc() : memref<4xi32>
  gpu.launch blocks(%bx, %by, %bz) in (%nx = %c1, %ny = %c1, %nz = %c1)
             threads(%x, %y, %z) in (%sx = %c32, %sy = %c1, %sz = %c1) {
    %own = arith.index_cast %x : index to i32
    %sum = gpu.subgroup_reduce add %own : (i32) -> i32
    %most = gpu.subgroup_reduce maxsi %own cluster(size = 8) : (i32) -> i32
    %both = arith.addi %sum, %most : i32
    %cluster = arith.divui %x, %c8 : index
    memref.store %both, %data[%cluster] : memref<4xi32>
    gpu.terminator
  }
  %unranked = memref.cast %data : memref<4xi32> to memref<*xi32>
  call @printMemrefI32(%unranked) : (memref<*xi32>) -> ()
  return
}

// Each thread takes a stack buffer of another size, in each pass of a loop.
// RUN: %{run} -e stack | FileCheck %s --check-prefix=STACK
// STACK: [0, 100000, 200000]
func.func @stack() {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c3 = arith.constant 3 : index
  %data = memref.alloc() : memref<3xi32>
  gpu.launch blocks(%bx, %by, %bz) in (%nx = %c1, %ny = %c1, %nz = %c1)
             threads(%x, %y, %z) in (%sx = %c3, %sy = %c1, %sz = %c1) {
    %own = arith.index_cast %x : index to i32
    %zero = arith.constant 0 : i32
    %size = arith.addi %x, %sx : index
    %passes = arith.constant 100000 : index
    %sum = scf.for %pass = %c0 to %passes step %c1 iter_args(%before = %zero) -> i32 {
      %read = memref.alloca_scope -> i32 {
        %buffer = memref.alloca(%size) : memref<?xi32>
        memref.store %zero, %buffer[%c0] : memref<?xi32>
        memref.store %own, %buffer[%x] : memref<?xi32>
        %other = arith.addi %x, %y : index
        %value = memref.load %buffer[%other] : memref<?xi32>
        memref.alloca_scope.return %value : i32
      }
      %after = arith.addi %before, %read : i32
      scf.yield %after : i32
    }
    memref.store %sum, %data[%x] : memref<3xi32>
    gpu.terminator
  }
  %unranked = memref.cast %data : memref<3xi32> to memref<*xi32>
  call @printMemrefI32(%unranked) : (memref<*xi32>) -> ()
  return
}
