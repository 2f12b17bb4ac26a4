// Mapped loops that need buffers which the source does not place.
// DEFINE: %{check} = raddle run %s --check --entry

// No bound on its size is known, so the host runs the loop.
// RUN: %{check} unbounded --input random:5x7
func.func @unbounded(%x: tensor<?x?xi32>) -> tensor<?x?xi32> {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %m = tensor.dim %x, %c0 : tensor<?x?xi32>
  %n = tensor.dim %x, %c1 : tensor<?x?xi32>
  %y = scf.forall (%i) in (%m) shared_outs(%o = %x) -> tensor<?x?xi32> {
    %r = tensor.extract_slice %x[%i, 0][1, %n][1,1] : tensor<?x?xi32> to tensor<?xi32>
    %t = arith.muli %r, %r : tensor<?xi32>
    scf.forall.in_parallel { tensor.parallel_insert_slice %t into %o[%i, 0][1, %n][1,1] : tensor<?xi32> into tensor<?x?xi32> }
  } {mapping = [#gpu.block<x>]}
  return %y : tensor<?x?xi32>
}

// The block shares it.
// RUN: %{check} accumulator --input random --input random --input random
func.func @accumulator(%a: tensor<32x24xf32>, %b: tensor<24x16xf32>, %c: tensor<32x16xf32>) -> tensor<32x16xf32> {
  %z = arith.constant 0.0 : f32
  %y = scf.forall (%i, %j) = (0,0) to (32,16) step (8,8) shared_outs(%o = %c) -> tensor<32x16xf32> {
    %l = tensor.extract_slice %a[%i, 0][8, 24][1,1] : tensor<32x24xf32> to tensor<8x24xf32>
    %r = tensor.extract_slice %b[0, %j][24, 8][1,1] : tensor<24x16xf32> to tensor<24x8xf32>
    %ls = bufferization.alloc_tensor() copy(%l) {memory_space = #gpu.address_space<workgroup>} : tensor<8x24xf32>
    %e = tensor.empty() : tensor<8x8xf32>
    %f = linalg.fill ins(%z : f32) outs(%e : tensor<8x8xf32>) -> tensor<8x8xf32>
    %t = linalg.matmul ins(%ls, %r : tensor<8x24xf32>, tensor<24x8xf32>) outs(%f : tensor<8x8xf32>) -> tensor<8x8xf32>
    scf.forall.in_parallel { tensor.parallel_insert_slice %t into %o[%i, %j][8, 8][1,1] : tensor<8x8xf32> into tensor<32x16xf32> }
  } {mapping = [#gpu.block<y>, #gpu.block<x>]}
  return %y : tensor<32x16xf32>
}

// Each thread has its own.
// RUN: %{check} padded --input random
func.func @padded(%x: tensor<10x6xf32>) -> tensor<12x8xf32> {
  %z = arith.constant 2.0 : f32
  %e = tensor.empty() : tensor<12x8xf32>
  %f = linalg.fill ins(%z : f32) outs(%e : tensor<12x8xf32>) -> tensor<12x8xf32>
  %y = scf.forall (%i) in (10) shared_outs(%o = %f) -> tensor<12x8xf32> {
    %r = tensor.extract_slice %x[%i, 0][1, 6][1,1] : tensor<10x6xf32> to tensor<6xf32>
    %p = tensor.pad %r low[1] high[1] { ^bb0(%k: index): tensor.yield %z : f32 } : tensor<6xf32> to tensor<8xf32>
    scf.forall.in_parallel { tensor.parallel_insert_slice %p into %o[%i, 0][1, 8][1,1] : tensor<8xf32> into tensor<12x8xf32> }
  } {mapping = [#gpu.thread<x>]}
  return %y : tensor<12x8xf32>
}
