func.func @twice(%x: tensor<?x?xf32>) -> tensor<?x?xf32> {
  %y = arith.addf %x, %x : tensor<?x?xf32>
  return %y : tensor<?x?xf32>
}

// a * b * b, which needs a temporary.
func.func @chain(%a: tensor<?x?xf32>, %b: tensor<?x?xf32>) -> tensor<?x?xf32> {
  %zero = arith.constant 0.0 : f32
  %zeros = linalg.fill ins(%zero : f32) outs(%a : tensor<?x?xf32>) -> tensor<?x?xf32>
  %ab = linalg.matmul ins(%a, %b : tensor<?x?xf32>, tensor<?x?xf32>)
      outs(%zeros : tensor<?x?xf32>) -> tensor<?x?xf32>
  %abb = linalg.matmul ins(%ab, %b : tensor<?x?xf32>, tensor<?x?xf32>)
      outs(%zeros : tensor<?x?xf32>) -> tensor<?x?xf32>
  return %abb : tensor<?x?xf32>
}

func.func @add_weights(%out: memref<3xf32>, %x: memref<3xf32>) {
  %weights = memref.get_global @weights : memref<3xf32>
  linalg.add ins(%x, %weights : memref<3xf32>, memref<3xf32>) outs(%out : memref<3xf32>)
  return
}
memref.global "private" constant @weights : memref<3xf32> = dense<[10.0, 20.0, 30.0]>

func.func @scalars(%n: i32, %x: f64, %flag: i1, %v: vector<2xi16>) -> (f64, i1, vector<2xi16>) {
  %float = arith.sitofp %n : i32 to f64
  %power = math.powf %x, %float : f64
  %true = arith.constant true
  %not = arith.xori %flag, %true : i1
  %sum = arith.addi %v, %v : vector<2xi16>
  return %power, %not, %sum : f64, i1, vector<2xi16>
}

func.func @copies(%buffer: memref<3xf32>) -> (tensor<3xf32>, tensor<3xf32>) {
  %x = bufferization.to_tensor %buffer restrict : memref<3xf32> to tensor<3xf32>
  return %x, %x : tensor<3xf32>, tensor<3xf32>
}
