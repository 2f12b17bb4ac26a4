// Each block has a 64x64 tile of the result, and steps along K.
!a = memref<${size}x${size}xf16>
!b = memref<${size}x${size}xf16>
!c = memref<${size}x${size}xf32>
!rows = memref<64x32xf16, strided<[$size, 1], offset: ?>>
!columns = memref<32x64xf16, strided<[$size, 1], offset: ?>>
!tile = memref<64x64xf32, strided<[$size, 1], offset: ?>>

func.func private @kernel(%a: !a, %b: !b, %c: !c) {
  %c0 = arith.constant 0 : index
  %c32 = arith.constant 32 : index
  %size = arith.constant $size : index
  scf.forall (%y, %x) in ($tiles, $tiles) {
    %row = affine.apply affine_map<(y) -> (y * 64)>(%y)
    %column = affine.apply affine_map<(x) -> (x * 64)>(%x)
    %tile = memref.subview %c[%row, %column] [64, 64] [1, 1] : !c to !tile
    scf.for %k = %c0 to %size step %c32 {
      %lhs = memref.subview %a[%row, %k] [64, 32] [1, 1] : !a to !rows
      %rhs = memref.subview %b[%k, %column] [32, 64] [1, 1] : !b to !columns
      linalg.matmul ins(%lhs, %rhs : !rows, !columns) outs(%tile : !tile)
    }
  } {mapping = [#gpu.block<y>, #gpu.block<x>]}
  return
}
