// Users' tuning files hold these keys, so a kernel must keep its own.
// RUN: raddle tune %s --list --arch sm_80 | FileCheck %s

// CHECK: 2febb849fef6aa52 map_0
func.func @main(%x: tensor<9000xf32>, %y: tensor<9000xf32>) -> tensor<9000xf32> {
  %quotient = arith.divf %x, %y : tensor<9000xf32>
  %whole = math.floor %quotient : tensor<9000xf32>
  return %whole : tensor<9000xf32>
}
