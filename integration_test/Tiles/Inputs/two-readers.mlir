// The sum over the tiles x of a row of x @ w + x @ x, with a wait between the
// two products. The tiles are square, and w is the one below x.

#shared = #gpu.address_space<workgroup>
!flat = tensor<81920xf16>
!tile = vector<64x64xf16>
!staged = tensor<64x64xf16, #shared>
!acc = vector<64x64xf32>
!y = tensor<4096xf16>

func.func private @products(%a: !flat, %out: !y) -> !y attributes {raddle.kernel} {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c64 = arith.constant 64 : index
  %rows = arith.constant 128 : index
  %columns = arith.constant 640 : index
  %y = scf.forall (%block) in (1) shared_outs(%all = %out) -> !y {
    %zeros = arith.constant dense<0.0> : !acc
    %last = scf.for %k = %c0 to %columns step %c64 iter_args(%acc = %zeros) -> !acc {
      %x_tile = raddle.read_box %a[%k, %c0] at %c0 sizes [%columns, %rows] strides [%c1, %columns] across 1 along 1
          : !flat, !tile
      %x_empty = bufferization.alloc_tensor() : !staged
      %x = raddle.write_shared %x_tile, %x_empty {buffers = BUFFERS} : !tile, !staged -> !staged
      %w_tile = raddle.read_box %a[%k, %c64] at %c0 sizes [%columns, %rows] strides [%c1, %columns] across 1 along 1
          : !flat, !tile
      %w_empty = bufferization.alloc_tensor() : !staged
      %w = raddle.write_shared %w_tile, %w_empty {buffers = BUFFERS} : !tile, !staged -> !staged
      %one = raddle.mma "wgmma.m64k16.f16" %x, %w, %acc : !staged, !staged, !acc
      %first = raddle.wait pending PENDING (%one) : (!acc) -> !acc
      %two = raddle.mma "wgmma.m64k16.f16" %x, %x, %first : !staged, !staged, !acc
      %second = raddle.wait pending PENDING (%two) : (!acc) -> !acc
      scf.yield %second : !acc
    }
    %sum = raddle.wait pending 0 (%last) : (!acc) -> !acc
    %narrow = arith.truncf %sum : !acc to !tile
    %written = raddle.write_box %narrow, %all[%c0, %c0] at %c0 sizes [%c64, %c64] strides [%c1, %c64] across 1 along 1
        : !tile, !y -> !y
    scf.forall.in_parallel {
      raddle.merge_writes %written into %all : !y
    }
  } {mapping = [#gpu.block<x>], raddle.schedule = #raddle.schedule<wgmma, tile = [64, 64, 64], warps = 4>}
  return %y : !y
}

func.func @main(%a: !flat) -> !y {
  %empty = tensor.empty() : !y
  %y = call @products(%a, %empty) : (!flat, !y) -> !y
  return %y : !y
}
