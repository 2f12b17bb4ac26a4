// A release must follow every reader of its slot.
// RUN: raddle-opt %s --split-input-file --verify-diagnostics -o /dev/null

// One trip late, with one product in flight, is right.
#shared = #gpu.address_space<workgroup>
!queue = memref<2x2xi64, #shared>
!buffers = memref<2x64x64xf16, #shared>
!slot = memref<64x64xf16, #shared>
!acc = vector<64x64xf32>
func.func @f(%buffers: !buffers, %zeros: !acc, %n: index, %flag: i1) {
  %queue = raddle.queue {box_bytes = 64} : !queue
  raddle.specialize warps [4] registers [256] {
    %none = arith.constant -1 : index
    %r:2 = scf.for %i = %n to %n step %n iter_args(%acc = %zeros, %held = %none) -> (!acc, index) {
      %number = raddle.await %queue : !queue
      %tile = raddle.slot %buffers[%number] : !buffers -> !slot
      %first = raddle.mma "wgmma.m64k16.f16" %tile, %tile, %acc : !slot, !slot, !acc
      %done = raddle.wait pending 1 (%first) : (!acc) -> !acc
      raddle.release %queue[%held] : !queue
      scf.yield %done, %number : !acc, index
    }
  }
  return
}

// -----

// With two in flight it is not.
#shared = #gpu.address_space<workgroup>
!queue = memref<2x2xi64, #shared>
!buffers = memref<2x64x64xf16, #shared>
!slot = memref<64x64xf16, #shared>
!acc = vector<64x64xf32>
func.func @f(%buffers: !buffers, %zeros: !acc, %n: index, %flag: i1) {
  %queue = raddle.queue {box_bytes = 64} : !queue
  raddle.specialize warps [4] registers [256] {
    %none = arith.constant -1 : index
    %r:2 = scf.for %i = %n to %n step %n iter_args(%acc = %zeros, %held = %none) -> (!acc, index) {
      %number = raddle.await %queue : !queue
      %tile = raddle.slot %buffers[%number] : !buffers -> !slot
      // expected-note @below {{started here}}
      %first = raddle.mma "wgmma.m64k16.f16" %tile, %tile, %acc : !slot, !slot, !acc
      %done = raddle.wait pending 2 (%first) : (!acc) -> !acc
      // expected-error @below {{frees a slot that a product may still be reading}}
      raddle.release %queue[%held] : !queue
      scf.yield %done, %number : !acc, index
    }
  }
  return
}

// -----

// The wait leaves the second reader running.
#shared = #gpu.address_space<workgroup>
!queue = memref<2x2xi64, #shared>
!buffers = memref<2x64x64xf16, #shared>
!slot = memref<64x64xf16, #shared>
!acc = vector<64x64xf32>
func.func @f(%buffers: !buffers, %zeros: !acc, %n: index, %flag: i1) {
  %queue = raddle.queue {box_bytes = 64} : !queue
  raddle.specialize warps [4] registers [256] {
    %number = raddle.await %queue : !queue
    %tile = raddle.slot %buffers[%number] : !buffers -> !slot
    %first = raddle.mma "wgmma.m64k16.f16" %tile, %tile, %zeros : !slot, !slot, !acc
    // expected-note @below {{started here}}
    %second = raddle.mma "wgmma.m64k16.f16" %tile, %tile, %zeros : !slot, !slot, !acc
    %done = raddle.wait pending 1 (%first) : (!acc) -> !acc
    // expected-error @below {{frees a slot that a product may still be reading}}
    raddle.release %queue[%number] : !queue
  }
  return
}

// -----

#shared = #gpu.address_space<workgroup>
!queue = memref<2x2xi64, #shared>
!buffers = memref<2x64x64xf16, #shared>
!slot = memref<64x64xf16, #shared>
!acc = vector<64x64xf32>
func.func @f(%buffers: !buffers, %zeros: !acc, %n: index, %flag: i1) {
  %queue = raddle.queue {box_bytes = 64} : !queue
  raddle.specialize warps [4] registers [256] {
    %number = raddle.await %queue : !queue
    %tile = raddle.slot %buffers[%number] : !buffers -> !slot
    %first = raddle.mma "wgmma.m64k16.f16" %tile, %tile, %zeros : !slot, !slot, !acc
    %done = raddle.wait pending 0 (%first) : (!acc) -> !acc
    // expected-note @below {{released here}}
    raddle.release %queue[%number] : !queue
    // expected-error @below {{uses a slot after its release}}
    %second = raddle.mma "wgmma.m64k16.f16" %tile, %tile, %zeros : !slot, !slot, !acc
  }
  return
}

// -----

// Only one side waits.
#shared = #gpu.address_space<workgroup>
!queue = memref<2x2xi64, #shared>
!buffers = memref<2x64x64xf16, #shared>
!slot = memref<64x64xf16, #shared>
!acc = vector<64x64xf32>
func.func @f(%buffers: !buffers, %zeros: !acc, %n: index, %flag: i1) {
  %queue = raddle.queue {box_bytes = 64} : !queue
  raddle.specialize warps [4] registers [256] {
    %number = raddle.await %queue : !queue
    %tile = raddle.slot %buffers[%number] : !buffers -> !slot
    // expected-note @below {{started here}}
    %first = raddle.mma "wgmma.m64k16.f16" %tile, %tile, %zeros : !slot, !slot, !acc
    scf.if %flag {
      raddle.wait pending 0 () : () -> ()
    }
    // expected-error @below {{frees a slot that a product may still be reading}}
    raddle.release %queue[%number] : !queue
  }
  return
}

// -----

#shared = #gpu.address_space<workgroup>
!queue = memref<2x2xi64, #shared>
!buffers = memref<2x64x64xf16, #shared>
!slot = memref<64x64xf16, #shared>
!acc = vector<64x64xf32>
func.func @f(%buffers: !buffers, %zeros: !acc, %n: index, %flag: i1) {
  %queue = raddle.queue {box_bytes = 64} : !queue
  raddle.specialize warps [4] registers [256] {
    %number = raddle.await %queue : !queue
    %tile = raddle.slot %buffers[%number] : !buffers -> !slot
    raddle.release %queue[%number] : !queue
    // expected-error @below {{needs a slot of its queue that is still held}}
    raddle.release %queue[%number] : !queue
  }
  return
}

// -----

#shared = #gpu.address_space<workgroup>
!queue = memref<2x2xi64, #shared>
!buffers = memref<2x64x64xf16, #shared>
!slot = memref<64x64xf16, #shared>
!acc = vector<64x64xf32>
func.func @f(%buffers: !buffers, %zeros: !acc, %n: index, %flag: i1) {
  %queue = raddle.queue {box_bytes = 64} : !queue
  raddle.specialize warps [4] registers [256] {
    %number = raddle.await %queue : !queue
    %tile = raddle.slot %buffers[%number] : !buffers -> !slot
    // expected-note @below {{started here}}
    %first = raddle.mma "wgmma.m64k16.f16" %tile, %tile, %zeros : !slot, !slot, !acc
    %done = raddle.wait pending 1 (%first) : (!acc) -> !acc
    // expected-error @below {{uses a product that no wait has finished}}
    %negated = arith.negf %done : !acc
  }
  return
}
