!matrix = tensor<?x?xf32>

func.func private @times(%a: !matrix, %b: !matrix) -> !matrix {
  %zero = arith.constant 0.0 : f32
  %zeros = linalg.fill ins(%zero : f32) outs(%a : !matrix) -> !matrix
  %c = linalg.matmul ins(%a, %b : !matrix, !matrix) outs(%zeros : !matrix) -> !matrix
  return %c : !matrix
}

func.func @fifth(%x: !matrix) -> !matrix {
  %x2 = call @times(%x, %x) : (!matrix, !matrix) -> !matrix
  %x3 = call @times(%x2, %x) : (!matrix, !matrix) -> !matrix
  %x4 = call @times(%x3, %x) : (!matrix, !matrix) -> !matrix
  %x5 = call @times(%x4, %x) : (!matrix, !matrix) -> !matrix
  return %x5 : !matrix
}
