// RUN: raddle-opt %s --raddle-record-failures | FileCheck %s
// RUN: raddle-opt %s --raddle-record-failures --raddle-nvvm=arch=sm_80 --raddle-print-ptx -o /dev/null > %t.ptx
// RUN: FileCheck %s --check-prefix=PTX --implicit-check-not=bra --implicit-check-not=call --implicit-check-not=wrong < %t.ptx
// RUN: ptxas --gpu-name sm_80 %t.ptx -o %t.cubin

// The text stays on the host. Copies of one assertion share a number.
// CHECK: raddle.failure_record ["100%s \22wrong\22", "masked"] at [
// CHECK: gpu.launch
// CHECK-NOT: cf.assert
// PTX:      @%p{{[0-9]+}} atom.global.cas.b32 %r{{[0-9]+}}, [%rd{{[0-9]+}}], 0, [[NUMBER:%r[0-9]+]];
// PTX:      @%p{{[0-9]+}} exit;
// PTX:      atom.global.cas.b32 {{.*}}, 0, [[NUMBER]];
// PTX:      @%p{{[0-9]+}} exit;
// PTX:      atom.global.cas.b32
// PTX-NOT:  exit
func.func @asserts(%a: i1, %b: i1, %c: i1) {
  %c1 = arith.constant 1 : index
  %true = arith.constant true
  gpu.launch blocks(%bx, %by, %bz) in (%gx = %c1, %gy = %c1, %gz = %c1)
             threads(%tx, %ty, %tz) in (%sx = %c1, %sy = %c1, %sz = %c1) {
    cf.assert %a, "100%s \"wrong\"" loc("model.mlir":41:5)
    cf.assert %b, "100%s \"wrong\"" loc("model.mlir":41:5)
    cf.assert %true, "proved"
    cf.assert %c, "masked" {raddle.goes_on}
    gpu.terminator
  }
  return
}

// Where a thread may end, a barrier counts the threads, and ends the rest.
// CHECK-LABEL: @barrier
// CHECK-NOT:   gpu.barrier
// CHECK:       %[[ARRIVED:.*]] = llvm.call_intrinsic "llvm.nvvm.barrier.cta.red.popc.aligned.all"
// CHECK-NEXT:  arith.cmpi ne, %[[ARRIVED]], %c64_i32
// CHECK-NEXT:  exit
// PTX-LABEL:   .entry kernel_0
// PTX:         bar.red.popc.u32
func.func @barrier(%a: i1) {
  %c1 = arith.constant 1 : index
  %c64 = arith.constant 64 : index
  gpu.launch blocks(%bx, %by, %bz) in (%gx = %c1, %gy = %c1, %gz = %c1)
             threads(%tx, %ty, %tz) in (%sx = %c64, %sy = %c1, %sz = %c1) {
    cf.assert %a, "ends"
    gpu.barrier
    gpu.terminator
  }
  return
}
