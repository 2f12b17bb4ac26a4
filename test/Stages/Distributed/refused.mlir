// RUN: raddle-opt %s --raddle-distributed=arch=sm_75 --split-input-file --verify-diagnostics -o /dev/null

!tile = vector<32x32xf32>
func.func @no_rule() {
  %c1 = arith.constant 1 : index
  %threads = arith.constant 128 : index
  gpu.launch blocks(%bx, %by, %bz) in (%gx = %c1, %gy = %c1, %gz = %c1) threads(%tx, %ty, %tz) in (%sx = %threads, %sy = %c1, %sz = %c1) {
    %tile = arith.constant dense<0.0> : !tile
    // expected-error @below {{cannot be distributed to threads}}
    %flat = vector.shape_cast %tile : !tile to vector<1024xf32>
    gpu.terminator
  } {raddle.schedule = #raddle.schedule<map, tile = [1, 1], warps = 4>}
  return
}

// -----

!tile = vector<32x32xf32>
func.func @other_chip() {
  %c1 = arith.constant 1 : index
  %threads = arith.constant 128 : index
  gpu.launch blocks(%bx, %by, %bz) in (%gx = %c1, %gy = %c1, %gz = %c1) threads(%tx, %ty, %tz) in (%sx = %threads, %sy = %c1, %sz = %c1) {
    %tile = arith.constant dense<0.0> : !tile
    // expected-error @below {{names an instruction that sm_75 lacks}}
    %square = raddle.mma "mma.m16n8k8.tf32" %tile, %tile, %tile : !tile, !tile, !tile
    %is_number = arith.cmpf ord, %square, %square : vector<32x32xf32>
    raddle.assert %is_number, "NaN" : vector<32x32xi1>
    gpu.terminator
  } {raddle.schedule = #raddle.schedule<map, tile = [1, 1], warps = 4>}
  return
}

// -----

!tile = vector<32x32xf32>
func.func @slice() {
  %c1 = arith.constant 1 : index
  %threads = arith.constant 128 : index
  gpu.launch blocks(%bx, %by, %bz) in (%gx = %c1, %gy = %c1, %gz = %c1) threads(%tx, %ty, %tz) in (%sx = %threads, %sy = %c1, %sz = %c1) {
    %tile = arith.constant dense<0.0> : !tile
    // expected-error @below {{needs a constant slice, at a multiple of its size}}
    %part = vector.extract_strided_slice %tile {offsets = [2, 0], sizes = [16, 32], strides = [1, 1]} : !tile to vector<16x32xf32>
    %is_number = arith.cmpf ord, %part, %part : vector<16x32xf32>
    raddle.assert %is_number, "NaN" : vector<16x32xi1>
    gpu.terminator
  } {raddle.schedule = #raddle.schedule<map, tile = [1, 1], warps = 4>}
  return
}

// -----

func.func @foreign() {
  %c1 = arith.constant 1 : index
  %threads = arith.constant 128 : index
  gpu.launch blocks(%bx, %by, %bz) in (%gx = %c1, %gy = %c1, %gz = %c1) threads(%tx, %ty, %tz) in (%sx = %threads, %sy = %c1, %sz = %c1) {
    %steps = vector.step : vector<32xindex>
    raddle.specialize warps [4] registers [256] {
      // expected-error @below {{uses a tile that other threads hold}}
      %twice = arith.addi %steps, %steps : vector<32xindex>
    }
    gpu.terminator
  } {raddle.schedule = #raddle.schedule<map, tile = [1, 1], warps = 4>}
  return
}

// -----

func.func @unknown_warps(%threads: index) {
  %c1 = arith.constant 1 : index
  // expected-error @below {{needs a constant number of warps for its tiles}}
  gpu.launch blocks(%bx, %by, %bz) in (%gx = %c1, %gy = %c1, %gz = %c1) threads(%tx, %ty, %tz) in (%sx = %threads, %sy = %c1, %sz = %c1) {
    %all = arith.constant dense<true> : vector<32x32xi1>
    raddle.assert %all, "false" : vector<32x32xi1>
    gpu.terminator
  } {raddle.schedule = #raddle.schedule<map, tile = [1, 1], warps = 4>}
  return
}
