// RUN: raddle-opt %s --raddle-skip-staging | FileCheck %s

!dense = memref<8xf32, #gpu.address_space<global>>
!any = memref<8xf32, strided<[?], offset: ?>, #gpu.address_space<global>>

func.func private @kernel(%x: !dense, %y: !dense) attributes {raddle.kernel} {
  memref.copy %x, %y : !dense to !dense
  return
}

// CHECK-LABEL: @read_and_written
// CHECK: %[[X:.*]] = arith.select {{.*}} : memref<8xf32
// CHECK: scf.if
// CHECK-NEXT: memref.copy %arg0, %[[X]]
// CHECK: %[[Y:.*]] = arith.select {{.*}} : memref<8xf32
// CHECK: call @kernel(%[[X]], %[[Y]])
// CHECK-NEXT: scf.if
// CHECK-NEXT: memref.copy %[[Y]], %arg1
func.func @read_and_written(%a: !any, %b: !any) {
  %x = memref.alloc() : !dense
  %y = memref.alloc() : !dense
  memref.copy %a, %x : !any to !dense
  call @kernel(%x, %y) : (!dense, !dense) -> ()
  memref.copy %y, %b : !dense to !any
  return
}

// Only one of the two may be the argument.
// CHECK-LABEL: @one_argument
// CHECK-NEXT: %[[X:.*]] = memref.alloc()
// CHECK-NOT: scf.if
// CHECK: memref.copy %arg0, %[[X]]
// CHECK: call @kernel(%[[X]],
func.func @one_argument(%a: !any) {
  %x = memref.alloc() : !dense
  %y = memref.alloc() : !dense
  memref.copy %a, %x : !any to !dense
  call @kernel(%x, %y) : (!dense, !dense) -> ()
  memref.copy %y, %a : !dense to !any
  return
}

// CHECK-LABEL: @copy_is_overwritten
// CHECK-NOT: arith.select
func.func @copy_is_overwritten(%a: !any, %x: !dense) {
  %y = memref.alloc() : !dense
  memref.copy %a, %y : !any to !dense
  call @kernel(%x, %y) : (!dense, !dense) -> ()
  return
}

// CHECK-LABEL: @argument_is_overwritten
// CHECK-NOT: arith.select
func.func @argument_is_overwritten(%a: !any, %y: !dense) {
  %x = memref.alloc() : !dense
  memref.copy %a, %x : !any to !dense
  memref.copy %y, %a : !dense to !any
  call @kernel(%x, %y) : (!dense, !dense) -> ()
  return
}
