// RUN: raddle-opt %s --split-input-file --raddle-to-launch=arch=sm_80 | raddle-opt --split-input-file --raddle-distributed=arch=sm_80 | FileCheck %s

// A ragged end keeps the wide accesses. The one thread that it cuts branches.
// CHECK-LABEL: func.func private @map_0(
// CHECK: scf.if
// CHECK-COUNT-4: raddle.load {{.*}} : i32
// CHECK: raddle.load {{.*}} {read_only} : vector<4xi32>
// CHECK: raddle.store {{.*}} : vector<4xi32>
// CHECK: scf.if
// CHECK-LABEL: func.func @ragged(
func.func @ragged(%x: tensor<1001xf32>) -> tensor<1001xf32> {
  %y = arith.negf %x : tensor<1001xf32>
  return %y : tensor<1001xf32>
}

// -----

// A warp for each row: five shuffles, and no shared memory.
// CHECK-LABEL: func.func private @reduce_0(
// CHECK-COUNT-5: nvvm.shfl.sync bfly
// CHECK-NOT: gpu.barrier
// CHECK-LABEL: func.func @rows(
func.func @rows(%x: tensor<2048x512xf32>, %c: tensor<2048xf32>) -> tensor<2048xf32> {
  %y = linalg.reduce { arith.addf } ins(%x : tensor<2048x512xf32>) outs(%c : tensor<2048xf32>) dimensions = [1]
  return %y : tensor<2048xf32>
}

// -----

// A transpose is a layout conversion, with wide accesses on both sides.
// CHECK-LABEL: func.func private @map_0(
// CHECK: raddle.shared_base
// CHECK-COUNT-2: raddle.load {{.*}} : vector<4xi32>
// CHECK: llvm.store
// CHECK: gpu.barrier
// CHECK: llvm.load
// CHECK-COUNT-2: raddle.store {{.*}} : vector<4xi32>
// CHECK-LABEL: func.func @transpose(
func.func @transpose(%x: tensor<64x96xf32>) -> tensor<96x64xf32> {
  %e = tensor.empty() : tensor<96x64xf32>
  %y = linalg.transpose ins(%x : tensor<64x96xf32>) outs(%e : tensor<96x64xf32>) permutation = [1, 0]
  return %y : tensor<96x64xf32>
}
