// Scalar work stays on the host, in every type.
// RUN: raddle run %s --input 1e-10 --input 1.75 --input 3 --input 3 | FileCheck %s

func.func @main(%tiny: f32, %narrow: f8E4M3FN, %half: bf16, %n: i32)
    -> (f32, f8E4M3FN, bf16, i32, f32) {
  // CHECK: {{^}}3{{$}}
  vector.print %n : i32
  // By exp(x) - 1 this would be zero.
  // CHECK: result 0: f32 = 1e-10
  %grown = math.expm1 %tiny : f32
  // 3.0625 rounds to 3.
  // CHECK: result 1: f8E4M3FN = 3{{$}}
  %square = arith.mulf %narrow, %narrow : f8E4M3FN
  // CHECK: result 2: bf16 = 0.333984
  %one = arith.constant 1.0 : bf16
  %third = arith.divf %one, %half : bf16
  // CHECK: result 3: i32 = 27
  %power = math.ipowi %n, %n : i32
  // CHECK: result 4: f32 = 0.9866
  %wide = arith.extf %narrow : f8E4M3FN to f32
  %erf = math.erf %wide : f32
  return %grown, %square, %third, %power, %erf : f32, f8E4M3FN, bf16, i32, f32
}
