// Small maps that do not wait for each other share a launch.
// DEFINE: %{check} = raddle run %s --check --stats %t.json --entry
// DEFINE: %{launches} = %python -c "import json, sys; sys.exit(len(json.load(open(sys.argv[1]))['launches']) != int(sys.argv[2]))" %t.json

// RUN: %{check} independent --input random --input random --input random
// RUN: %{launches} 1
func.func @independent(%a: tensor<7x13xf32>, %b: tensor<1031xi8>, %c: tensor<33x40xf16>)
    -> (tensor<7x13xf32>, tensor<1040xi8>, tensor<40x33xf16>) {
  %x = math.exp %a : tensor<7x13xf32>
  %y = tensor.pad %b low[4] high[5] {
  ^bb0(%i: index):
    %fill = arith.index_cast %i : index to i8
    tensor.yield %fill : i8
  } : tensor<1031xi8> to tensor<1040xi8>
  %empty = tensor.empty() : tensor<40x33xf16>
  %z = linalg.transpose ins(%c : tensor<33x40xf16>) outs(%empty : tensor<40x33xf16>) permutation = [1, 0]
  return %x, %y, %z : tensor<7x13xf32>, tensor<1040xi8>, tensor<40x33xf16>
}

// Past its own end, the shorter map neither divides nor asserts.
// RUN: %{check} shorter --input random
// RUN: %{launches} 1
func.func @shorter(%a: tensor<900xf32>) -> (tensor<5xi32>, tensor<900xf32>) {
  %empty = tensor.empty() : tensor<5xi32>
  %x = linalg.generic {indexing_maps = [affine_map<(i) -> (i)>], iterator_types = ["parallel"]} outs(%empty : tensor<5xi32>) {
  ^bb0(%unused: i32):
    %i = linalg.index 0 : index
    %at = arith.index_cast %i : index to i32
    %five = arith.constant 5 : i32
    %inside = arith.cmpi slt, %at, %five : i32
    cf.assert %inside, "past the end"
    %left = arith.subi %five, %at : i32
    %quotient = arith.divsi %five, %left : i32
    linalg.yield %quotient : i32
  } -> tensor<5xi32>
  %y = arith.negf %a : tensor<900xf32>
  return %x, %y : tensor<5xi32>, tensor<900xf32>
}

// The second map reads the first in another order, so it waits.
// RUN: %{check} dependent --input random
func.func @dependent(%a: tensor<600xf32>) -> (tensor<600xf32>, tensor<200xf32>) {
  %x = math.tanh %a : tensor<600xf32>
  %thirds = tensor.extract_slice %x[2] [200] [3] : tensor<600xf32> to tensor<200xf32>
  %y = arith.negf %thirds : tensor<200xf32>
  return %x, %y : tensor<600xf32>, tensor<200xf32>
}

// One dynamic result keeps a map apart, whichever result it is.
// RUN: %{check} partly_dynamic --input random --input random --input random:900
func.func @partly_dynamic(%a: tensor<5xf32>, %b: tensor<900xf32>, %c: tensor<?xf32>)
    -> (tensor<5xf32>, tensor<900xf32>, tensor<?xf32>) {
  %x = arith.negf %a : tensor<5xf32>
  %y:2 = linalg.generic {indexing_maps = [affine_map<(i) -> (i)>, affine_map<(i) -> (i)>], iterator_types = ["parallel"]}
      outs(%b, %c : tensor<900xf32>, tensor<?xf32>) {
  ^bb0(%first: f32, %second: f32):
    %sum = arith.addf %first, %second : f32
    %product = arith.mulf %first, %second : f32
    linalg.yield %sum, %product : f32, f32
  } -> (tensor<900xf32>, tensor<?xf32>)
  return %x, %y#0, %y#1 : tensor<5xf32>, tensor<900xf32>, tensor<?xf32>
}
