func.func @main(%a: tensor<256x256xf32>, %b: tensor<256x256xf32>) -> tensor<256x256xf32> {
  %sum = arith.addf %a, %b : tensor<256x256xf32>
  return %sum : tensor<256x256xf32>
}
