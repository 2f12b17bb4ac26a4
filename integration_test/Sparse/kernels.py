# The scheduled kernels against SciPy, and what their counters must show.
# REQUIRES: scipy
# RUN: %python %s %t %examples

import sys
from pathlib import Path

import numpy as np
import scipy.io
import scipy.sparse as sp
from harness import attempt, folder, run

rng = np.random.default_rng(0)


def draw(*shape, dtype="f4"):
    return rng.integers(-3, 4, shape).astype(dtype)


def skewed(rows, columns, rest):
    """One full row, among short and empty ones."""
    chance = rng.choice([0, rest], (rows, 1))
    chance[rows // 3] = 1
    values = rng.choice([-1, 1, 2], (rows, columns)).astype("f4")
    return sp.csr_array(values * (rng.random((rows, columns)) < chance))


def product(op, a, b, c, attributes=""):
    return f"""func.func @main(%a: {a}, %b: {b}, %c: {c}) -> {c} {{
      %d = linalg.{op} {attributes} ins(%a, %b : {a}, {b}) outs(%c : {c}) -> {c}
      return %d : {c}
    }}"""


def expect(stats, *opcodes, launches, longest_warp=None):
    assert len(stats["launches"]) <= launches, stats["launches"]
    used = {name for launch in stats["launches"] for name in launch["opcodes"]}
    for opcode in opcodes:
        assert any(name.startswith(opcode) for name in used), (opcode, used)
    assert any(name.startswith(("atom", "red")) for name in used) == ("atom" in opcodes)
    longest = sum(launch["longest_warp_instructions"] for launch in stats["launches"])
    assert longest <= (longest_warp or longest), longest
    assert not any(launch["local_bytes"] for launch in stats["launches"])


VECTOR, MATRIX = "tensor<?xf32>", "tensor<?x?xf32>"


def sparse(name, element="f32"):
    return f"tensor<?x?x{element}, #{name}>"


# A row of 140,000 entries spans two groups of tiles.
a, x, y = skewed(9, 140_000, 0.01), draw(140_000), draw(9)
stats = run(product("matvec", sparse("CSR"), VECTOR, VECTOR), [a, x, y], [a @ x + y])
expect(stats, launches=4, longest_warp=5000)

a = skewed(70, 9000, 0.002)
for width, opcode in ((8, "ld.global.v"), (3, "ld.global")):
    x, y = draw(9000, width), draw(70, width)
    text = product("matmul", sparse("CSR"), MATRIX, MATRIX)
    expect(run(text, [a, x, y], [a @ x + y]), opcode, launches=4, longest_warp=12000)

# The sparse operand on the right, sorted by column or added with atomics.
a, x, y = skewed(45, 300, 0.1), draw(6, 45), draw(6, 300)
text = product("matmul", MATRIX, sparse("CSR"), MATRIX)
expect(run(text, [x, a, y], [x @ a + y]), launches=30)
text = product("matmul", MATRIX, sparse("CSR"), MATRIX, "{raddle.atomics}")
expect(run(text, [x, a, y], [x @ a + y]), "atom", launches=6)

blocks = np.kron(skewed(5, 20, 0.3).toarray() != 0, np.ones((16, 32), "f4"))
a = draw(80, 640) * blocks
for width in (40, 13):
    x, y = draw(640, width, dtype="f2"), draw(80, width)
    text = product("matmul", sparse("BSR", "f16"), "tensor<?x?xf16>", MATRIX)
    stats = run(text, [sp.csr_array(a), x, y], [a @ x + y], "--arch=sm_80")
    expect(stats, "mma.sync", launches=3)
text = product(
    "matmul", "tensor<8x64xbf16>", "tensor<64x64xbf16, #BSC>", "tensor<8x64xf32>"
)
stats = run(text, ["random"] * 3, [], "--check", "--arch=sm_80")
expect(stats, "mma.sync", launches=6)

# The example's epilogue costs no launch.
a, inputs = skewed(90, 90, 0.1), [draw(90, 48), draw(48, 32), draw(32)]
text = (Path(sys.argv[2]) / "graph_layer.mlir").read_text().replace("#CSR", "#Own")
layer = np.maximum(a @ (inputs[0] @ inputs[1]) + inputs[2], 0)
expect(run(text, [a, *inputs], [layer]), launches=4)

# Nothing is made dense: neither the matrix, nor the product that it samples.
size = 10_000_000
places = rng.integers(0, size, (2, 500))
places[:, :100] = places[::-1, 100:200]
a = sp.coo_array((draw(500), tuple(places)), (size, size))
huge = sparse("DCSR")
text = f"""
#ij = affine_map<(i, j, k) -> (i, j)>
func.func @main(%a: {huge}) -> ({huge}, {huge}) {{
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %zero = arith.constant 0.0 : f32
  %n = tensor.dim %a, %c0 : {huge}
  %none = tensor.empty(%n, %n) : {huge}
  %square = linalg.matmul ins(%a, %a : {huge}, {huge}) outs(%none : {huge}) -> {huge}
  %empty = tensor.empty(%n, %n) : {MATRIX}
  %zeros = linalg.fill ins(%zero : f32) outs(%empty : {MATRIX}) -> {MATRIX}
  %depth = arith.constant dense<[1.0, 2.0, 4.0]> : tensor<3xf32>
  %dense = linalg.generic {{indexing_maps = [affine_map<(i, j, k) -> (k)>, #ij],
      iterator_types = ["parallel", "parallel", "reduction"]}}
      ins(%depth : tensor<3xf32>) outs(%zeros : {MATRIX}) {{
  ^bb0(%term: f32, %sum: f32):
    %next = arith.addf %sum, %term : f32
    linalg.yield %next : f32
  }} -> {MATRIX}
  %sampled = linalg.mul ins(%a, %dense : {huge}, {MATRIX}) outs(%none : {huge}) -> {huge}
  return %square, %sampled : {huge}, {huge}
}}"""
done = attempt(text, [a], "--output=square.mtx", "--output=sampled.mtx")
assert done.returncode == 0, done.stderr
# SciPy would need a position for each row.
used, (rows, columns) = np.unique(places, return_inverse=True)
small = sp.csr_array((a.data, (rows, columns)), (len(used),) * 2)
for name, expected in (("square", small @ small), ("sampled", small * 7)):
    got = scipy.io.mmread(folder / f"{name}.mtx")
    assert got.shape == a.shape
    at = np.searchsorted(used, got.row), np.searchsorted(used, got.col)
    assert (sp.csr_array((got.data, at), small.shape) != expected).nnz == 0
done = attempt(text, [a], "--output=square.npy", "--output=sampled.npy")
assert done.returncode == 1 and "write it to a .npz or .mtx file" in done.stderr, (
    done.stderr
)

# A solver's matrix stays on the device, and is sorted once, before the loop.
a, x = skewed(40, 40, 0.05), draw(40)
text = f"""func.func @main(%a: {sparse("CSC")}, %x: {VECTOR}, %steps: index) -> {VECTOR} {{
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %last = scf.for %step = %c0 to %steps step %c1 iter_args(%y = %x) -> {VECTOR} {{
    %next = linalg.matvec ins(%a, %y : {sparse("CSC")}, {VECTOR}) outs(%x : {VECTOR}) -> {VECTOR}
    scf.yield %next : {VECTOR}
  }}
  return %last : {VECTOR}
}}"""
once = run(text, [a, x, "1"], [a @ x + x])
thrice = run(text, [a, x, "3"], [a @ (a @ (a @ x + x) + x) + x])
assert len(thrice["launches"]) == len(once["launches"]) + 2 * 2
for direction in ("host_to_device_bytes", "device_to_host_bytes"):
    assert thrice[direction] == once[direction]
