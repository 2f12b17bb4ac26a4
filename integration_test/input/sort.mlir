// The CPU ranks each element by counting, and must agree with the kernels.
// RUN: raddle run %s --input random:5x300 --input 7 --check 2>&1 | FileCheck %s
// CHECK: check passed: the largest difference from the CPU is 0

// RUN: not raddle run %s --input random:5x3 --input 7 2>&1 | FileCheck %s --check-prefix=COUNT
func.func @main(%x: tensor<?x?xi8>, %k: index) -> (tensor<?x?xi8>, tensor<?x?xi32>) {
  %y = arith.muli %x, %x : tensor<?x?xi8>
  // COUNT: sort.mlir:[[@LINE+1]]:{{.*}} the count is more than the elements of a row
  %best, %at = raddle.sort descending %y first %k : tensor<?x?xi8> -> tensor<?x?xi8>, tensor<?x?xi32>
  return %best, %at : tensor<?x?xi8>, tensor<?x?xi32>
}
