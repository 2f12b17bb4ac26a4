// RUN: raddle-opt %s --raddle-assign-layouts | FileCheck %s --check-prefix=LAYOUTS --implicit-check-not=raddle.anchor --implicit-check-not=raddle.convert_layout
// RUN: raddle-opt %s --raddle-distributed | FileCheck %s --check-prefix=THREADS

!flat = memref<?xf32, #gpu.address_space<global>>
!tile = vector<32x32xf32>
!places = vector<32x32xindex>
!mask = vector<32x32xi1>

// LAYOUTS-DAG: #[[ROWS:layout[0-9]*]] = #raddle.layout<[32, 32], registers = {{.}}[0, 1], [0, 2], [16, 0]], lanes = {{.}}[0, 4], [0, 8], [0, 16], [1, 0], [2, 0]], warps = {{.}}[4, 0], [8, 0]]>
// LAYOUTS-DAG: #[[COLUMNS:layout[0-9]*]] = #raddle.layout<[32, 32], registers = {{.}}[1, 0], [2, 0], [0, 16]], lanes = {{.}}[4, 0], [8, 0], [16, 0], [0, 1], [0, 2]], warps = {{.}}[0, 4], [0, 8]]>

// A transpose is one conversion, with coalesced accesses on both sides.
// LAYOUTS-LABEL: @transpose(
// LAYOUTS: %[[LOADED:.*]] = vector.gather {{.*}} {raddle.layout = #[[ROWS]]}
// LAYOUTS: raddle.convert_layout %[[LOADED]] : vector<32x32xf32> from #[[ROWS]] to #[[COLUMNS]]
// THREADS-LABEL: @transpose(
// THREADS-COUNT-2: raddle.load {{.*}} : vector<4xi32>
// THREADS: llvm.store
// THREADS: gpu.barrier
// THREADS: llvm.load
// THREADS-COUNT-2: raddle.store {{.*}} : vector<4xi32>
func.func @transpose(%x: !flat, %y: !flat) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %threads = arith.constant 128 : index
  gpu.launch blocks(%bx, %by, %bz) in (%gx = %c1, %gy = %c1, %gz = %c1) threads(%tx, %ty, %tz) in (%sx = %threads, %sy = %c1, %sz = %c1) {
    %across = vector.step : vector<32xindex>
    %columns = vector.broadcast %across : vector<32xindex> to !places
    %pitch = arith.constant dense<32> : vector<32xindex>
    %starts = arith.muli %across, %pitch : vector<32xindex>
    %first = vector.shape_cast %starts : vector<32xindex> to vector<32x1xindex>
    %rows = vector.broadcast %first : vector<32x1xindex> to !places
    %places = arith.addi %rows, %columns : !places
    %all = arith.constant dense<true> : !mask
    %fill = ub.poison : !tile
    %loaded = vector.gather %x[%c0] [%places], %all, %fill : !flat, !places, !mask, !tile into !tile
    %tile = raddle.anchor %loaded along 1 by 4 : !tile
    %turned = vector.transpose %tile, [1, 0] : !tile to !tile
    %stored = raddle.anchor %turned along 1 by 4 : !tile
    vector.scatter %y[%c0] [%places], %all, %stored : !flat, !places, !mask, !tile
    gpu.terminator
  } {raddle.schedule = #raddle.schedule<map, tile = [1, 1], warps = 4>}
  return
}

// Positions are computed again in each layout. Only data is converted.
// LAYOUTS-LABEL: @rematerialise(
// LAYOUTS-COUNT-2: arith.addi {{.*}} : vector<32x32xindex>
// LAYOUTS: raddle.convert_layout {{.*}} : vector<32x32xf32>
func.func @rematerialise(%x: !flat, %y: !flat) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %threads = arith.constant 128 : index
  gpu.launch blocks(%bx, %by, %bz) in (%gx = %c1, %gy = %c1, %gz = %c1) threads(%tx, %ty, %tz) in (%sx = %threads, %sy = %c1, %sz = %c1) {
    %across = vector.step : vector<32xindex>
    %columns = vector.broadcast %across : vector<32xindex> to !places
    %pitch = arith.constant dense<32> : vector<32xindex>
    %starts = arith.muli %across, %pitch : vector<32xindex>
    %first = vector.shape_cast %starts : vector<32xindex> to vector<32x1xindex>
    %rows = vector.broadcast %first : vector<32x1xindex> to !places
    %places = arith.addi %rows, %columns : !places
    %all = arith.constant dense<true> : !mask
    %fill = ub.poison : !tile
    %loaded = vector.gather %x[%c0] [%places], %all, %fill : !flat, !places, !mask, !tile into !tile
    %tile = raddle.anchor %loaded along 1 by 4 : !tile
    %stored = raddle.anchor %tile along 0 by 1 : !tile
    vector.scatter %y[%c0] [%places], %all, %stored : !flat, !places, !mask, !tile
    gpu.terminator
  } {raddle.schedule = #raddle.schedule<map, tile = [1, 1], warps = 4>}
  return
}

// A branch's result lives where one side leaves it, and the other side converts.
// LAYOUTS-LABEL: @branch(
// LAYOUTS: raddle.convert_layout
// LAYOUTS-NEXT: scf.if
// LAYOUTS: } else {
// LAYOUTS: raddle.convert_layout {{.*}} to #[[ROWS]]
// THREADS-LABEL: @branch(
// THREADS: scf.if %arg2 -> (f32, f32, f32, f32, f32, f32, f32, f32)
func.func @branch(%x: !flat, %y: !flat, %flag: i1) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %threads = arith.constant 128 : index
  gpu.launch blocks(%bx, %by, %bz) in (%gx = %c1, %gy = %c1, %gz = %c1) threads(%tx, %ty, %tz) in (%sx = %threads, %sy = %c1, %sz = %c1) {
    %across = vector.step : vector<32xindex>
    %columns = vector.broadcast %across : vector<32xindex> to !places
    %pitch = arith.constant dense<32> : vector<32xindex>
    %starts = arith.muli %across, %pitch : vector<32xindex>
    %first = vector.shape_cast %starts : vector<32xindex> to vector<32x1xindex>
    %rows = vector.broadcast %first : vector<32x1xindex> to !places
    %places = arith.addi %rows, %columns : !places
    %all = arith.constant dense<true> : !mask
    %fill = ub.poison : !tile
    %loaded = vector.gather %x[%c0] [%places], %all, %fill : !flat, !places, !mask, !tile into !tile
    %tile = raddle.anchor %loaded along 1 by 4 : !tile
    %chosen = scf.if %flag -> !tile {
      scf.yield %tile : !tile
    } else {
      %other = raddle.anchor %tile along 0 by 1 : !tile
      %negated = arith.negf %other : !tile
      scf.yield %negated : !tile
    }
    vector.scatter %y[%c0] [%places], %all, %chosen : !flat, !places, !mask, !tile
    gpu.terminator
  } {raddle.schedule = #raddle.schedule<map, tile = [1, 1], warps = 4>}
  return
}

// Eight lanes share a row, so a pair takes three rounds of two shuffles in each
// of a thread's two rows, and no shared memory.
// THREADS-LABEL: @pairs(
// THREADS-COUNT-12: nvvm.shfl.sync bfly
// THREADS-NOT: nvvm.shfl
// THREADS-NOT: gpu.barrier
// THREADS: gpu.terminator
func.func @pairs(%x: !flat, %y: !flat) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %threads = arith.constant 128 : index
  gpu.launch blocks(%bx, %by, %bz) in (%gx = %c1, %gy = %c1, %gz = %c1) threads(%tx, %ty, %tz) in (%sx = %threads, %sy = %c1, %sz = %c1) {
    %across = vector.step : vector<32xindex>
    %columns = vector.broadcast %across : vector<32xindex> to !places
    %pitch = arith.constant dense<32> : vector<32xindex>
    %starts = arith.muli %across, %pitch : vector<32xindex>
    %first = vector.shape_cast %starts : vector<32xindex> to vector<32x1xindex>
    %rows = vector.broadcast %first : vector<32x1xindex> to !places
    %places = arith.addi %rows, %columns : !places
    %all = arith.constant dense<true> : !mask
    %fill = ub.poison : !tile
    %loaded = vector.gather %x[%c0] [%places], %all, %fill : !flat, !places, !mask, !tile into !tile
    %tile = raddle.anchor %loaded along 1 by 4 : !tile
    %ends:2 = raddle.reduce %tile, %tile along [1] : !tile, !tile -> vector<32x1xf32>, vector<32x1xf32> {
    ^bb0(%low: f32, %high: f32, %other_low: f32, %other_high: f32):
      %least = arith.minimumf %low, %other_low : f32
      %greatest = arith.maximumf %high, %other_high : f32
      raddle.yield %least, %greatest : f32, f32
    }
    %range = arith.subf %ends#1, %ends#0 : vector<32x1xf32>
    %ranges = vector.broadcast %range : vector<32x1xf32> to !tile
    %stored = raddle.anchor %ranges along 1 by 4 : !tile
    vector.scatter %y[%c0] [%places], %all, %stored : !flat, !places, !mask, !tile
    gpu.terminator
  } {raddle.schedule = #raddle.schedule<map, tile = [1, 1], warps = 4>}
  return
}
