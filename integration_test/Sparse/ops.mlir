// The ops that move entries, show a tensor's arrays, or ask what is present.
// RUN: raddle run %s --entry moves | FileCheck %s --check-prefix=MOVES
// RUN: raddle run %s --entry arrays | FileCheck %s --check-prefix=ARRAYS
// RUN: raddle run %s --entry presence | FileCheck %s --check-prefix=PRESENCE
// RUN: raddle run %s --entry presence --plain | FileCheck %s --check-prefix=PRESENCE
// RUN: raddle run %s --entry in_place | FileCheck %s --check-prefix=IN-PLACE
// RUN: raddle run %s --entry in_place --plain | FileCheck %s --check-prefix=IN-PLACE
// RUN: raddle run %s --entry carried --input 3 --check | FileCheck %s --check-prefix=CARRIED
// RUN: not raddle run %s --entry assembled --input 4 2>&1 | FileCheck %s --check-prefix=OUTSIDE

#CSR = #sparse_tensor.encoding<{map = (i, j) -> (i : dense, j : compressed)}>
#CSC = #sparse_tensor.encoding<{map = (i, j) -> (j : dense, i : compressed), crdWidth = 32}>
#COO = #sparse_tensor.encoding<{map = (i, j) -> (i : compressed(nonunique), j : singleton)}>
#List = #sparse_tensor.encoding<{map = (i) -> (i : compressed)}>
!Rows = tensor<2x3xi32, #CSR>
!Columns = tensor<2x3xi32, #CSC>
#ij = affine_map<(i, j) -> (i, j)>
#each = {indexing_maps = [#ij, #ij], iterator_types = ["parallel", "parallel"]}
#pairs = {indexing_maps = [#ij, #ij, #ij], iterator_types = ["parallel", "parallel"]}
#rows = {indexing_maps = [#ij, affine_map<(i, j) -> (i)>], iterator_types = ["parallel", "reduction"]}

func.func private @a() -> !Rows {
  %a = arith.constant sparse<[[1, 2], [0, 0], [0, 2]], [-3, 1, 2]> : !Rows
  return %a : !Rows
}

func.func private @b() -> !Columns {
  %dense = arith.constant dense<[[0, 5, 6], [7, 0, 0]]> : tensor<2x3xi32>
  %b = sparse_tensor.convert %dense : tensor<2x3xi32> to !Columns
  return %b : !Columns
}

func.func @moves() -> (tensor<6xi32, #List>, tensor<4x3xi32, #COO>, tensor<2xi32, #List>,
                       tensor<2x4xi32, #CSR>, i32) {
  %c1 = arith.constant 1 : index
  %c2 = arith.constant 2 : index
  %nine = arith.constant 9 : i32
  %a = call @a() : () -> !Rows
  %b = call @b() : () -> !Columns
  // MOVES: [0, 5, 6, 7, 0, 0]
  %flat = tensor.collapse_shape %b [[0, 1]] : !Columns into tensor<6xi32, #List>
  // MOVES:      [1, 0, 2],
  // MOVES-NEXT: [0, 0, -3],
  // MOVES-NEXT: [0, 5, 6],
  // MOVES-NEXT: [7, 0, 0]
  %both = sparse_tensor.concatenate %a, %b {dimension = 0 : index}
      : !Rows, !Columns to tensor<4x3xi32, #COO>
  // MOVES: [5, 7]
  %odd = tensor.extract_slice %flat[1] [2] [2] : tensor<6xi32, #List> to tensor<2xi32, #List>
  // MOVES:      [9, 1, 0, 2],
  // MOVES-NEXT: [9, 0, 0, -3]
  %wider = tensor.pad %a low[0, 1] high[0, 0] {
  ^bb0(%i: index, %j: index):
    tensor.yield %nine : i32
  } : !Rows to tensor<2x4xi32, #CSR>
  // MOVES: i32 = -3
  %corner = tensor.extract %a[%c1, %c2] : !Rows
  return %flat, %both, %odd, %wider, %corner
      : tensor<6xi32, #List>, tensor<4x3xi32, #COO>, tensor<2xi32, #List>, tensor<2x4xi32, #CSR>, i32
}

// OUTSIDE: a coordinate of level 1 is out of range
func.func @assembled(%last: index) -> tensor<2x3xi32, #COO> {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %positions = arith.constant dense<[0, 3]> : tensor<2xindex>
  %places = tensor.from_elements %c0, %c1, %c0, %c1, %c1, %last, %c0, %c0 : tensor<4x2xindex>
  %values = arith.constant dense<[1, 2, 4, 8]> : tensor<4xi32>
  %s = sparse_tensor.assemble (%positions, %places), %values
      : (tensor<2xindex>, tensor<4x2xindex>), tensor<4xi32> to tensor<2x3xi32, #COO>
  return %s : tensor<2x3xi32, #COO>
}

func.func @arrays() -> (tensor<3x2xindex>, tensor<3xi32>, index, index, i32, i32) {
  %c0 = arith.constant 0 : index
  %c2 = arith.constant 2 : index
  %zero = arith.constant 0 : i32
  %s = call @assembled(%c2) : (index) -> tensor<2x3xi32, #COO>
  %for_positions = tensor.empty() : tensor<2xindex>
  %for_places = arith.constant dense<9> : tensor<3x2xindex>
  %for_values = arith.constant dense<9> : tensor<3xi32>
  // ARRAYS:      [0, 1],
  // ARRAYS-NEXT: [1, 2],
  // ARRAYS-NEXT: [9, 9]
  // ARRAYS:      [3, 4, 9]
  // ARRAYS-NEXT: index = 4
  %positions, %places, %values, %lengths:3 = sparse_tensor.disassemble %s : tensor<2x3xi32, #COO>
      out_lvls(%for_positions, %for_places : tensor<2xindex>, tensor<3x2xindex>)
      out_vals(%for_values : tensor<3xi32>)
      -> (tensor<2xindex>, tensor<3x2xindex>), tensor<3xi32>, (index, index), index
  // ARRAYS-NEXT: index = 3
  %b = call @b() : () -> !Columns
  %count = sparse_tensor.number_of_entries %b : !Columns
  // ARRAYS-NEXT: i32 = 7
  %stored = sparse_tensor.values %b : !Columns to memref<?xi32>
  %first = memref.load %stored[%c0] : memref<?xi32>
  // ARRAYS-NEXT: i32 = 756
  %digits = sparse_tensor.foreach in %b init(%zero) : !Columns, i32 -> i32 do {
  ^bb0(%i: index, %j: index, %digit: i32, %number: i32):
    %ten = arith.constant 10 : i32
    %shifted = arith.muli %number, %ten : i32
    %next = arith.addi %shifted, %digit : i32
    sparse_tensor.yield %next : i32
  }
  return %places, %values, %lengths#1, %count, %first, %digits
      : tensor<3x2xindex>, tensor<3xi32>, index, index, i32, i32
}

func.func @presence() -> (!Rows, !Rows, index, tensor<2xi32>, tensor<2xi32>) {
  %zero = arith.constant 0 : i32
  %lowest = arith.constant -100 : i32
  %a = call @a() : () -> !Rows
  %b = call @b() : () -> !Columns
  %none = tensor.empty() : !Rows
  // PRESENCE:      [1, 0, 12],
  // PRESENCE-NEXT: [0, 0, -3]
  %left = linalg.generic #pairs ins(%a, %b : !Rows, !Columns) outs(%none : !Rows) {
  ^bb0(%x: i32, %y: i32, %unused: i32):
    %z = sparse_tensor.binary %x, %y : i32, i32 to i32 overlap = {
    ^bb0(%p: i32, %q: i32):
      %product = arith.muli %p, %q : i32
      sparse_tensor.yield %product : i32
    } left = identity right = {}
    linalg.yield %z : i32
  } -> !Rows
  // PRESENCE:      [0, -100, 0],
  // PRESENCE-NEXT: [-100, -100, 0]
  %holes = linalg.generic #each ins(%a : !Rows) outs(%none : !Rows) {
  ^bb0(%x: i32, %unused: i32):
    %z = sparse_tensor.unary %x : i32 to i32 present = {} absent = {
      sparse_tensor.yield %lowest : i32
    }
    linalg.yield %z : i32
  } -> !Rows
  // PRESENCE-NEXT: index = 2
  %positive = linalg.generic #each ins(%a : !Rows) outs(%none : !Rows) {
  ^bb0(%x: i32, %unused: i32):
    %z = sparse_tensor.select %x : i32 {
    ^bb0(%p: i32):
      %keep = arith.cmpi sgt, %p, %zero : i32
      sparse_tensor.yield %keep : i1
    }
    linalg.yield %z : i32
  } -> !Rows
  %count = sparse_tensor.number_of_entries %positive : !Rows
  // The first maximum is of the entries, and the second also of the zeros.
  // PRESENCE: [2, -3]
  // PRESENCE: [2, 0]
  %start = tensor.splat %lowest : tensor<2xi32>
  %stored = linalg.generic #rows ins(%a : !Rows) outs(%start : tensor<2xi32>) {
  ^bb0(%x: i32, %best: i32):
    %z = sparse_tensor.reduce %best, %x, %lowest : i32 {
    ^bb0(%p: i32, %q: i32):
      %larger = arith.maxsi %p, %q : i32
      sparse_tensor.yield %larger : i32
    }
    linalg.yield %z : i32
  } -> tensor<2xi32>
  %all = linalg.reduce { arith.maxsi } ins(%a : !Rows) outs(%start : tensor<2xi32>) dimensions = [1]
  return %left, %holes, %count, %stored, %all : !Rows, !Rows, index, tensor<2xi32>, tensor<2xi32>
}

// Upstream's way to write a sampled product: it adds to the entries it finds.
// IN-PLACE:      [8, 0, 9],
// IN-PLACE-NEXT: [0, 0, 27]
// IN-PLACE:      index = 3
func.func @in_place() -> (!Rows, index) {
  %zero = arith.constant 0 : i32
  %a = call @a() : () -> !Rows
  %terms = arith.constant dense<[[3, 4], [10, 20]]> : tensor<2x2xi32>
  %sums = linalg.generic {
      indexing_maps = [affine_map<(i, j, k) -> (i, k)>, affine_map<(i, j, k) -> (i, j)>],
      iterator_types = ["parallel", "parallel", "reduction"]}
      ins(%terms : tensor<2x2xi32>) outs(%a : !Rows) {
  ^bb0(%term: i32, %sum: i32):
    %sampled = sparse_tensor.unary %sum : i32 to i32 present = {
    ^bb0(%unused: i32):
      sparse_tensor.yield %term : i32
    } absent = {}
    %next = sparse_tensor.reduce %sum, %sampled, %zero : i32 {
    ^bb0(%p: i32, %q: i32):
      %total = arith.addi %p, %q : i32
      sparse_tensor.yield %total : i32
    }
    linalg.yield %next : i32
  } -> !Rows
  %count = sparse_tensor.number_of_entries %sums : !Rows
  return %sums, %count : !Rows, index
}

// A loop whose tensor gains entries, and two that it swaps.
// CARRIED:      [2, 5, 10],
// CARRIED-NEXT: [7, 0, -6]
func.func @carried(%steps: index) -> !Rows {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %a = call @a() : () -> !Rows
  %columns = call @b() : () -> !Columns
  %b = sparse_tensor.convert %columns : !Columns to !Rows
  %none = tensor.empty() : !Rows
  %last:3 = scf.for %step = %c0 to %steps step %c1 iter_args(%sum = %none, %x = %a, %y = %b)
      -> (!Rows, !Rows, !Rows) {
    %next = arith.addi %sum, %x : !Rows
    scf.yield %next, %y, %x : !Rows, !Rows, !Rows
  }
  return %last#0 : !Rows
}
