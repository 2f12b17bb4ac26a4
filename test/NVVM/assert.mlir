// RUN: raddle-opt %s --raddle-nvvm=arch=sm_80 | FileCheck %s
// RUN: raddle-opt %s --raddle-nvvm=arch=sm_80 --raddle-print-ptx -o /dev/null > %t.ptx
// RUN: ptxas --gpu-name sm_80 %t.ptx -o %t.cubin

// The place survives inlining and fusion.
// CHECK-DAG: "100%s \22wrong\22\00"
// CHECK-DAG: "model.mlir\00"
// CHECK:     %[[LINE:.*]] = llvm.mlir.constant(41 : i32)
// CHECK:     llvm.call @__assertfail(%{{.*}}, %{{.*}}, %[[LINE]],
func.func @asserts(%fine: i1) {
  %c1 = arith.constant 1 : index
  gpu.launch blocks(%bx, %by, %bz) in (%gx = %c1, %gy = %c1, %gz = %c1)
             threads(%tx, %ty, %tz) in (%sx = %c1, %sy = %c1, %sz = %c1) {
    cf.assert %fine, "100%s \"wrong\""
        loc(fused[callsite("model.mlir":41:5 at "main.mlir":3:1), "other"])
    gpu.terminator
  }
  return
}
