// RUN: raddle-opt %s --raddle-nvvm=arch=sm_80 --raddle-print-ptx -o /dev/null > %t.ptx
// RUN: FileCheck %s --implicit-check-not=bra --implicit-check-not=ld.global --implicit-check-not=st.global < %t.ptx
// RUN: ptxas --gpu-name sm_80 %t.ptx -o %t.cubin

// CHECK: .extern .shared .align 1024 .b8 __raddle_shared[];
// CHECK: .entry copy(
// CHECK: .reqntid 128, 1, 1
func.func @accesses(%in: !llvm.ptr<1>, %out: !llvm.ptr<1>, %n: index) {
  %c1 = arith.constant 1 : index
  %c128 = arith.constant 128 : index
  %true = arith.constant true
  %false = arith.constant false
  %sevens = arith.constant dense<7> : vector<4xi32>
  gpu.launch blocks(%bx, %by, %bz) in (%gx = %c1, %gy = %c1, %gz = %c1)
             threads(%tx, %ty, %tz) in (%sx = %c128, %sy = %c1, %sz = %c1)
             function(@copy) {
    %inside = arith.cmpi ult, %tx, %n : index

    // CHECK: mov.b32 %r{{[0-9]+}}, 7;
    // CHECK: @[[P:%p[0-9]+]] ld.global.nc.v4.b32 {[[WORDS:.*]]}, [%rd{{[0-9]+}}+512];
    // CHECK: @[[P]] st.global.v4.b32 [%rd{{[0-9]+}}+-16], {[[WORDS]]};
    %a = raddle.load %in + 512 if %inside else %sevens {read_only} : vector<4xi32>
    raddle.store %a, %out + -16 if %inside : vector<4xi32>

    // CHECK-NOT: mov
    // CHECK: @[[P]] ld.global.v2.b32
    // CHECK: {{^[[:space:]]*}}st.global.v2.b32
    %poison = ub.poison : vector<2xi32>
    %b = raddle.load %in + 0 if %inside else %poison : vector<2xi32>
    raddle.store %b, %out + 0 if %true : vector<2xi32>

    // CHECK: {{^[[:space:]]*}}ld.global.b8 %rs
    // CHECK: @[[P]] st.global.b8
    %zero = arith.constant 0 : i8
    %c = raddle.load %in + 1 if %true else %zero : i8
    raddle.store %c, %out + 1 if %inside : i8

    // An offset past 32 bits cannot be an immediate.
    // CHECK: add.s64 [[FAR:%rd[0-9]+]], %rd{{[0-9]+}}, 4294967296;
    // CHECK: ld.global.b16 %rs{{[0-9]+}}, [[[FAR]]];
    // CHECK: st.global.b16
    %half = arith.constant 1 : i16
    %d = raddle.load %in + 4294967296 if %inside else %half : i16
    raddle.store %d, %out + 2 if %inside : i16

    // None of these leaves an instruction.
    %unused = raddle.load %in + 0 if %inside else %half : i16
    %never = raddle.load %in + 0 if %false else %half : i16
    raddle.store %never, %out + 0 if %false : i16

    // CHECK: selp.b32 [[SIZE:%r[0-9]+]], 16, 0, [[P]];
    // CHECK: cp.async.cg.shared.global [%r{{[0-9]+}}+2048], [%rd{{[0-9]+}}+32], 16, [[SIZE]];
    // CHECK: cp.async.ca.shared.global [%r{{[0-9]+}}], [%rd{{[0-9]+}}], 8;
    %shared = raddle.shared_base
    raddle.copy_async 16 bytes from %in + 32 to %shared + 2048 if %inside
    raddle.copy_async 8 bytes from %in + 0 to %shared + 0 if %true
    gpu.terminator
  }
  return
}
