// Each op prints as it parses, and upstream's clean-ups leave it alone.
// RUN: raddle-opt %s | raddle-opt --canonicalize --cse | FileCheck %s

#shared = #gpu.address_space<workgroup>
#global = #gpu.address_space<global>
#up = #raddle.layout<[32], registers = [], lanes = [[1], [2], [4], [8], [16]], warps = []>
#down = #raddle.layout<[32], registers = [], lanes = [[16], [8], [4], [2], [1]], warps = []>
!staged = tensor<64x64xf16, #shared>
!buffers = memref<2x64x64xf16, #shared>
!slot = memref<64x64xf16, #shared>
!queue = memref<2x2xi64, #shared>
!acc = vector<64x64xf32>

// CHECK-DAG: #[[UP:layout[0-9]*]] = #raddle.layout<[32], registers = [], lanes = {{.}}[1], [2], [4], [8], [16]], warps = []>
// CHECK-DAG: #raddle.layout<[96], {{.*}}, groups = 3 along 0>

// CHECK-LABEL: @layouts(
// CHECK: raddle.anchor %{{.*}} along 0 by 1
// CHECK: raddle.convert_layout %{{.*}} : vector<32xf32> from #[[UP]] to
func.func @layouts(%x: vector<32xf32>) -> (vector<32xf32>, vector<96xindex>) {
  %anchored = raddle.anchor %x along 0 by 1 : vector<32xf32>
  %y = raddle.convert_layout %anchored : vector<32xf32> from #up to #down
  %steps = vector.step {raddle.layout = #raddle.layout<[96], registers = [], lanes = [[1], [2], [4], [8], [16]],
                                                       warps = [], groups = 3 along 0>} : vector<96xindex>
  return %y, %steps : vector<32xf32>, vector<96xindex>
}

// A staged tile is not forwarded to its reader, and a product that only starts
// is not dropped or merged.
// CHECK-LABEL: @tensors(
// CHECK: raddle.read_box
// CHECK: raddle.write_shared
// CHECK: vector.transfer_read
// CHECK-COUNT-2: raddle.mma "wgmma.m64k16.f16"
// CHECK: raddle.wait pending 0
// CHECK: raddle.mma "mma.m16n8k16.f16"
// CHECK: raddle.reduce %{{.*}} along [1]
// CHECK: raddle.yield
// CHECK: raddle.assert
// CHECK: raddle.write_box
// CHECK: raddle.merge_writes
func.func @tensors(%a: tensor<?xf16>, %out: tensor<?xf32>, %zeros: !acc, %n: index) -> tensor<?xf32> {
  %r = scf.forall (%block) in (%n) shared_outs(%dest = %out) -> tensor<?xf32> {
    %c0 = arith.constant 0 : index
    %c1 = arith.constant 1 : index
    %unused = ub.poison : f16
    %tile = raddle.read_box %a[%c0, %block] at %c0 sizes [%n, %n] strides [%c1, %n] across 1 along 1
        : tensor<?xf16>, vector<64x64xf16>
    %empty = bufferization.alloc_tensor() : !staged
    %staged = raddle.write_shared %tile, %empty {buffers = 2} : vector<64x64xf16>, !staged -> !staged
    %held = vector.transfer_read %staged[%c0, %c0], %unused {in_bounds = [true, true]} : !staged, vector<64x64xf16>
    %dead = raddle.mma "wgmma.m64k16.f16" %held, %staged, %zeros : vector<64x64xf16>, !staged, !acc
    %started = raddle.mma "wgmma.m64k16.f16" %held, %staged, %zeros : vector<64x64xf16>, !staged, !acc
    %first = raddle.wait pending 0 (%started) : (!acc) -> !acc
    %second = raddle.mma "mma.m16n8k16.f16" %held, %held, %first : vector<64x64xf16>, vector<64x64xf16>, !acc
    %sums = raddle.reduce %second along [1] : !acc -> vector<64x1xf32> {
    ^bb0(%x: f32, %y: f32):
      %sum = arith.addf %x, %y : f32
      raddle.yield %sum : f32
    }
    %is_number = arith.cmpf ord, %sums, %sums : vector<64x1xf32>
    raddle.assert %is_number, "a sum is NaN" : vector<64x1xi1>
    %written = raddle.write_box %second, %dest[%c0, %block] at %c0 sizes [%n, %n] strides [%c1, %n] across 1 along 1
        : !acc, tensor<?xf32> -> tensor<?xf32>
    scf.forall.in_parallel {
      raddle.merge_writes %written into %dest : tensor<?xf32>
    }
  }
  return %r : tensor<?xf32>
}

// CHECK-LABEL: @roles(
// CHECK: raddle.queue {box_bytes = 8192 : i64, by_threads}
// CHECK: raddle.specialize warps [4, 4] registers [256, 24] {
// CHECK-COUNT-2: raddle.await
// CHECK: raddle.release
// CHECK: }, {
// CHECK: raddle.acquire
// CHECK: raddle.slot
// CHECK: raddle.copy_box
// CHECK: raddle.copy_tile
// CHECK: raddle.commit
func.func @roles(%a: memref<?xf16, #global>, %buffers: !buffers, %places: vector<64x64xindex>, %mask: vector<64x64xi1>, %n: index) {
  %queue = raddle.queue {box_bytes = 8192, by_threads} : !queue
  raddle.specialize warps [4, 4] registers [256, 24] {
    %first = raddle.await %queue : !queue
    %second = raddle.await %queue : !queue
    raddle.release %queue[%first] : !queue
  }, {
    %number = raddle.acquire %queue : !queue
    %tile = raddle.slot %buffers[%number] : !buffers -> !slot
    raddle.copy_box %a[%n, %n] at %n sizes [%n, %n] strides [%n, %n] across 1 along 1 into %tile of %queue[%number]
        : memref<?xf16, #global>, !slot, !queue
    raddle.copy_tile %a[%places], %mask along 1 by 8 into %tile
        : memref<?xf16, #global>, vector<64x64xindex>, vector<64x64xi1>, !slot
    raddle.commit %queue[%number] : !queue
  }
  return
}

// CHECK-LABEL: @threads(
// CHECK-DAG: raddle.multiprocessors
// CHECK-DAG: raddle.tensor_map
// CHECK-DAG: raddle.failure_record
// CHECK: gpu.launch
// CHECK-DAG: raddle.shared_base
// CHECK-DAG: raddle.map_address
// CHECK-DAG: raddle.load
// CHECK: raddle.store
// CHECK: raddle.copy_async 16 bytes
func.func @threads(%pointer: !llvm.ptr<1>, %inside: i1, %fill: i32, %n: index) {
  %count = raddle.multiprocessors
  %map = raddle.tensor_map %pointer at %n sizes [%n, %n] strides [%n, %n] {box = array<i64: 64, 128>, element_bytes = 2}
  %record, %first = raddle.failure_record ["division by zero"] at [loc("model.mlir":7:8)]
  gpu.launch blocks(%x, %y, %z) in (%gx = %count, %gy = %n, %gz = %n) threads(%i, %j, %k) in (%bx = %n, %by = %n, %bz = %n) {
    %base = raddle.shared_base
    %address = raddle.map_address %map
    %word = raddle.load %pointer + 4 if %inside else %fill : i32
    raddle.store %word, %record + 0 if %inside : i32
    raddle.copy_async 16 bytes from %pointer + 0 to %base + 2048 if %inside
    llvm.store %fill, %address : i32, !llvm.ptr
    gpu.terminator
  }
  return
}
