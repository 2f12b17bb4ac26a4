// A schedule that does not fit says which limit it breaks, at its op.
// DEFINE: %{refuse} = not raddle compile - --emit ptx -o - 2>> %t
// RUN: rm -f %t

// RUN: sed 's/CHOICE/wgmma, tile = [256, 256, 64], warps = 8, stages = 4/' %s | %{refuse} --arch sm_90a
// CHECK: <stdin>:24:{{.*}}each thread would hold 256 elements in registers, and the limit is 160
// RUN: sed 's/CHOICE/wgmma, tile = [128, 256, 64], warps = 8, stages = 8/' %s | %{refuse} --arch sm_90a
// CHECK: <stdin>:24:{{.*}}it needs 394240 bytes of shared memory, and sm_90a has 232448
// RUN: sed 's/CHOICE/wgmma, tile = [128, 128, 64], warps = 2, stages = 4/' %s | %{refuse} --arch sm_90a
// CHECK: <stdin>:24:{{.*}}'wgmma' takes 4, 8 or 12 warps
// RUN: sed 's/CHOICE/map, tile = [1, 128], warps = 4/' %s | %{refuse} --arch sm_90a
// CHECK: <stdin>:24:{{.*}}a contraction takes the route 'fma', 'mma' or 'wgmma'
// RUN: sed 's/CHOICE/mma, tile = [24, 128, 64], warps = 4, stages = 3/' %s | %{refuse} --arch sm_90a
// CHECK: <stdin>:24:{{.*}}must be a whole number of instructions
// RUN: sed 's/CHOICE/mma, tile = [64, 64, 64], warps = 3, stages = 3/' %s | %{refuse} --arch sm_90a
// CHECK: <stdin>:24:{{.*}}expected 1, 2, 4, 8, 16 or 32 warps
// RUN: sed 's/CHOICE/mma, tile = [64, 64, 64], warps = 4, stages = 3, cluster = 2/' %s | %{refuse} --arch sm_90a
// CHECK: <stdin>:24:{{.*}}expected a cluster of 1, or of 2 with 'wgmma'
// RUN: sed 's/CHOICE/wgmma, tile = [64, 64, 64], warps = 4, stages = 3/' %s | %{refuse} --arch sm_80
// CHECK: <stdin>:24:{{.*}}sm_80 cannot multiply these types on this route
// RUN: FileCheck %s < %t

func.func @main(%a: tensor<200x328xf16>, %b: tensor<328x264xf16>, %c: tensor<200x264xf16>) -> tensor<200x264xf16> {
  %y = linalg.matmul {raddle.schedule = #raddle.schedule<CHOICE>}
      ins(%a, %b : tensor<200x328xf16>, tensor<328x264xf16>) outs(%c : tensor<200x264xf16>) -> tensor<200x264xf16>
  return %y : tensor<200x264xf16>
}
