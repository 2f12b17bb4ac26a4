// Each thread adds four elements of a row under a mask, which leaves out the last three columns.
!a = memref<${size}x${size}xf32>
!b = memref<${size}x${size}xf32>
!c = memref<${size}x${size}xf32>

func.func private @kernel(%a: !a, %b: !b, %c: !c) {
  %zero = arith.constant 0.0 : f32
  scf.forall (%y, %x) in ($tiles, $tiles) {
    scf.forall (%ty, %tx) in (64, 16) {
      %row = affine.apply affine_map<(b, t) -> (b * 64 + t)>(%y, %ty)
      %column = affine.apply affine_map<(b, t) -> (b * 64 + t * 4)>(%x, %tx)
      %left = affine.apply affine_map<(column) -> ($size - 3 - column)>(%column)
      %mask = vector.create_mask %left : vector<4xi1>
      %lhs = vector.transfer_read %a[%row, %column], %zero, %mask {in_bounds = [true]} : !a, vector<4xf32>
      %rhs = vector.transfer_read %b[%row, %column], %zero, %mask {in_bounds = [true]} : !b, vector<4xf32>
      %sum = arith.addf %lhs, %rhs : vector<4xf32>
      vector.transfer_write %sum, %c[%row, %column], %mask {in_bounds = [true]} : vector<4xf32>, !c
    } {mapping = [#gpu.thread<y>, #gpu.thread<x>]}
  } {mapping = [#gpu.block<y>, #gpu.block<x>]}
  return
}
