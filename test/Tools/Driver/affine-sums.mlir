// Upstream's parser would make a remainder of each of the first four.
// RUN: raddle compile %s --emit input -o - | FileCheck %s

// CHECK-DAG: (d0) -> (d0 + (d0 floordiv 4) * 4 - 1)>
// CHECK-DAG: (d0) -> (d0 + (d0 floordiv 5) * 5 + 1)>
// CHECK-DAG: (d0)[s0] -> (d0 + (d0 floordiv s0) * s0 - 1)>
// CHECK-DAG: (d0) -> (d0 + (d0 floordiv 6) * 6 - 1)>
// CHECK-DAG: (d0) -> (d0 + (d0 floordiv 7 - 1) * 3)>
// CHECK-DAG: (d0) -> (d0 mod 8)>
// CHECK: "a + (b floordiv c - 1)"
func.func @main() attributes {maps = [
  affine_map<(i) -> (i + ((i floordiv 4) * 4 - 1))>,
  affine_map<(i) -> (i + 2 + (((5 * (i floordiv 5)) + -1)))>,
  affine_map<(i)[n] -> (i + ((i floordiv n) * n - 1))>,
  affine_map<(i) -> (i + // )
                     (-1 + (i floordiv 6) * 6))>,
  affine_map<(i) -> (i + ((i floordiv 7 - 1) * 3))>,
  affine_map<(i) -> (i + (-(i floordiv 8) * 8))>],
  text = "a + (b floordiv c - 1)"} {
  return
}
