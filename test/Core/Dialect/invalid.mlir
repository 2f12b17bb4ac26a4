// What each verifier refuses.
// RUN: raddle-opt %s --split-input-file --verify-diagnostics -o /dev/null

func.func @f(%t: tensor<4xf32>) {
  // expected-error @below {{must be in an scf.forall.in_parallel}}
  raddle.merge_writes %t into %t : tensor<4xf32>
  return
}

// -----

func.func @f(%x: vector<4x8xf32>) {
  // expected-error @below {{runs along a dimension that the tile lacks}}
  %y = raddle.anchor %x along 2 by 4 : vector<4x8xf32>
  return
}

// -----

func.func @f(%x: vector<4x8xf32>) {
  // expected-error @below {{needs a vector width that is a power of two}}
  %y = raddle.anchor %x along 1 by 3 : vector<4x8xf32>
  return
}

// -----

#up = #raddle.layout<[32], registers = [], lanes = [[1], [2], [4], [8], [16]], warps = []>
func.func @f(%x: vector<4x8xf32>) {
  // expected-error @below {{needs layouts of the tile's shape}}
  %y = raddle.convert_layout %x : vector<4x8xf32> from #up to #up
  return
}

// -----

#up = #raddle.layout<[32], registers = [], lanes = [[1], [2], [4], [8], [16]], warps = []>
#copies = #raddle.layout<[32], registers = [], lanes = [[1], [2], [4], [8], [16]], warps = [[0]]>
func.func @f(%x: vector<32xf32>) {
  // expected-error @below {{needs layouts of equally many warps}}
  %y = raddle.convert_layout %x : vector<32xf32> from #up to #copies
  return
}

// -----

func.func @f() {
  // expected-error @below {{the bases must reach every element}}
  %y = vector.step {raddle.layout = #raddle.layout<[32], registers = [], lanes = [[1], [2], [4], [8], [0]], warps = []>} : vector<32xindex>
  return
}

// -----

func.func @f() {
  // expected-error @below {{each basis is a bit of its own}}
  %y = vector.step {raddle.layout = #raddle.layout<[32], registers = [[1]], lanes = [[1], [2], [4], [8], [16]], warps = []>} : vector<32xindex>
  return
}

// -----

func.func @f() {
  // expected-error @below {{each basis is a bit of its own}}
  %y = vector.step {raddle.layout = #raddle.layout<[32], registers = [], lanes = [[3], [2], [4], [8], [16]], warps = []>} : vector<32xindex>
  return
}

// -----

func.func @f() {
  // expected-error @below {{there are 5 bases for lanes}}
  %y = vector.step {raddle.layout = #raddle.layout<[32], registers = [[16]], lanes = [[1], [2], [4], [8]], warps = []>} : vector<32xindex>
  return
}

// -----

func.func @f() {
  // expected-error @below {{the groups are an odd number that divides}}
  %y = vector.step {raddle.layout = #raddle.layout<[32], registers = [], lanes = [[1], [2], [4], [8], [16]], warps = [], groups = 3 along 0>} : vector<32xindex>
  return
}

// -----

func.func @f() {
  // expected-error @below {{needs a layout of its results' shape}}
  %y = vector.step {raddle.layout = #raddle.layout<[16], registers = [], lanes = [[1], [2], [4], [8], [0]], warps = []>} : vector<32xindex>
  return
}

// -----

func.func @f(%a: vector<16x16xf16>, %b: vector<16x8xf16>, %c: vector<16x8xf32>) {
  // expected-error @below {{names no instruction}}
  %y = raddle.mma "mma.m1n1k1" %a, %b, %c : vector<16x16xf16>, vector<16x8xf16>, vector<16x8xf32>
  return
}

// -----

func.func @f(%a: vector<16x16xbf16>, %b: vector<16x8xf16>, %c: vector<16x8xf32>) {
  // expected-error @below {{has element types that its instruction does not take}}
  %y = raddle.mma "mma.m16n8k16.f16" %a, %b, %c : vector<16x16xbf16>, vector<16x8xf16>, vector<16x8xf32>
  return
}

// -----

func.func @f(%a: vector<16x16xf16>, %b: vector<16x8xf16>, %c: vector<16x8xf32>) {
  // expected-error @below {{has unsigned operands that are no integers}}
  %y = raddle.mma "mma.m16n8k16.f16" %a, %b, %c {lhs_unsigned} : vector<16x16xf16>, vector<16x8xf16>, vector<16x8xf32>
  return
}

// -----

func.func @f(%a: vector<16x16xf16>, %b: vector<32x8xf16>, %c: vector<16x8xf32>) {
  // expected-error @below {{needs shapes M x K, K x N and M x N}}
  %y = raddle.mma "mma.m16n8k16.f16" %a, %b, %c : vector<16x16xf16>, vector<32x8xf16>, vector<16x8xf32>
  return
}

// -----

func.func @f(%a: vector<8xf16>, %b: vector<4xf16>, %c: vector<8xf32>) {
  // expected-error @below {{needs shapes M x K, K x N and M x N}}
  %y = raddle.mma "mma.m16n8k16.f16" %a, %b, %c : vector<8xf16>, vector<4xf16>, vector<8xf32>
  return
}

// -----

func.func @f(%a: vector<24x16xf16>, %b: vector<16x8xf16>, %c: vector<24x8xf32>) {
  // expected-error @below {{needs tiles of whole instructions}}
  %y = raddle.mma "mma.m16n8k16.f16" %a, %b, %c : vector<24x16xf16>, vector<16x8xf16>, vector<24x8xf32>
  return
}

// -----

#shared = #gpu.address_space<workgroup>
!slot = memref<64x64xf16, #shared>
!acc = vector<64x64xf32>
func.func @f(%a: !slot, %b: !slot, %c: !acc) {
  // expected-error @below {{takes both operands in registers}}
  %y = raddle.mma "mma.m16n8k16.f16" %a, %b, %c : !slot, !slot, !acc
  return
}

// -----

#shared = #gpu.address_space<workgroup>
!slot = memref<64x64xf16, #shared>
!acc = vector<64x64xf32>
func.func @f(%a: !slot, %b: vector<64x64xf16>, %c: !acc) {
  // expected-error @below {{reads its right operand from workgroup memory}}
  %y = raddle.mma "wgmma.m64k16.f16" %a, %b, %c : !slot, vector<64x64xf16>, !acc
  return
}

// -----

func.func @f(%x: vector<4x8xf32>) {
  // expected-error @below {{needs dimensions of its tiles}}
  %y = raddle.reduce %x along [2] : vector<4x8xf32> -> vector<4x1xf32> {
  ^bb0(%a: f32, %b: f32):
    raddle.yield %a : f32
  }
  return
}

// -----

func.func @f(%x: vector<4x8xf32>) {
  // expected-error @below {{gives each tile with size 1}}
  %y = raddle.reduce %x along [1] : vector<4x8xf32> -> vector<4xf32> {
  ^bb0(%a: f32, %b: f32):
    raddle.yield %a : f32
  }
  return
}

// -----

func.func @f(%x: vector<4x8xf32>) {
  // expected-error @below {{needs a region that takes two tuples}}
  %y = raddle.reduce %x along [1] : vector<4x8xf32> -> vector<4x1xf32> {
  ^bb0(%a: f32):
    raddle.yield %a : f32
  }
  return
}

// -----

func.func @f(%x: vector<4x8xf32>) {
  %y = raddle.reduce %x along [1] : vector<4x8xf32> -> vector<4x1xf32> {
  ^bb0(%a: f32, %b: f32):
    // expected-error @below {{must give one element for each tile}}
    raddle.yield %a, %b : f32, f32
  }
  return
}

// -----

func.func @f(%x: vector<4x8xf32>) {
  %y = raddle.reduce %x along [1] : vector<4x8xf32> -> vector<4x1xf32> {
  ^bb0(%a: f32, %b: f32):
    // expected-error @below {{is no plain scalar op}}
    vector.print %a : f32
    raddle.yield %a : f32
  }
  return
}

// -----

func.func @f(%x: vector<4xi1>) {
  // expected-error @below {{needs a message}}
  raddle.assert %x, "" : vector<4xi1>
  return
}

// -----

func.func @f(%x: vector<4x8xf32>, %m: memref<4x8xf32>) {
  // expected-error @below {{needs a tile in workgroup memory}}
  raddle.write_shared %x, %m : vector<4x8xf32>, memref<4x8xf32>
  return
}

// -----

#shared = #gpu.address_space<workgroup>
!slot = memref<64x64xf16, #shared>
func.func @f(%x: vector<4x8xf32>, %m: !slot) {
  // expected-error @below {{needs a shared tile of the shape and elements}}
  raddle.write_shared %x, %m : vector<4x8xf32>, !slot
  return
}

// -----

#shared = #gpu.address_space<workgroup>
func.func @f(%x: vector<4x8xf32>, %t: tensor<4x8xf32, #shared>) {
  // expected-error @below {{gives its destination if that is a tensor}}
  raddle.write_shared %x, %t : vector<4x8xf32>, tensor<4x8xf32, #shared>
  return
}

// -----

#shared = #gpu.address_space<workgroup>
!buffers = memref<2x64x64xf16, #shared>
func.func @f(%m: !buffers, %n: index) {
  // expected-error @below {{needs a shared tile of the shape and elements}}
  %y = raddle.slot %m[%n] : !buffers -> memref<64x32xf16, #shared>
  return
}

// -----

#shared = #gpu.address_space<workgroup>
!slot = memref<64x64xf16, #shared>
func.func @f(%a: memref<?xf16>, %at: vector<64x64xindex>, %mask: vector<64xi1>, %m: !slot) {
  // expected-error @below {{needs a mask of the positions' shape}}
  raddle.copy_tile %a[%at], %mask along 1 by 8 into %m : memref<?xf16>, vector<64x64xindex>, vector<64xi1>, !slot
  return
}

// -----

func.func @f(%a: tensor<?xf16>, %n: index) {
  // expected-error @below {{needs two to five dimensions}}
  %y = raddle.read_box %a[%n] at %n sizes [%n] strides [%n] across 1 along 1 : tensor<?xf16>, vector<64x64xf16>
  return
}

// -----

func.func @f(%a: tensor<?xf16>, %n: index) {
  // expected-error @below {{needs a multiple of 32 bytes in a line}}
  %y = raddle.read_box %a[%n, %n] at %n sizes [%n, %n] strides [%n, %n] across 1 along 1 : tensor<?xf16>, vector<64x8xf16>
  return
}

// -----

!acc = vector<64x64xf32>
func.func @f(%x: !acc, %a: memref<?xf16>, %n: index) {
  // expected-error @below {{needs a flat buffer of the tile's elements}}
  raddle.write_box %x, %a[%n, %n] at %n sizes [%n, %n] strides [%n, %n] across 1 along 1 : !acc, memref<?xf16>
  return
}

// -----

!acc = vector<64x64xf32>
func.func @f(%x: !acc) {
  // expected-error @below {{must give its operands}}
  raddle.wait pending 0 (%x) : (!acc) -> ()
  return
}

// -----

func.func @f() {
  // expected-error @below {{needs warps and registers for each role}}
  raddle.specialize warps [4, 4] registers [64] { ^bb0: }
  return
}

// -----

func.func @f() {
  // expected-error @below {{needs whole warpgroups for each role}}
  raddle.specialize warps [2] registers [64] { ^bb0: }
  return
}

// -----

func.func @f() {
  // expected-error @below {{needs more warps or registers than a block has}}
  raddle.specialize warps [8, 4] registers [240, 40] { ^bb0: }, { ^bb0: }
  return
}

// -----

#shared = #gpu.address_space<workgroup>
!queue = memref<2x2xi64, #shared>
func.func @f() {
  // expected-error @below {{is filled neither by boxes nor by threads}}
  %queue = raddle.queue {box_bytes = 0} : !queue
  return
}

// -----

#shared = #gpu.address_space<workgroup>
!queue = memref<2x2xi64, #shared>
func.func @f() {
  // expected-error @below {{has more than one producer}}
  %queue = raddle.queue {box_bytes = 64} : !queue
  raddle.specialize warps [4, 4] registers [64, 64] {
    %first = raddle.acquire %queue : !queue
  }, {
    %second = raddle.acquire %queue : !queue
  }
  return
}

// -----

#shared = #gpu.address_space<workgroup>
!queue = memref<2x2xi64, #shared>
func.func @f() {
  %queue = raddle.queue {box_bytes = 64} : !queue
  // expected-error @below {{must be in a role}}
  %slot = raddle.acquire %queue : !queue
  return
}

// -----

#shared = #gpu.address_space<workgroup>
!queue = memref<2x2xi64, #shared>
func.func @f() {
  %queue = raddle.queue {box_bytes = 64} : !queue
  // expected-error @below {{must be in a role}}
  %slot = raddle.await %queue : !queue
  return
}

// -----

#shared = #gpu.address_space<workgroup>
!queue = memref<2x2xi64, #shared>
func.func @f(%n: index) {
  %queue = raddle.queue {box_bytes = 64} : !queue
  // expected-error @below {{must be in a role}}
  raddle.release %queue[%n] : !queue
  return
}

// -----

#shared = #gpu.address_space<workgroup>
!queue = memref<2x2xi64, #shared>
func.func @f(%n: index) {
  %queue = raddle.queue {box_bytes = 64} : !queue
  raddle.specialize warps [4] registers [256] {
    // expected-error @below {{needs a slot that was acquired from its queue}}
    raddle.commit %queue[%n] : !queue
  }
  return
}

// -----

#shared = #gpu.address_space<workgroup>
!queue = memref<2x2xi64, #shared>
!slot = memref<64x64xf16, #shared>
func.func @f(%a: memref<?xf16>, %m: !slot, %n: index) {
  %queue = raddle.queue {box_bytes = 64} : !queue
  raddle.specialize warps [4] registers [256] {
    // expected-error @below {{needs a slot that was acquired from its queue}}
    raddle.copy_box %a[%n, %n] at %n sizes [%n, %n] strides [%n, %n] across 1 along 1 into %m of %queue[%n] : memref<?xf16>, !slot, !queue
  }
  return
}

// -----

func.func @f(%p: !llvm.ptr<1>, %n: index) {
  // expected-error @below {{needs lines of 32, 64 or 128 bytes}}
  %map = raddle.tensor_map %p at %n sizes [%n, %n] strides [%n, %n] {box = array<i64: 128, 8>, element_bytes = 2}
  return
}

// -----

func.func @f() {
  %map = llvm.mlir.zero : !llvm.array<16 x i64>
  // expected-error @below {{needs a parameter, or a raddle.tensor_map}}
  %p = raddle.map_address %map
  return
}

// -----

func.func @f(%n: index) {
  gpu.launch blocks(%x, %y, %z) in (%gx = %n, %gy = %n, %gz = %n) threads(%i, %j, %k) in (%bx = %n, %by = %n, %bz = %n) {
    // expected-error @below {{runs on the host, not in a kernel}}
    %count = raddle.multiprocessors
    gpu.terminator
  }
  return
}

// -----

func.func @f(%p: !llvm.ptr<1>, %c: i1, %x: vector<3xi32>) {
  // expected-error @below {{has no instruction for 12 bytes}}
  %y = raddle.load %p + 0 if %c else %x : vector<3xi32>
  return
}

// -----

func.func @f(%p: !llvm.ptr<1>, %c: i1, %x: vector<8xi32>) {
  // expected-error @below {{has no instruction for 32 bytes}}
  raddle.store %x, %p + 0 if %c : vector<8xi32>
  return
}

// -----

func.func @f(%p: !llvm.ptr<1>, %s: !llvm.ptr<3>, %c: i1) {
  // expected-error @below {{has no instruction for 2 bytes}}
  raddle.copy_async 2 bytes from %p + 0 to %s + 0 if %c
  return
}

// -----

func.func @f() {
  // expected-error @below {{exists only in a kernel}}
  %p = raddle.shared_base
  return
}

// -----

func.func @f() {
  // expected-error @below {{needs a place for each message}}
  %record, %first = raddle.failure_record ["lost"] at []
  return
}

// -----

func.func @f(%x: vector<4x8xi32>) {
  // expected-error @below {{must multiply each size by a power of two}}
  %y = raddle.repeat %x : vector<4x8xi32> to vector<4x24xi32>
  return
}

// -----

func.func @f(%x: vector<64x32xf32>, %share: index) {
  // expected-error @below {{gives one of equal slices, of a multiple of 8 columns}}
  %y = raddle.sum_parts %x share %share : vector<64x32xf32> -> vector<64x4xf32>
  return
}

// -----

func.func @f() {
  // expected-error @below {{must be in a role, and name another}}
  raddle.pass_turn to 1
  return
}

// -----

func.func @f(%x: tensor<?xf16>, %n: index) {
  // expected-error @below {{needs a tap for each dimension of its windows}}
  %y = raddle.read_box %x[%n, %n, %n] at %n sizes [%n, %n, %n] strides [%n, %n, %n] across 1 along 1
      windows [0, 9, 1] taps [%n, %n] : tensor<?xf16>, vector<64x64xf16>
  return
}

// -----

// expected-error @below {{expected 1 turn, or 2 with 'wgmma' and 4 warps}}
func.func private @f() attributes {raddle.schedule = #raddle.schedule<wgmma, tile = [128, 64, 64], warps = 8, turns = 2>}

// -----

// expected-error @below {{unknown chip 'sm_70'}}
module attributes {raddle.target = "sm_70"} {}

// -----

func.func @f() {
  raddle.specialize warps [4] registers [256] {
    // expected-error @below {{needs a role of several warpgroups}}
    raddle.take_turn
  }
  return
}

// -----

func.func @f(%a: vector<16x16xf16>, %c: vector<16x16xf32>) {
  // expected-error @below {{can transpose only a shared tile}}
  %d = raddle.mma "mma.m16n8k16.f16" %a, %a, %c {rhs_transposed} : vector<16x16xf16>, vector<16x16xf16>, vector<16x16xf32>
  return
}
