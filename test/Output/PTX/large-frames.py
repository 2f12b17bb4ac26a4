# A frame that spills make too large is refused, and so is a huge private buffer.
# REQUIRES: ptxas
# RUN: %python %s > %t.mlir
# RUN: not raddle compile %t.mlir --entry spills --arch sm_80 --emit cubin -o %t 2>&1 \
# RUN:   | FileCheck %s --check-prefix=SPILLS
# RUN: not raddle compile %t.mlir --entry huge --emit ptx -o %t 2>&1 \
# RUN:   | FileCheck %s --check-prefix=HUGE

# SPILLS: .mlir:3:3: error: kernel code_0 needs a stack frame of {{[0-9]+}} bytes,
# SPILLS-SAME: past the limit of 8192: the driver would reserve {{[0-9]+}} MiB on sm_80
# HUGE: error: each thread would have its own {{.*}}, past the limit of 1073741824 bytes

# All loads come before the first store, which may be to any of their places.
COUNT = 1200
ROWS = f"memref<32x{2 * COUNT}xi64>"
print(f"""
func.func @spills(%x: {ROWS}, %shift: index) {{
  scf.forall (%i) in (32) {{""")
for n in range(COUNT):
    print(f"%c{n} = arith.constant {n} : index")
    print(f"%v{n} = memref.load %x[%i, %c{n}] : {ROWS}")
for n in range(COUNT):
    print(f"%to{n} = arith.addi %shift, %c{n} : index")
    print(f"memref.store %v{n}, %x[%i, %to{n}] : {ROWS}")
print("""}
  return
}

!own = memref<1000000000xi64, #gpu.address_space<private>>
func.func @huge(%x: memref<32xi64>, %j: index) {
  scf.forall (%i) in (32) {
    %own = memref.alloca() : !own
    %v = memref.load %x[%i] : memref<32xi64>
    memref.store %v, %own[%i] : !own
    %w = memref.load %own[%j] : !own
    memref.store %w, %x[%i] : memref<32xi64>
  } {mapping = [#gpu.thread<x>]}
  return
}""")
