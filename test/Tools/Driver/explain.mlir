// RUN: raddle explain %s --arch sm_80 --entry layer | FileCheck %s
// RUN: raddle explain %s --entry layer --plain | FileCheck %s --check-prefix=PLAIN
// RUN: raddle explain %s --entry layer --dot | FileCheck %s --check-prefix=DOT
// RUN: raddle explain %s --entry serial | FileCheck %s --check-prefix=SERIAL
// RUN: raddle explain %s --entry scan | FileCheck %s --check-prefix=SCAN
// RUN: raddle explain %s --entry scan --dot | FileCheck %s --check-prefix=QUOTED
// RUN: not raddle explain %s --entry absent 2>&1 | FileCheck %s --check-prefix=ABSENT
// ABSENT: defines no function @absent

// CHECK: 2 kernels for sm_80
// PLAIN: plain {{.*}} linalg.matmul: --plain or its schedule asks for it
// DOT:      digraph kernels {
// DOT:      b0 [style=rounded, label="argument 0\lglobal 64x64xf16\l"];
// DOT:      k0 [style=filled, label="contract_0\l{{.*}} linalg.matmul\l{{.*}} math.exp\luses {{[0-9]+}} registers, {{.*}} 0 spilled\l"];
// DOT-NEXT: b0 -> k0;
// DOT-NEXT: k0 -> b1;
// DOT:      b1 -> k1;
func.func @layer(%x: tensor<64x64xf16>) -> tensor<64x64xf16> {
  %zero = arith.constant dense<0.0> : tensor<64x64xf16>
  // CHECK: contract_0 at {{.*}}explain.mlir:[[#@LINE+2]]:8, in @layer
  // CHECK: explain.mlir:[[#@LINE+1]]:8 linalg.matmul
  %y = linalg.matmul ins(%x, %x : tensor<64x64xf16>, tensor<64x64xf16>) outs(%zero : tensor<64x64xf16>) -> tensor<64x64xf16>
  // CHECK-NEXT: explain.mlir:[[#@LINE+1]]:8 math.exp
  %e = math.exp %y : tensor<64x64xf16>
  // CHECK-NEXT: stopped {{.*}}explain.mlir:[[#@LINE+1]]:8 linalg.softmax: {{[a-z]+}}
  %s = linalg.softmax dimension(0) ins(%e : tensor<64x64xf16>) outs(%zero : tensor<64x64xf16>) -> tensor<64x64xf16>
  // CHECK-NEXT: reads argument 0: global 64x64xf16
  // CHECK-NEXT: writes buffer 1: global 64x64xf16
  // CHECK-NEXT: memory workgroup {{.*}}xf16
  // CHECK:      launch contract_0: {{[0-9]+}} x {{[0-9]+}} threads
  // CHECK-NEXT: #raddle.schedule<mma,
  // CHECK-NEXT: {{[1-9][0-9]+}} registers, {{[1-9][0-9]+}} bytes of shared memory, 0 of local memory, 0 spilled
  return %s : tensor<64x64xf16>
}

func.func @serial(%x: memref<100xi32>) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c100 = arith.constant 100 : index
  // SERIAL:      plain {{.*}}explain.mlir:[[#@LINE+2]]:3 scf.for: it is scalar code
  // SERIAL-NEXT: note {{.*}} no loop is provably parallel, so one thread runs all
  scf.for %i = %c1 to %c100 step %c1 {
    %before = arith.subi %i, %c1 : index
    %v = memref.load %x[%before] : memref<100xi32>
    %square = arith.muli %v, %v : i32
    memref.store %square, %x[%i] : memref<100xi32>
  }
  return
}

// SCAN: plain a"b\c.py:7:1 vector.scan: it has no form on tiles
// QUOTED: \la\"b\\c.py:7:1 vector.scan\l
func.func @scan(%x: memref<8xi32>) {
  %c0 = arith.constant 0 : index
  %zero = arith.constant dense<0> : vector<i32>
  %v = vector.load %x[%c0] : memref<8xi32>, vector<8xi32>
  %sums, %last = vector.scan <add>, %v, %zero {inclusive = true, reduction_dim = 0}
      : vector<8xi32>, vector<i32> loc("a\"b\\c.py":7:1)
  vector.store %sums, %x[%c0] : memref<8xi32>, vector<8xi32>
  return
}
