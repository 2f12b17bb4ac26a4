// What ptxas says of each kernel, in both forms.
// REQUIRES: ptxas
// RUN: mkdir -p %t/bin && cp %S/Inputs/noticing-ptxas %t/bin/ptxas
// RUN: env CUDA_HOME=%t raddle explain %s --entry noticed | FileCheck %s --check-prefix=NOTICE
// RUN: env CUDA_HOME=%t raddle explain %s --entry noticed --dot | FileCheck %s --check-prefix=NOTICE
// RUN: raddle explain %s --arch sm_80 --entry spilled | FileCheck %s --check-prefix=SPILL
// RUN: raddle explain %s --arch sm_80 --entry spilled --dot | FileCheck %s --check-prefix=SPILL

// No kernel is meant to earn a notice, so a wrapper of ptxas adds one.
// NOTICE: ptxas map_0: (C7510) Potential Performance Loss
func.func @noticed(%x: tensor<64xf32>) -> tensor<64xf32> {
  %y = arith.negf %x : tensor<64xf32>
  return %y : tensor<64xf32>
}

// Each of 1024 threads has 64 registers, and 64 elements of two rows.
// SPILL: uses 64 registers, {{.*}} [[FRAME:[1-9][0-9]+]] of local memory, [[STORED:[1-9][0-9]+]] spilled
// SPILL: spills reduce_0: [[STORED]] bytes stored and {{[1-9][0-9]+}} loaded
// SPILL: frame reduce_0: [[FRAME]] bytes a thread reserve {{[1-9][0-9.]+}} MiB on 108 multiprocessors
func.func @spilled(%x: tensor<32x32768xf32>) -> tensor<32x32768xf32> {
  %y = linalg.softmax {raddle.schedule = #raddle.schedule<reduce, tile = [2, 32768], warps = 32, resident = true>}
      dimension(1) ins(%x : tensor<32x32768xf32>) outs(%x : tensor<32x32768xf32>) -> tensor<32x32768xf32>
  return %y : tensor<32x32768xf32>
}
