# A reduction's kernel covers rows that are longer than those that it folds, and
# turns tiles that are larger than shared memory.
# RUN: %python %s

import subprocess
import tempfile
from pathlib import Path

import numpy as np

SUM = """
  %zero = arith.constant 0 : i64
  %none = tensor.splat %zero : tensor<33xi64>
  %sums = linalg.reduce { arith.addi } ins(%x : !rows) outs(%none : tensor<33xi64>) dimensions = [1]
"""
ADD = """
  %added = linalg.generic {indexing_maps = [affine_map<(i, j) -> (i, j)>, affine_map<(i, j) -> (i)>,
      affine_map<(i, j) -> (i, j)>], iterator_types = ["parallel", "parallel"]}
      ins(%y, %sums : !other, tensor<33xi64>) outs(%y : !other) {
  ^bb0(%element: i64, %sum: i64, %unused: i64):
    %new = arith.addi %element, %sum : i64
    linalg.yield %new : i64
  } -> !other
  return %added : !other
}
"""


def run(text, *inputs, options=()):
    with tempfile.TemporaryDirectory() as scratch:
        command = ["raddle", "run", "-", *options, f"--output={scratch}/out.npy"]
        for i, array in enumerate(inputs):
            np.save(Path(scratch, f"{i}.npy"), array)
            command.append(f"--input={scratch}/{i}.npy")
        subprocess.run(command, input=text, text=True, check=True)
        return np.load(Path(scratch, "out.npy"))


rng = np.random.default_rng(0)
x, y = rng.integers(-99, 99, (33, 4)), rng.integers(-99, 99, (33, 40))
# Only the caller knows that the rows of %x are as long as those of %fixed.
related = f"""
!rows = tensor<33x?xi64>
!other = tensor<33x40xi64>
func.func @main(%a: !rows, %fixed: tensor<33x4xi64>, %y: !other) -> !other {{
  %scaled = linalg.generic {{indexing_maps = [affine_map<(i, j, k) -> (i, j)>, affine_map<(i, j, k) -> (k, j)>,
      affine_map<(i, j, k) -> (i, j)>], iterator_types = ["parallel", "parallel", "reduction"]}}
      ins(%a, %fixed : !rows, tensor<33x4xi64>) outs(%a : !rows) {{
  ^bb0(%p: i64, %q: i64, %total: i64):
    %term = arith.muli %p, %q : i64
    %new = arith.addi %total, %term : i64
    linalg.yield %new : i64
  }} -> !rows
{SUM.replace("%x", "%scaled")}{ADD}"""
wanted = y + (x + x * x.sum(0)).sum(1, keepdims=True)
np.testing.assert_array_equal(run(related, x, x, y), wanted)

# Each of 40 columns reads the only one of a row that has its sum added.
lone = f"""
!rows = tensor<33x?xi64>
!other = !rows
func.func @main(%a: tensor<33x1xi64>, %wide: tensor<33x40xi64>) -> tensor<33x40xi64> {{
  %one = arith.constant 1 : index
  %room = tensor.empty(%one) : !rows
  %x = linalg.generic {{indexing_maps = [affine_map<(i, j) -> (i, j)>, affine_map<(i, j) -> (i, j)>],
      iterator_types = ["parallel", "parallel"]}} ins(%a : tensor<33x1xi64>) outs(%room : !rows) {{
  ^bb0(%element: i64, %unused: i64):
    %square = arith.muli %element, %element : i64
    linalg.yield %square : i64
  }} -> !rows
{SUM}{ADD.replace("%y", "%x").split("return")[0]}
  %spread = linalg.generic {{indexing_maps = [affine_map<(i, j) -> (i, 0)>, affine_map<(i, j) -> (i, j)>],
      iterator_types = ["parallel", "parallel"]}} ins(%added : !rows) outs(%wide : tensor<33x40xi64>) {{
  ^bb0(%first: i64, %old: i64):
    %product = arith.muli %first, %old : i64
    linalg.yield %product : i64
  }} -> tensor<33x40xi64>
  return %spread : tensor<33x40xi64>
}}
"""
np.testing.assert_array_equal(run(lone, x[:, :1], y), 2 * x[:, :1] ** 2 * y)

for n in 16_000, 15_000, 13_001:
    turned = f"""
!rows = tensor<33x{n}xi64>
!other = !rows
func.func @main(%a: !rows, %b: tensor<{n}x33xi64>) -> !rows {{
  %y = linalg.transpose ins(%b : tensor<{n}x33xi64>) outs(%a : !rows) permutation = [1, 0]
  %x = arith.addi %a, %y : !rows
{SUM}{ADD}"""
    a, b = rng.integers(-99, 99, (33, n)), rng.integers(-99, 99, (n, 33))
    found = run(turned, a, b, options=["--device=sim", "--arch=sm_86"])
    np.testing.assert_array_equal(found, b.T + (a + b.T).sum(1, keepdims=True))
