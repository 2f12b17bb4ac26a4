// RUN: raddle-opt %s --raddle-check-source --split-input-file --verify-diagnostics

func.func @misspelt(%x: tensor<4xf32>) {
  // expected-error @below {{'raddle.shedule' is no attribute that a program may have; the nearest is 'raddle.schedule'}}
  %y = linalg.exp {raddle.shedule} ins(%x : tensor<4xf32>) outs(%x : tensor<4xf32>) -> tensor<4xf32>
  return
}

// -----

// expected-error @below {{the nearest is 'raddle.atomics'}}
module attributes {raddle.atomic} {}

// -----

func.func @argument(%x: f32,
    // expected-error @below {{'raddle.multiple_of' is no attribute}}
    %y: tensor<?xf32> {raddle.multiple_of = array<i64: 8>}) { return }

// -----

// expected-error @below {{'raddle.atomics' does nothing here}}
func.func private @result() -> (f32 {raddle.atomics})

// -----

// expected-error @below {{'raddle.kernel' is no attribute}}
func.func @internal() attributes {raddle.kernel} { return }

// -----

#List = #sparse_tensor.encoding<{map = (i) -> (i : compressed)}>
func.func @kind(%x: tensor<4xf32, #List>, %y: tensor<4xf32>, %sum: tensor<f32>) {
  // expected-error @below {{'raddle.atomics' takes no value}}
  %z = linalg.dot {raddle.atomics = false} ins(%x, %y : tensor<4xf32, #List>, tensor<4xf32>)
      outs(%sum : tensor<f32>) -> tensor<f32>
  return
}

// -----

func.func @text(%x: tensor<4xf32>) {
  // expected-error @below {{'raddle.schedule' must be a #raddle.schedule<...>}}
  %y = linalg.exp {raddle.schedule = "map"} ins(%x : tensor<4xf32>) outs(%x : tensor<4xf32>) -> tensor<4xf32>
  return
}

// -----

func.func @place(%x: tensor<4xf32>) {
  // expected-error @below {{'raddle.schedule' does nothing here; it goes on a dense linalg op}}
  %y = arith.negf %x {raddle.schedule = #raddle.schedule<map, tile = [1, 128], warps = 1>} : tensor<4xf32>
  return
}

// -----

// What a stage has printed keeps its marks, but may still be edited wrongly.
module attributes {raddle.staged} {
  func.func @kept() attributes {raddle.kernel} { return }
  // expected-error @below {{the nearest is 'raddle.schedule'}}
  func.func @edited() attributes {raddle.kernel, raddle.schedul} { return }
}
