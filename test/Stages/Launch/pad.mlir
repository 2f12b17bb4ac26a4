// A pad is one launch: no fill beforehand, and no copy afterwards.
// RUN: raddle-opt %s --raddle-to-bufferized=arch=sm_80 | raddle-opt --raddle-launch \
// RUN:   | FileCheck %s --implicit-check-not=gpu.launch --implicit-check-not=gpu.memcpy --implicit-check-not=vector.scatter
// RUN: raddle compile %s --arch sm_80 --emit ptx -o - | FileCheck %s --check-prefix=PTX --implicit-check-not=bra

// CHECK: gpu.launch blocks
// CHECK: vector.gather
// CHECK: vector.scatter
// CHECK: gpu.terminator

// PTX: @%p{{[0-9]+}} ld.global.nc.v4.b32
// PTX: st.global.v4.b32
func.func @main(%x: tensor<37x52xf32>, %fill: f32) -> tensor<40x64xf32> {
  %y = tensor.pad %x low[1, 4] high[2, 8] {
  ^bb0(%i: index, %j: index):
    tensor.yield %fill : f32
  } : tensor<37x52xf32> to tensor<40x64xf32>
  return %y : tensor<40x64xf32>
}
