// RUN: raddle-opt %s --raddle-scalarize-counters | FileCheck %s --check-prefix=HOST
// RUN: raddle-opt %s --raddle-count-loops | FileCheck %s --check-prefix=COUNT
// RUN: raddle-opt %s --raddle-flatten-branches | FileCheck %s --check-prefix=FLAT
// RUN: raddle-opt %s --raddle-raise-windows | FileCheck %s --check-prefix=SCAN
// RUN: raddle-opt %s --raddle-scalarize-scatters | FileCheck %s --check-prefix=ROWS
#cell = affine_map<() -> ()>
#line = affine_map<(i) -> (i)>

// The counter is a scalar. What follows from the data stays a tensor.
// HOST-LABEL: func @counter
// HOST: scf.while {{.*}} : (i32, tensor<f32>) -> (i32, tensor<f32>)
// HOST-NEXT: arith.cmpi slt, %{{.*}} : i32
// HOST-NEXT: scf.condition
func.func @counter(%x: tensor<f32>) -> tensor<f32> {
  %zero = arith.constant dense<0> : tensor<i32>
  %one = arith.constant 1 : i32
  %ten = arith.constant 10 : i32
  %r:2 = scf.while (%i = %zero, %u = %x) : (tensor<i32>, tensor<f32>) -> (tensor<i32>, tensor<f32>) {
    %number = tensor.extract %i[] : tensor<i32>
    %go = arith.cmpi slt, %number, %ten : i32
    scf.condition(%go) %i, %u : tensor<i32>, tensor<f32>
  } do {
  ^bb0(%i: tensor<i32>, %u: tensor<f32>):
    %next = linalg.generic {indexing_maps = [#cell], iterator_types = []} outs(%i : tensor<i32>) {
    ^bb0(%own: i32):
      %more = arith.addi %own, %one : i32
      linalg.yield %more : i32
    } -> tensor<i32>
    scf.yield %next, %u : tensor<i32>, tensor<f32>
  }
  return %r#1 : tensor<f32>
}

// Only the clamp that no trip needs goes.
// COUNT-LABEL: func @clamps
// COUNT: %[[LAST:.*]] = arith.maxsi %arg1
// COUNT: scf.for %[[I:.*]] = %{{.*}} to
// COUNT: %[[RAISED:.*]] = arith.maxsi %[[I]]
// COUNT: memref.store %{{.*}}, %arg0[%[[RAISED]]]
// COUNT: return %[[LAST]]
func.func @clamps(%x: memref<100xi32>, %first: i32) -> i32 {
  %c0 = arith.constant 0 : index
  %c99 = arith.constant 99 : index
  %one = arith.constant 1 : i32
  %end = arith.constant 100 : i32
  %last = scf.while (%i = %first) : (i32) -> i32 {
    %go = arith.cmpi slt, %i, %end : i32
    scf.condition(%go) %i : i32
  } do {
  ^bb0(%i: i32):
    %index = arith.index_cast %i : i32 to index
    %raised = arith.maxsi %index, %c0 : index
    %place = arith.minsi %raised, %c99 : index
    memref.store %i, %x[%place] : memref<100xi32>
    %next = arith.addi %i, %one : i32
    scf.yield %next : i32
  }
  return %last : i32
}

// The first op is a concat. The second skips an element of `a`.
// FLAT-LABEL: func @branches
// FLAT: %[[JOINED:.*]] = tensor.concat dim(0) %arg0, %arg1
// FLAT-NOT: scf.if
// FLAT: %[[PLACE:.*]] = arith.select
// FLAT: tensor.extract %arg0[%[[PLACE]]]
// FLAT-NOT: scf.if
// FLAT: return %[[JOINED]]
func.func @branches(%a: tensor<8xf32>, %b: tensor<4xf32>, %long: tensor<12xf32>, %short: tensor<11xf32>)
    -> (tensor<12xf32>, tensor<11xf32>) {
  %c7 = arith.constant 7 : index
  %c8 = arith.constant 8 : index
  %joined = linalg.generic {indexing_maps = [#line], iterator_types = ["parallel"]} outs(%long : tensor<12xf32>) {
  ^bb0(%o: f32):
    %i = linalg.index 0 : index
    %front = arith.cmpi ult, %i, %c8 : index
    %v = scf.if %front -> f32 {
      %u = tensor.extract %a[%i] : tensor<8xf32>
      scf.yield %u : f32
    } else {
      %j = arith.subi %i, %c8 : index
      %u = tensor.extract %b[%j] : tensor<4xf32>
      scf.yield %u : f32
    }
    linalg.yield %v : f32
  } -> tensor<12xf32>
  %cut = linalg.generic {indexing_maps = [#line], iterator_types = ["parallel"]} outs(%short : tensor<11xf32>) {
  ^bb0(%o: f32):
    %i = linalg.index 0 : index
    %front = arith.cmpi ult, %i, %c7 : index
    %v = scf.if %front -> f32 {
      %u = tensor.extract %a[%i] : tensor<8xf32>
      scf.yield %u : f32
    } else {
      %j = arith.subi %i, %c7 : index
      %u = tensor.extract %b[%j] : tensor<4xf32>
      scf.yield %u : f32
    }
    linalg.yield %v : f32
  } -> tensor<11xf32>
  return %joined, %cut : tensor<12xf32>, tensor<11xf32>
}

// The second window is too short to reach the first element.
// SCAN-LABEL: func @windows
// SCAN: gpu.launch
// SCAN-NOT: gpu.launch
// SCAN: tensor.pad %arg0 low[62]
// SCAN: linalg.generic
#window = {
  indexing_maps = [affine_map<(i, k) -> (i + k)>, affine_map<(i, k) -> (k)>, affine_map<(i, k) -> (i)>],
  iterator_types = ["parallel", "reduction"]}
func.func @windows(%x: tensor<64xi32>, %long: tensor<64xi32>, %short: tensor<63xi32>) -> (tensor<64xi32>, tensor<64xi32>) {
  %zero = arith.constant 0 : i32
  %zeros = arith.constant dense<0> : tensor<64xi32>
  %p = tensor.pad %x low[63] high[0] {
  ^bb0(%i: index):
    tensor.yield %zero : i32
  } : tensor<64xi32> to tensor<127xi32>
  %scan = linalg.generic #window ins(%p, %long : tensor<127xi32>, tensor<64xi32>) outs(%zeros : tensor<64xi32>) {
  ^bb0(%v: i32, %unused: i32, %sum: i32):
    %more = arith.addi %sum, %v : i32
    linalg.yield %more : i32
  } -> tensor<64xi32>
  %q = tensor.pad %x low[62] high[0] {
  ^bb0(%i: index):
    tensor.yield %zero : i32
  } : tensor<64xi32> to tensor<126xi32>
  %pool = linalg.generic #window ins(%q, %short : tensor<126xi32>, tensor<63xi32>) outs(%zeros : tensor<64xi32>) {
  ^bb0(%v: i32, %unused: i32, %sum: i32):
    %more = arith.addi %sum, %v : i32
    linalg.yield %more : i32
  } -> tensor<64xi32>
  return %scan, %pool : tensor<64xi32>, tensor<64xi32>
}

// The second loop reads a row that its insertion may be replacing.
// ROWS-LABEL: func @rows
// ROWS: scf.for
// ROWS: scf.for %[[J:.*]] = %{{.*}} iter_args(%[[ALL:.*]] =
// ROWS: tensor.insert %{{.*}} into %[[ALL]][%{{.*}}, %[[J]]]
// ROWS: scf.for
// ROWS: tensor.insert_slice
func.func @rows(%table: tensor<8x8xf32>, %at: tensor<50xindex>, %rows: tensor<50x8xf32>) -> tensor<8x8xf32> {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %n = arith.constant 50 : index
  %first = scf.for %i = %c0 to %n step %c1 iter_args(%all = %table) -> tensor<8x8xf32> {
    %place = tensor.extract %at[%i] : tensor<50xindex>
    %row = tensor.extract_slice %rows[%i, 0] [1, 8] [1, 1] : tensor<50x8xf32> to tensor<8xf32>
    %put = tensor.insert_slice %row into %all[%place, 0] [1, 8] [1, 1] : tensor<8xf32> into tensor<8x8xf32>
    scf.yield %put : tensor<8x8xf32>
  }
  %second = scf.for %i = %c0 to %n step %c1 iter_args(%all = %first) -> tensor<8x8xf32> {
    %place = tensor.extract %at[%i] : tensor<50xindex>
    %column = tensor.extract_slice %all[0, %place] [8, 1] [1, 1] : tensor<8x8xf32> to tensor<8xf32>
    %put = tensor.insert_slice %column into %all[%place, 0] [1, 8] [1, 1] : tensor<8xf32> into tensor<8x8xf32>
    scf.yield %put : tensor<8x8xf32>
  }
  return %second : tensor<8x8xf32>
}

// FLAT-LABEL: func.func @guarded_divisors(
// FLAT: %[[SAFE:.*]] = arith.select %{{.*}}, %in, %c1_i32
// FLAT: arith.floordivsi %{{.*}}, %[[SAFE]]
// FLAT: arith.remsi %{{.*}}, %[[SAFE]]
// FLAT: arith.remui %{{.*}}, %[[SAFE]]
func.func @guarded_divisors(%x: tensor<8xi32>, %total: i32) -> tensor<8xi32> {
  %zero = arith.constant 0 : i32
  %0 = linalg.generic {indexing_maps = [affine_map<(i) -> (i)>, affine_map<(i) -> (i)>], iterator_types = ["parallel"]}
      ins(%x : tensor<8xi32>) outs(%x : tensor<8xi32>) {
  ^bb0(%count: i32, %unused: i32):
    %some = arith.cmpi sgt, %count, %zero : i32
    %1 = scf.if %some -> i32 {
      %share = arith.floordivsi %total, %count : i32
      %rest = arith.remsi %share, %count : i32
      %low = arith.remui %rest, %count : i32
      scf.yield %low : i32
    } else {
      scf.yield %zero : i32
    }
    linalg.yield %1 : i32
  } -> tensor<8xi32>
  return %0 : tensor<8xi32>
}
