// Each block transposes a tile, which it stages on the chip.

// RUN: toy-opt %s --toy-lower=stage=bufferized | FileCheck %s --check-prefix=IR
// IR: memref.alloc() {{.*}}memref<32x32xf32, #gpu.address_space<workgroup>>
// IR: gpu.barrier

// RUN: toy-opt %s --toy-lower \
// RUN:   | mlir-runner --shared-libs=%mlir_cuda_runtime --entry-point-result=f32 \
// RUN:   | FileCheck %s --check-prefix=RESULT
// RESULT: 2.567000e+03

!matrix = tensor<64x64xf32>
!part = tensor<32x32xf32>
!tile = tensor<32x32xf32, "tile">

func.func @main() -> f32 {
  %x = tensor.generate {
  ^bb0(%i: index, %j: index):
    %place = affine.apply affine_map<(i, j) -> (i * 64 + j)>(%i, %j)
    %number = arith.index_cast %place : index to i32
    %value = arith.sitofp %number : i32 to f32
    tensor.yield %value : f32
  } : !matrix
  %empty = tensor.empty() : !matrix
  %y = scf.forall (%i, %j) = (0, 0) to (64, 64) step (32, 32) shared_outs(%all = %empty) -> !matrix {
    %part = tensor.extract_slice %x[%j, %i] [32, 32] [1, 1] : !matrix to !part
    %room = tensor.empty() : !tile
    %tile = linalg.copy ins(%part : !part) outs(%room : !tile) -> !tile
    %own = tensor.extract_slice %all[%i, %j] [32, 32] [1, 1] : !matrix to !part
    %turned = linalg.transpose ins(%tile : !tile) outs(%own : !part) permutation = [1, 0]
    scf.forall.in_parallel {
      tensor.parallel_insert_slice %turned into %all[%i, %j] [32, 32] [1, 1] : !part into !matrix
    }
  } {mapping = [#gpu.block<y>, #gpu.block<x>]}
  %c7 = arith.constant 7 : index
  %c40 = arith.constant 40 : index
  %element = tensor.extract %y[%c7, %c40] : !matrix
  return %element : f32
}
