# A function may have a name that the runtime, libm or a stage uses too.
# RUN: rm -rf %t && mkdir %t && cd %t && %python %s

import math
import subprocess
from pathlib import Path

import numpy as np
import raddle

NAMES = [
    *("raddleRtAllocate", "raddleRtLaunch", "raddleRtCheckStack", "raddleWidenFloat"),
    *("raddleRtBeginResult", "raddleEntry.1", "erff", "malloc", "memrefCopy"),
    *("llvm.sqrt.f32", "__nv_erff", "kernels", "map_0", "program.raddleEntry"),
]
# Each calls the next, and itself so that it is not inlined.
COUNT = """
func.func private @"{name}"(%n: i32) -> i32 {{
  %one = arith.constant 1 : i32
  %more = arith.cmpi sgt, %n, %one : i32
  %count = scf.if %more -> i32 {{
    %less = arith.subi %n, %one : i32
    %inner = func.call @"{name}"(%less) : (i32) -> i32
    scf.yield %inner : i32
  }} else {{
    %inner = func.call @"{next}"(%n) : (i32) -> i32
    scf.yield %inner : i32
  }}
  %sum = arith.addi %count, %one : i32
  return %sum : i32
}}"""
MAIN = """
func.func private @last(%n: i32) -> i32 { return %n : i32 }
func.func @raddleEntry(%n: i32, %s: f32, %x: tensor<4xf32>) -> (i32, f32, tensor<4xf32>) {
  %count = call @raddleRtAllocate(%n) : (i32) -> i32
  %root = math.sqrt %s : f32
  %t = math.erf %root : f32
  %y = math.erf %x : tensor<4xf32>
  return %count, %t, %y : i32, f32, tensor<4xf32>
}"""
chain = zip(NAMES, [*NAMES[1:], "last"], strict=True)
Path("names.mlir").write_text(
    "".join(COUNT.format(name=name, next=after) for name, after in chain) + MAIN
)
x = np.full(4, 0.5, "f4")
np.save("x.npy", x)
outputs = [f"y{number}.npy" for number in range(3)]
command = ["raddle", "run", "names.mlir", "--check"]
command += ["--input=3", "--input=0.25", "--input=x.npy"]
subprocess.run(command + [f"--output={name}" for name in outputs], check=True)

for count, scalar, y in map(np.load, outputs), raddle.compile("names.mlir")(3, 0.25, x):
    assert count == len(NAMES) + 3
    np.testing.assert_allclose([scalar, *y], math.erf(0.5), 1e-6)
