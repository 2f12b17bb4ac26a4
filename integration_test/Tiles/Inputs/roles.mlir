// One role fetches each tile of a row. Another sums their squares on tensor
// cores, and a third takes their maximum.

#shared = #gpu.address_space<workgroup>
!flat = memref<?xf16, #gpu.address_space<global>>
!buffers = memref<2x64x64xf16, #shared>
!slot = memref<64x64xf16, #shared>
!queue = memref<2x2xi64, #shared>
!tile = vector<64x64xf16>
!acc = vector<64x64xf32>

func.func @main(%squares: !flat, %greatest: !flat, %x: !flat) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c64 = arith.constant 64 : index
  %n = arith.constant 448 : index
  %threads = arith.constant 384 : index
  gpu.launch blocks(%bx, %by, %bz) in (%gx = %c1, %gy = %c1, %gz = %c1)
      threads(%tx, %ty, %tz) in (%sx = %threads, %sy = %c1, %sz = %c1) {
    %buffers = memref.alloc() {raddle.inner = 1} : !buffers
    %queue = raddle.queue {box_bytes = 8192} : !queue
    raddle.specialize warps [4, 4, 4] registers [208, 168, 24] {
      %zeros = arith.constant dense<0.0> : !acc
      %sum = scf.for %k = %c0 to %n step %c64 iter_args(%acc = %zeros) -> !acc {
        %number = raddle.await %queue : !queue
        %tile = raddle.slot %buffers[%number] : !buffers -> !slot
        %started = raddle.mma "wgmma.m64k16.f16" %tile, %tile, %acc : !slot, !slot, !acc
        %done = raddle.wait pending 0 (%started) : (!acc) -> !acc
        raddle.release %queue[%number] : !queue
        scf.yield %done : !acc
      }
      %narrow = arith.truncf %sum : !acc to !tile
      raddle.write_box %narrow, %squares[%c0, %c0] at %c0 sizes [%c64, %c64] strides [%c1, %c64] across 1 along 1
          : !tile, !flat
    }, {
      %lowest = arith.constant dense<-9.0> : !tile
      %most = scf.for %k = %c0 to %n step %c64 iter_args(%so_far = %lowest) -> !tile {
        %number = raddle.await %queue : !queue
        %tile = raddle.slot %buffers[%number] : !buffers -> !slot
        %unused = ub.poison : f16
        %held = vector.transfer_read %tile[%c0, %c0], %unused {in_bounds = [true, true]} : !slot, !tile
        raddle.release %queue[%number] : !queue
        %greater = arith.maximumf %so_far, %held : !tile
        scf.yield %greater : !tile
      }
      raddle.write_box %most, %greatest[%c0, %c0] at %c0 sizes [%c64, %c64] strides [%c1, %c64] across 1 along 1
          : !tile, !flat
    }, {
      scf.for %k = %c0 to %n step %c64 {
        %number = raddle.acquire %queue : !queue
        %tile = raddle.slot %buffers[%number] : !buffers -> !slot
        raddle.copy_box %x[%k, %c0] at %c0 sizes [%n, %c64] strides [%c1, %n] across 1 along 1
            into %tile of %queue[%number] : !flat, !slot, !queue
        raddle.commit %queue[%number] : !queue
      }
    }
    gpu.terminator
  } {raddle.schedule = #raddle.schedule<map, tile = [1, 1], warps = 4>}
  return
}
