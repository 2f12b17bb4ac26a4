// RUN: toy-opt %s --toy-lower --verify-diagnostics
// RUN: not toy-opt %s --toy-lower=stage=ptx 2>&1 | FileCheck %s
// CHECK: Raddle has no stage 'ptx'

// expected-error @below {{exists only inside a kernel}}
func.func @tile_as_an_argument(%x: tensor<8xf32, "tile">, %i: index) -> f32 {
  %element = tensor.extract %x[%i] : tensor<8xf32, "tile">
  return %element : f32
}
