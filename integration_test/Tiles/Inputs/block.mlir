// One block, which reads a 16x96 tile and writes another.

!flat = memref<?xi32, #gpu.address_space<global>>
!tile = vector<16x96xi32>
!places = vector<16x96xindex>
!mask = vector<16x96xi1>

func.func @main(%y: !flat, %x: !flat, %flag: i1) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %threads = arith.constant 128 : index
  gpu.launch blocks(%bx, %by, %bz) in (%gx = %c1, %gy = %c1, %gz = %c1)
      threads(%tx, %ty, %tz) in (%sx = %threads, %sy = %c1, %sz = %c1) {
    %across = vector.step : vector<96xindex>
    %columns = vector.broadcast %across : vector<96xindex> to !places
    %down = vector.step : vector<16xindex>
    %pitch = arith.constant dense<96> : vector<16xindex>
    %starts = arith.muli %down, %pitch : vector<16xindex>
    %first = vector.shape_cast %starts : vector<16xindex> to vector<16x1xindex>
    %rows = vector.broadcast %first : vector<16x1xindex> to !places
    %places = arith.addi %rows, %columns : !places
    %all = arith.constant dense<true> : !mask
    %fill = ub.poison : !tile
    %loaded = vector.gather %x[%c0] [%places], %all, %fill : !flat, !places, !mask, !tile into !tile
    %tile = raddle.anchor %loaded ANCHOR : !tile
    BODY
    vector.scatter %y[%c0] [%places], %all, %result : !flat, !places, !mask, !tile
    gpu.terminator
  } {raddle.schedule = #raddle.schedule<map, tile = [1, 1], warps = 4>}
  return
}
