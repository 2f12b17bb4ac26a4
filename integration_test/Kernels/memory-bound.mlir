// Maps and reductions on awkward sizes, against plain loops on the CPU. The sizes
// reach each variant: aligned or not, rows resident, streamed and split.
// DEFINE: %{run} = raddle run %s --check --stats %t --output %t.npy --entry
// DEFINE: %{one} = FileCheck %s --check-prefix=ONE --input-file %t
// ONE: "kernel"
// ONE-NOT: "kernel"
// ONE: "leaked_device_bytes": 0

// RUN: %{run} softmax --input random:37x100 && %{one}
// RUN: %{run} softmax --input random:5x1021 && %{one}
// RUN: %{run} softmax --input random:2x9001 && %{one}
// RUN: %{run} softmax --input random:37x100 --plain
func.func @softmax(%x: tensor<?x?xf32>) -> tensor<?x?xf32> {
  %y = linalg.softmax dimension(1) ins(%x : tensor<?x?xf32>) outs(%x : tensor<?x?xf32>) -> tensor<?x?xf32>
  return %y : tensor<?x?xf32>
}

// RUN: %{run} columns --input random:45x37 --input random:37 && %{one}
// RUN: %{run} columns --input random:3001x12 --input random:12
// RUN: FileCheck %s --check-prefix=SPLIT --input-file %t
// SPLIT: "kernel": "{{.*}}_step0"
// SPLIT: "kernel": "{{.*}}_step1"
func.func @columns(%x: tensor<?x?xi32>, %start: tensor<?xi32>) -> tensor<?xi32> {
  %y = linalg.reduce { arith.addi } ins(%x : tensor<?x?xi32>) outs(%start : tensor<?xi32>) dimensions = [0]
  return %y : tensor<?xi32>
}

// A transpose, a pad, a strided slice and a reshape leave nothing in memory.
// RUN: %{run} views --input random:3x70x41 && %{one}
func.func @views(%x: tensor<3x70x41xf16>) -> tensor<66x72xf16> {
  %fill = arith.constant -2.0 : f16
  %e = tensor.empty() : tensor<3x41x70xf16>
  %turned = linalg.transpose ins(%x : tensor<3x70x41xf16>) outs(%e : tensor<3x41x70xf16>) permutation = [0, 2, 1]
  %padded = tensor.pad %turned low[0, 2, 1] high[0, 1, 1] {
  ^bb0(%i: index, %j: index, %k: index):
    tensor.yield %fill : f16
  } : tensor<3x41x70xf16> to tensor<3x44x72xf16>
  %odd = tensor.extract_slice %padded[0, 1, 0] [3, 22, 72] [1, 2, 1] : tensor<3x44x72xf16> to tensor<3x22x72xf16>
  %rows = tensor.collapse_shape %odd [[0, 1], [2]] : tensor<3x22x72xf16> into tensor<66x72xf16>
  %y = arith.negf %rows : tensor<66x72xf16>
  return %y : tensor<66x72xf16>
}

// Dead lanes assert nothing, and a live one is stopped before it reads.
// RUN: %{run} lookup --input random:131 --input random:131 && %{one}
// RUN: not raddle run %s --entry lookup --input random:130 --input random:131 2>&1 | FileCheck %s --check-prefix=FAILED
// FAILED: memory-bound.mlir:[[@LINE+9]]{{.*}}past the table
func.func @lookup(%table: tensor<?xf32>, %like: tensor<?xf32>) -> tensor<?xf32> {
  %c0 = arith.constant 0 : index
  %size = tensor.dim %table, %c0 : tensor<?xf32>
  %y = linalg.generic {indexing_maps = [affine_map<(i) -> (i)>], iterator_types = ["parallel"]}
      outs(%like : tensor<?xf32>) {
  ^bb0(%unused: f32):
    %i = linalg.index 0 : index
    %inside = arith.cmpi ult, %i, %size : index
    cf.assert %inside, "past the table"
    %v = tensor.extract %table[%i] : tensor<?xf32>
    linalg.yield %v : f32
  } -> tensor<?xf32>
  return %y : tensor<?xf32>
}

// A pad whose body has a region takes the plain route.
// RUN: %{run} checkerboard --input random:5x3 && %{one}
func.func @checkerboard(%x: tensor<?x3xf32>) -> tensor<?x7xf32> {
  %y = tensor.pad %x low[1, 3] high[2, 1] {
  ^bb0(%i: index, %j: index):
    %sum = arith.addi %i, %j : index
    %odd = arith.index_cast %sum : index to i1
    %shade = scf.if %odd -> f32 {
      %distance = arith.index_cast %sum : index to i32
      %far = arith.sitofp %distance : i32 to f32
      %light = math.sqrt %far : f32
      scf.yield %light : f32
    } else {
      %dark = arith.constant -1.0 : f32
      scf.yield %dark : f32
    }
    tensor.yield %shade : f32
  } : tensor<?x3xf32> to tensor<?x7xf32>
  return %y : tensor<?x7xf32>
}

// One size is zero, and another dynamic.
// RUN: %{run} nothing --input random:0x5
func.func @nothing(%x: tensor<0x?xf32>) -> tensor<0x?xf32> {
  %y = arith.negf %x : tensor<0x?xf32>
  return %y : tensor<0x?xf32>
}
