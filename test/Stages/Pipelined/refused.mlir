// RUN: raddle-opt %s --raddle-pipeline-loads --verify-diagnostics -o /dev/null

#shared = #gpu.address_space<workgroup>
#global = #gpu.address_space<global>
!flat = memref<?xf16, #global>
!tile = vector<64x64xf16>
!staged = memref<64x64xf16, #shared>
!acc = vector<64x64xf32>

func.func @own_result(%a: !flat, %n: index) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %zeros = arith.constant dense<0.0> : !acc
  scf.forall (%block) in (%n) {
    %r = scf.for %k = %c0 to %n step %c1 iter_args(%acc = %zeros) -> !acc {
      %narrow = arith.truncf %acc : !acc to !tile
      %x = memref.alloc() : !staged
      // expected-error @below {{depends on the block's own results}}
      raddle.write_shared %narrow, %x : !tile, !staged
      %started = raddle.mma "wgmma.m64k16.f16" %x, %x, %acc : !staged, !staged, !acc
      %done = raddle.wait pending 0 (%started) : (!acc) -> !acc
      scf.yield %done : !acc
    }
  } {mapping = [#gpu.block<x>], raddle.schedule = #raddle.schedule<wgmma, tile = [64, 64, 64], warps = 4>}
  return
}

func.func @written_twice(%a: !flat, %n: index) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %zeros = arith.constant dense<0.0> : !acc
  scf.forall (%block) in (%n) {
    %narrow = arith.truncf %zeros : !acc to !tile
    %x = memref.alloc() : !staged
    // expected-error @below {{needs a new buffer, which only later ops read}}
    raddle.write_shared %narrow, %x : !tile, !staged
    raddle.write_shared %narrow, %x : !tile, !staged
  } {mapping = [#gpu.block<x>], raddle.schedule = #raddle.schedule<mma, tile = [64, 64, 64], warps = 4>}
  return
}
