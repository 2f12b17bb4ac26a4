// Each thread has a 4x4 tile of the result, as a vector.
!a = memref<${size}x${size}xf32>
!b = memref<${size}x${size}xf32>
!c = memref<${size}x${size}xf32>

func.func private @kernel(%a: !a, %b: !b, %c: !c) {
  %c0 = arith.constant 0 : index
  %c4 = arith.constant 4 : index
  %size = arith.constant $size : index
  %zero = arith.constant 0.0 : f32
  scf.forall (%y, %x) in ($tiles, $tiles) {
    scf.forall (%ty, %tx) in (16, 16) {
      %row = affine.apply affine_map<(b, t) -> (b * 64 + t * 4)>(%y, %ty)
      %column = affine.apply affine_map<(b, t) -> (b * 64 + t * 4)>(%x, %tx)
      %start = vector.transfer_read %c[%row, %column], %zero {in_bounds = [true, true]} : !c, vector<4x4xf32>
      %sums = scf.for %k = %c0 to %size step %c4 iter_args(%sum = %start) -> vector<4x4xf32> {
        %lhs = vector.transfer_read %a[%row, %k], %zero {in_bounds = [true, true]} : !a, vector<4x4xf32>
        %rhs = vector.transfer_read %b[%k, %column], %zero {in_bounds = [true, true]} : !b, vector<4x4xf32>
        %next = vector.contract {
          indexing_maps = [affine_map<(m, n, k) -> (m, k)>, affine_map<(m, n, k) -> (k, n)>, affine_map<(m, n, k) -> (m, n)>],
          iterator_types = ["parallel", "parallel", "reduction"]
        } %lhs, %rhs, %sum : vector<4x4xf32>, vector<4x4xf32> into vector<4x4xf32>
        scf.yield %next : vector<4x4xf32>
      }
      vector.transfer_write %sums, %c[%row, %column] {in_bounds = [true, true]} : vector<4x4xf32>, !c
    } {mapping = [#gpu.thread<y>, #gpu.thread<x>]}
  } {mapping = [#gpu.block<y>, #gpu.block<x>]}
  return
}
