// RUN: raddle-opt %s --raddle-mark-roundings | FileCheck %s

// CHECK-LABEL: @gelu(
// CHECK: math.erf %{{.*}} {raddle.coarse}
func.func @gelu(%x: f32) -> bf16 {
  %one = arith.constant 1.0 : f32
  %e = math.erf %x : f32
  %sum = arith.addf %e, %one : f32
  %y = arith.mulf %x, %sum : f32
  %narrow = arith.truncf %y : f32 to bf16
  return %narrow : bf16
}

// A difference may cancel, another reader sees all the digits, and a
// comparison shows the last one.
// CHECK-LABEL: @near_misses(
// CHECK-NOT: raddle.coarse
func.func @near_misses(%x: f32, %h: f16) -> (f16, f16, f32, i1) {
  %log = math.log %x : f32
  %gap = arith.subf %log, %x : f32
  %a = arith.truncf %gap : f32 to f16
  %tanh = math.tanh %x : f32
  %b = arith.truncf %tanh : f32 to f16
  %erf = math.erf %h : f16
  %less = arith.cmpf olt, %erf, %h : f16
  return %a, %b, %tanh, %less : f16, f16, f32, i1
}
