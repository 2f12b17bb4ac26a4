// RUN: raddle-opt %s --raddle-expand-math --split-input-file --verify-diagnostics | FileCheck %s

gpu.module @kernels {
  // CHECK-LABEL: @fast_instructions
  // CHECK: "llvm.nvvm.div.full"
  // CHECK: arith.divf
  // CHECK: arith.constant 1.44269502 : f32
  // CHECK: "llvm.nvvm.ex2.approx"
  // CHECK: "llvm.nvvm.rsqrt.approx.f"
  // CHECK: arith.addf {{.*}} fastmath<contract>
  func.func @fast_instructions(%x: f32, %y: f32) -> f32 {
    %eight = arith.constant 8.0 : f32
    %a = arith.divf %x, %y : f32
    %b = arith.divf %a, %eight : f32
    %c = math.exp %b : f32
    %d = math.rsqrt %c : f32
    %e = arith.addf %d, %x : f32
    return %e : f32
  }

  // CHECK-LABEL: @doubles
  // CHECK: arith.divf
  // CHECK: llvm.call @__nv_exp(
  // CHECK: llvm.call @__nv_fmod(
  func.func @doubles(%x: f64, %y: f64) -> f64 {
    %a = arith.divf %x, %y : f64
    %b = math.exp %a : f64
    %c = arith.remf %b, %y : f64
    return %c : f64
  }

  // CHECK-LABEL: @through_f32
  // CHECK: %[[WIDE:.*]] = arith.extf %{{.*}} : bf16 to f32
  // CHECK: %[[TANH:.*]] = llvm.call @__nv_tanhf(%[[WIDE]])
  // CHECK: arith.truncf %[[TANH]] : f32 to bf16
  func.func @through_f32(%x: bf16) -> bf16 {
    %a = math.tanh %x : bf16
    return %a : bf16
  }

  // CHECK-LABEL: @small_powers
  // CHECK-COUNT-3: arith.mulf
  // CHECK-NOT: llvm.call
  // CHECK: return
  func.func @small_powers(%x: f32) -> f32 {
    %two = arith.constant 2 : i64
    %three = arith.constant 3.0 : f32
    %a = math.fpowi %x, %two : f32, i64
    %b = math.powf %a, %three : f32
    return %b : f32
  }
}

// -----

gpu.module @kernels {
  func.func @quad(%x: f128) -> f128 {
    // expected-error @below {{'arith.addf' needs a float type other than}}
    %a = arith.addf %x, %x : f128
    return %a : f128
  }
}

// -----

gpu.module @kernels {
  func.func @huge(%x: i128) -> i128 {
    // expected-error @below {{'arith.divui' takes integers of at most 64 bits on a GPU}}
    %a = arith.divui %x, %x : i128
    return %a : i128
  }
}
