// The right value for each fault in docs/upstream-faults.md that needs no
// vector op. Most are written out, as the CPU's check shares upstream's code.

#id = affine_map<(i) -> (i)>
#all = affine_map<(i, j) -> (i, j)>
#row = affine_map<(i, j) -> (i)>

// RUN: raddle run %s --entry low_padding --input 1 | FileCheck %s --check-prefix=PAD
// PAD: [0, 1, 2, 0]
func.func @low_padding(%high: index) -> tensor<4xi32> {
  %zero = arith.constant 0 : i32
  %x = arith.constant dense<[1, 2]> : tensor<2xi32>
  %y = tensor.pad %x low[1] high[%high] {
  ^bb0(%i: index):
    tensor.yield %zero : i32
  } : tensor<2xi32> to tensor<4xi32>
  return %y : tensor<4xi32>
}

// RUN: raddle run %s --entry ragged_division | FileCheck %s --check-prefix=DIVISION
// DIVISION: [-3, 4, 0]
func.func @ragged_division() -> tensor<3xi32> {
  %x = arith.constant dense<[-7, 9, 1]> : tensor<3xi32>
  %divisors = arith.constant dense<[2, 2, -5]> : tensor<3xi32>
  %y = arith.divsi %x, %divisors : tensor<3xi32>
  return %y : tensor<3xi32>
}

// A dead lane must not count as exp(0), nor as a maximum of zero.
// RUN: raddle run %s --entry ragged_reductions | FileCheck %s --check-prefix=RAGGED
// RAGGED: [3{{(\.0)?}}]
// RAGGED: [-2{{(\.0)?}}]
func.func @ragged_reductions() -> (tensor<1xf32>, tensor<1xf32>) {
  %x = arith.constant dense<[[-4.0, -2.0, -8.0]]> : tensor<1x3xf32>
  %zero = arith.constant dense<0.0> : tensor<1xf32>
  %lowest = arith.constant dense<0xFF800000> : tensor<1xf32>
  %r:2 = linalg.generic {indexing_maps = [#all, #row, #row], iterator_types = ["parallel", "reduction"]}
      ins(%x : tensor<1x3xf32>) outs(%zero, %lowest : tensor<1xf32>, tensor<1xf32>) {
  ^bb0(%v: f32, %sum: f32, %top: f32):
    %nothing = arith.subf %v, %v : f32
    %one = math.exp %nothing : f32
    %more = arith.addf %sum, %one : f32
    %max = arith.maximumf %top, %v : f32
    linalg.yield %more, %max : f32, f32
  } -> (tensor<1xf32>, tensor<1xf32>)
  return %r#0, %r#1 : tensor<1xf32>, tensor<1xf32>
}

// RUN: raddle run %s --entry index_in_a_split_reduction --input 100000 | FileCheck %s --check-prefix=INDEX
// INDEX: 4999950000
func.func @index_in_a_split_reduction(%n: index) -> tensor<i64> {
  %steps = tensor.empty(%n) : tensor<?xi64>
  %zero = arith.constant dense<0> : tensor<i64>
  %y = linalg.generic {indexing_maps = [#id, affine_map<(i) -> ()>], iterator_types = ["reduction"]}
      ins(%steps : tensor<?xi64>) outs(%zero : tensor<i64>) {
  ^bb0(%unused: i64, %sum: i64):
    %i = linalg.index 0 : index
    %term = arith.index_cast %i : index to i64
    %more = arith.addi %sum, %term : i64
    linalg.yield %more : i64
  } -> tensor<i64>
  return %y : tensor<i64>
}

// RUN: raddle run %s --check --entry maps --input random
func.func @maps(%x: tensor<3000xi32>) -> tensor<3000xi32> {
  %y = linalg.generic {
      indexing_maps = [affine_map<(i) -> (i floordiv 3)>, affine_map<(i) -> (i mod 7)>, affine_map<(i) -> (2999 - i)>, #id],
      iterator_types = ["parallel"]}
      ins(%x, %x, %x : tensor<3000xi32>, tensor<3000xi32>, tensor<3000xi32>) outs(%x : tensor<3000xi32>) {
  ^bb0(%a: i32, %b: i32, %c: i32, %old: i32):
    %product = arith.muli %a, %b : i32
    %sum = arith.addi %product, %c : i32
    linalg.yield %sum : i32
  } -> tensor<3000xi32>
  return %y : tensor<3000xi32>
}

// The window is also returned, where upstream would hand out the strided view.
// RUN: raddle run %s --entry window | FileCheck %s --check-prefix=WINDOW
// WINDOW: [5, 9]
// WINDOW: 5, 6]
// WINDOW-NEXT: 8, 9]
func.func @window() -> (tensor<2xi32>, tensor<2x2xi32>) {
  %table = arith.constant dense<[[1, 2, 3], [4, 5, 6], [7, 8, 9]]> : tensor<3x3xi32>
  %window = tensor.extract_slice %table[1, 1] [2, 2] [1, 1] : tensor<3x3xi32> to tensor<2x2xi32>
  %diagonal = tensor.generate {
  ^bb0(%i: index):
    %v = tensor.extract %window[%i, %i] : tensor<2x2xi32>
    tensor.yield %v : i32
  } : tensor<2xi32>
  return %diagonal, %window : tensor<2xi32>, tensor<2x2xi32>
}

// RUN: raddle run %s --entry unsigned_product | FileCheck %s --check-prefix=UNSIGNED
// UNSIGNED-COUNT-16: 1280000, 1280000]
func.func @unsigned_product() -> tensor<16x8xi32> {
  %x = arith.constant dense<200> : tensor<16x32xi8>
  %y = arith.constant dense<200> : tensor<32x8xi8>
  %zeros = arith.constant dense<0> : tensor<16x8xi32>
  %p = linalg.matmul {cast = #linalg.type_fn<cast_unsigned>}
      ins(%x, %y : tensor<16x32xi8>, tensor<32x8xi8>) outs(%zeros : tensor<16x8xi32>) -> tensor<16x8xi32>
  return %p : tensor<16x8xi32>
}

// A sum of bits is their parity. A kernel writes them, and the host reads one.
// RUN: raddle run %s --entry parity --input 1 | FileCheck %s --check-prefix=PARITY --ignore-case
// PARITY: [false, true]
// PARITY: i1 = true
func.func @parity(%i: index) -> (tensor<2xi1>, i1) {
  %x = arith.constant dense<[[true, true, false], [true, true, true]]> : tensor<2x3xi1>
  %none = arith.constant dense<false> : tensor<2xi1>
  %y = linalg.generic {indexing_maps = [#all, #all, #row], iterator_types = ["parallel", "reduction"]}
      ins(%x, %x : tensor<2x3xi1>, tensor<2x3xi1>) outs(%none : tensor<2xi1>) {
  ^bb0(%a: i1, %b: i1, %sum: i1):
    %product = arith.muli %a, %b : i1
    %more = arith.addi %sum, %product : i1
    linalg.yield %more : i1
  } -> tensor<2xi1>
  %one = tensor.extract %y[%i] : tensor<2xi1>
  return %y, %one : tensor<2xi1>, i1
}

// RUN: raddle run %s --entry four_bits --input 2 | FileCheck %s --check-prefix=NIBBLE
// NIBBLE: i4 = -7
func.func @four_bits(%i: index) -> i4 {
  %x = arith.constant dense<[1, 18, 41]> : tensor<3xi8>
  %narrow = arith.trunci %x : tensor<3xi8> to tensor<3xi4>
  %one = tensor.extract %narrow[%i] : tensor<3xi4>
  return %one : i4
}

// RUN: raddle run %s --entry zeros | FileCheck %s --check-prefix=ZEROS
// ZEROS: [0, 0]
func.func @zeros() -> tensor<2xi32> {
  %x = arith.constant dense<[0.0, -0.0]> : tensor<2xf32>
  %y = arith.constant dense<[-0.0, 0.0]> : tensor<2xf32>
  %max = arith.maximumf %x, %y : tensor<2xf32>
  %bits = arith.bitcast %max : tensor<2xf32> to tensor<2xi32>
  return %bits : tensor<2xi32>
}

// RUN: raddle run %s --entry rectangle --input 2 --input 3 | FileCheck %s --check-prefix=RECTANGLE
// RECTANGLE: 2x3xi32
// RECTANGLE-NEXT: 1, 2, 3]
// RECTANGLE-NEXT: 4, 5, 6]
func.func @rectangle(%m: index, %n: index) -> tensor<?x?xi32> {
  %x = arith.constant dense<[1, 2, 3, 4, 5, 6]> : tensor<6xi32>
  %any = tensor.cast %x : tensor<6xi32> to tensor<?xi32>
  %y = tensor.expand_shape %any [[0, 1]] output_shape [%m, %n] : tensor<?xi32> into tensor<?x?xi32>
  return %y : tensor<?x?xi32>
}

// RUN: raddle run %s --entry collapse_empty --input random:0x5 --check | FileCheck %s --check-prefix=EMPTY
// EMPTY: result 0: 0xf16
func.func @collapse_empty(%x: tensor<0x?xf16>) -> tensor<?xf16> {
  %y = tensor.collapse_shape %x [[0, 1]] : tensor<0x?xf16> into tensor<?xf16>
  return %y : tensor<?xf16>
}
