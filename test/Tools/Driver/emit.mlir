// A module without kernels still gives every form, from every kind of source.
// RUN: raddle compile %s --emit input -o - | FileCheck %s
// RUN: raddle compile %s --emit nvvm -o - | FileCheck %s
// RUN: raddle compile - --emit input -o - < %s | FileCheck %s
// RUN: raddle-opt %s --allow-unregistered-dialect --emit-bytecode -o %t.bc
// RUN: raddle compile %t.bc --emit input -o - | FileCheck %s
// RUN: printf '\357\273\277' > %t.windows.mlir
// RUN: sed 's/$/\r/' %s >> %t.windows.mlir
// RUN: raddle compile %t.windows.mlir --emit input -o - | FileCheck %s
// CHECK: func.func @twice(

// RUN: raddle compile %s --arch sm_86 --emit ptx -o - | FileCheck %s --check-prefix=PTX
// PTX: .target sm_86
// PTX-NOT: .entry
// RUN: raddle compile %s --emit cubin -o - | head -c 4 | FileCheck %s --check-prefix=CUBIN
// CUBIN: ELF

func.func @twice(%x: i32 {secret.secret, other.note = #other.kind<"x">}) -> i32 {
  %y = arith.addi %x, %x : i32
  return %y : i32
}
