// RUN: raddle-opt %s --raddle-bufferize --raddle-simplify-buffers --raddle-free-buffers --raddle-outline-strided-copies | FileCheck %s

!t = tensor<8xf32>

func.func private @kernel(%x: !t, %dest: !t) -> !t attributes {raddle.kernel} {
  %y = scf.forall (%i) in (8) shared_outs(%all = %dest) -> !t {
    %v = tensor.extract %x[%i] : !t
    %written = tensor.insert %v into %all[%i] : !t
    scf.forall.in_parallel {
      raddle.merge_writes %written into %all : !t
    }
  } {mapping = [#gpu.block<x>]}
  return %y : !t
}

// CHECK-LABEL: @variants
// CHECK-NEXT: scf.if %arg1 {
// CHECK-NOT: memref.copy
// CHECK: return{{$}}
func.func private @variants(%x: !t, %aligned: i1, %dest: !t) -> !t attributes {raddle.kernel} {
  %y = scf.if %aligned -> !t {
    %wide = func.call @kernel(%x, %dest) : (!t, !t) -> !t
    scf.yield %wide : !t
  } else {
    %narrow = func.call @kernel(%x, %dest) : (!t, !t) -> !t
    scf.yield %narrow : !t
  }
  return %y : !t
}

// CHECK-LABEL: @chain
// CHECK-NEXT: %[[A:.*]] = memref.alloc
// CHECK-NEXT: call @kernel(%arg0, %[[A]])
// CHECK-NEXT: %[[B:.*]] = memref.alloc
// CHECK-NEXT: call @kernel(%[[A]], %[[B]])
// CHECK-NEXT: memref.dealloc %[[A]]
// CHECK-NEXT: %[[C:.*]] = memref.alloc
// CHECK-NEXT: call @kernel(%[[B]], %[[C]])
// CHECK-NEXT: memref.dealloc %[[B]]
// CHECK-NEXT: return %[[C]]
func.func @chain(%x: !t) -> !t {
  %empty = tensor.empty() : !t
  %a = call @kernel(%x, %empty) : (!t, !t) -> !t
  %b = call @kernel(%a, %empty) : (!t, !t) -> !t
  %c = call @kernel(%b, %empty) : (!t, !t) -> !t
  return %c : !t
}

// CHECK-LABEL: @fresh_results
// CHECK: call @kernel(%arg0, %[[A:[a-z]*]])
// CHECK: memref.copy %[[A]], %[[B:[a-z_0-9]*]]
// CHECK: memref.copy %arg0, %[[C:[a-z_0-9]*]]
// CHECK-NEXT: return %[[A]], %[[B]], %[[C]]
func.func @fresh_results(%x: !t) -> (!t, !t, !t) {
  %empty = tensor.empty() : !t
  %a = call @kernel(%x, %empty) : (!t, !t) -> !t
  return %a, %a, %x : !t, !t, !t
}

// CHECK-LABEL: @loop
// CHECK: scf.for {{.*}} iter_args(%[[OLD:.*]] = %{{.*}}, %[[OWNED:.*]] = %false)
// CHECK-NEXT: %[[NEW:.*]] = memref.alloc
// CHECK-NEXT: call @kernel(%[[OLD]], %[[NEW]])
// CHECK-NOT: memref.copy
// CHECK: scf.if %[[OWNED]]
// CHECK-NEXT: memref.dealloc
// CHECK: scf.yield %[[NEW]], %true
func.func @loop(%x: !t, %n: index) -> !t {
  %c1 = arith.constant 1 : index
  %y = scf.for %i = %c1 to %n step %c1 iter_args(%old = %x) -> !t {
    %empty = tensor.empty() : !t
    %new = func.call @kernel(%old, %empty) : (!t, !t) -> !t
    scf.yield %new : !t
  }
  return %y : !t
}

// CHECK-LABEL: @straight_into_a_memref
// CHECK-NEXT: call @kernel(%arg0, %arg1)
// CHECK-NEXT: return
func.func @straight_into_a_memref(%x: !t, %m: memref<8xf32>) {
  %empty = tensor.empty() : !t
  %y = call @kernel(%x, %empty) : (!t, !t) -> !t
  bufferization.materialize_in_destination %y in writable %m : (!t, memref<8xf32>) -> ()
  return
}

// CHECK-LABEL: @into_the_memref_that_is_read
// CHECK: call @kernel(%arg0, %[[Y:[a-z]*]])
// CHECK-NEXT: memref.copy %[[Y]], %arg0
func.func @into_the_memref_that_is_read(%m: memref<8xf32>) {
  %x = bufferization.to_tensor %m : memref<8xf32> to !t
  %empty = tensor.empty() : !t
  %y = call @kernel(%x, %empty) : (!t, !t) -> !t
  bufferization.materialize_in_destination %y in writable %m : (!t, memref<8xf32>) -> ()
  return
}

// CHECK-LABEL: @copies
// CHECK: memref.copy %arg0, %arg1
// CHECK: call @strided_copy(
// CHECK: func.func private @strided_copy
func.func @copies(%x: memref<8xf32>, %row: memref<8xf32, strided<[1], offset: ?>>, %column: memref<8xf32, strided<[3]>>) {
  memref.copy %x, %row : memref<8xf32> to memref<8xf32, strided<[1], offset: ?>>
  memref.copy %x, %column : memref<8xf32> to memref<8xf32, strided<[3]>>
  return
}
