// RUN: raddle-opt %s --raddle-input --split-input-file --allow-unregistered-dialect --verify-diagnostics

func.func @foreign(%x: tensor<4xf32>) -> tensor<4xf32> {
  // expected-error @below {{'stablehlo.abs' is not supported; lower it first with 'stablehlo-opt --stablehlo-legalize-to-linalg'}}
  %y = "stablehlo.abs"(%x) : (tensor<4xf32>) -> tensor<4xf32>
  return %y : tensor<4xf32>
}

// -----

func.func @elided() -> tensor<4xf32> {
  %unused = arith.constant dense_resource<__elided__> : tensor<9xf32>
  // expected-error @below {{the weights '__elided__' have no data}}
  %weights = arith.constant dense_resource<__elided__> : tensor<4xf32>
  return %weights : tensor<4xf32>
}

// -----

func.func @short_weights() -> tensor<4xf32> {
  // expected-error @below {{the weights 'few' have 4 bytes, but 'tensor<4xf32>' needs 16}}
  %weights = arith.constant dense_resource<few> : tensor<4xf32>
  return %weights : tensor<4xf32>
}
{-# dialect_resources: { builtin: { few: "0x040000000000803F" } } #-}

// -----

// expected-error @below {{the type 'tensor<4xf80>' is not supported}}
func.func @wide(%x: tensor<4xf80>) -> tensor<4xf80> {
  return %x : tensor<4xf80>
}

// -----

// expected-error @below {{the unranked 'tensor<*xf32>' is not supported}}
func.func @unranked(%x: tensor<*xf32>) -> tensor<*xf32> {
  %y = math.exp %x : tensor<*xf32>
  return %y : tensor<*xf32>
}

// -----

// expected-error @below {{rank 33 is past the limit of 32}}
func.func @deep(%x: tensor<1x1x1x1x1x1x1x1x1x1x1x1x1x1x1x1x1x1x1x1x1x1x1x1x1x1x1x1x1x1x1x1x1xf32>) {
  return
}

// -----

// expected-error @below {{'vector<512x256xf32>' is past the limit of 65536 elements}}
func.func @long(%x: f32) -> vector<512x256xf32> {
  %v = vector.broadcast %x : f32 to vector<512x256xf32>
  return %v : vector<512x256xf32>
}

// -----

func.func @recursive(%m: memref<4xf32>, %again: i1) -> memref<4xf32> {
  %r = scf.if %again -> memref<4xf32> {
    %false = arith.constant false
    %same = func.call @recursive(%m, %false) : (memref<4xf32>, i1) -> memref<4xf32>
    scf.yield %same : memref<4xf32>
  } else {
    scf.yield %m : memref<4xf32>
  }
  // expected-error @below {{may return only memrefs that it allocated}}
  return %r : memref<4xf32>
}
