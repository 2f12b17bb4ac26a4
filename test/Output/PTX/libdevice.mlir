// RUN: split-file %s %t
// DEFINE: %{ptx} = raddle-opt --raddle-nvvm=arch=sm_80 --raddle-print-ptx -o /dev/null

// RUN: %{ptx} %t/erf.mlir | FileCheck %s --check-prefix=INLINED --implicit-check-not=call --implicit-check-not=.func
// INLINED: fma.rn.f32

// A kernel that needs no libdevice needs no toolkit.
// RUN: sed s/math.erf/math.exp/ %t/erf.mlir | env CUDA_HOME=%t %{ptx} | FileCheck %s --check-prefix=ALONE
// ALONE: ex2.approx.f32

// RUN: sed 's/math.erf %%x :/llvm.call @mystery(%%x) : (f32) ->/' %t/erf.mlir | not %{ptx} 2>&1 | FileCheck %s --check-prefix=UNKNOWN
// UNKNOWN: error: a kernel calls 'mystery', which libdevice does not define

// RUN: env CUDA_HOME=%t not %{ptx} %t/erf.mlir 2>&1 | FileCheck %s --check-prefix=MISSING
// MISSING: error: cannot find the CUDA Toolkit's nvvm/libdevice/libdevice.10.bc in {{.*}}; set CUDA_HOME

//--- erf.mlir
gpu.module @given [#nvvm.target<chip = "sm_80">] {
  llvm.func @mystery(f32) -> f32
  gpu.func @apply(%p: !llvm.ptr<1>) kernel {
    %x = llvm.load %p : !llvm.ptr<1> -> f32
    %y = math.erf %x : f32
    llvm.store %y, %p : f32, !llvm.ptr<1>
    gpu.return
  }
}
