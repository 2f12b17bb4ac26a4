# The host's scalars reach kernels as parameters, and are not uploaded.
# RUN: %python %s %t

import json
import subprocess
import sys
from pathlib import Path

import numpy as np

folder = Path(sys.argv[1])
folder.mkdir(exist_ok=True)
rng = np.random.default_rng(0)


def check(source, inputs, want, launches, *flags, uploads=0):
    """`inputs` holds arrays and literals. `uploads` are the bytes beyond the
    arrays of tensors and memrefs."""
    (folder / "main.mlir").write_text(source)
    command = ["raddle", "run", "main.mlir", "--output", "y.npy", "--stats", "stats"]
    for number, value in enumerate(inputs):
        if isinstance(value, np.ndarray):
            np.save(folder / f"{number}.npy", value)
            uploads += value.nbytes
            value = f"{number}.npy"
        command += ["--input", str(value)]
    subprocess.run([*command, *flags], cwd=folder, check=True)
    np.testing.assert_array_equal(np.load(folder / "y.npy"), want)
    stats = json.loads((folder / "stats").read_text())
    assert stats["host_to_device_bytes"] == uploads, (stats, source)
    assert len(stats["launches"]) == launches, (stats["launches"], source)
    return stats


def integers(*shape):
    return rng.integers(-9, 9, shape).astype(np.int32)


def tables(shape, count, launches, *flags, rows=3, uploads=0):
    """Adds `count` tensors of distinct scalars to each row."""
    size = int(np.prod(shape))
    table = "tensor<" + "".join(f"{n}x" for n in shape) + "i32>"
    whole = table.replace("<", f"<{rows}x")
    lines = [f"%e = tensor.empty() : {whole}"]
    for n in range(size * count):
        lines.append(f"%s{n + 1} = arith.addi %s{n}, %s0 : i32")
    for n in range(count):
        names = ", ".join(f"%s{n * size + k}" for k in range(size))
        lines.append(f"""%t{n} = tensor.from_elements {names} : {table}
            %b{n} = linalg.broadcast ins(%t{n} : {table}) outs(%e : {whole})
                dimensions = [0]
            %x{n + 1} = arith.addi %x{n}, %b{n} : {whole}""")
    body = "\n".join(lines)
    source = f"""func.func @main(%x0: {whole}, %s0: i32) -> {whole} {{
        {body}
        return %x{count} : {whole}
    }}"""
    x = integers(rows, *shape)
    want = x + 3 * np.arange(1, size * count + 1).reshape(count, *shape).sum(0)
    check(source, [x, 3], want, launches, *flags, uploads=uploads)


for shape in ((), (4,), (3, 1, 7), (32,)):
    tables(shape, 1, 1)
tables((4,), 1, 3, "--plain")
# A longer list is stored once, where that costs less than picking from it.
tables((100,), 1, 1)
tables((100,), 1, 2, rows=10_000)
tables((400,), 1, 2)
# Together these would pass the limit on parameters. That one alone does.
tables((32,), 10, 3)
tables((600,), 1, 1, uploads=2400)

SIZES_AS_A_RESULT = """
func.func @main(%x: tensor<?x?xi32>) -> tensor<2xindex> {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %m = tensor.dim %x, %c0 : tensor<?x?xi32>
  %n = tensor.dim %x, %c1 : tensor<?x?xi32>
  %shape = tensor.from_elements %m, %n : tensor<2xindex>
  return %shape : tensor<2xindex>
}"""
check(SIZES_AS_A_RESULT, [integers(5, 7)], [5, 7], 1)

FACTOR = """
!points = tensor<40x2xi32>
func.func @main(%x: !points, %c: i32, %s: i32) -> !points {
  %zero = arith.constant 0 : i32
  %n = arith.subi %zero, %s : i32
  %turn = tensor.from_elements %c, %s, %n, %c : tensor<2x2xi32>
  %start = tensor.splat %c : !points
  %y = linalg.matmul ins(%x, %turn : !points, tensor<2x2xi32>)
      outs(%start : !points) -> !points
  return %y : !points
}"""
x = integers(40, 2)
check(FACTOR, [x, 2, 5], x @ [[2, 5], [-5, 2]] + 2, 1)

ALSO_READ_BY_THE_HOST = """
func.func @main(%x: tensor<2xi32>, %a: i32, %b: i32, %i: index) -> tensor<2xi32> {
  %t = tensor.from_elements %a, %b : tensor<2xi32>
  %one = tensor.extract %t[%i] : tensor<2xi32>
  %all = tensor.splat %one : tensor<2xi32>
  %sum = arith.addi %x, %t : tensor<2xi32>
  %y = arith.muli %sum, %all : tensor<2xi32>
  return %y : tensor<2xi32>
}"""
x = integers(2)
stats = check(ALSO_READ_BY_THE_HOST, [x, 2, 5, 1], (x + np.array([2, 5])) * 5, 1)
assert stats["device_to_host_bytes"] == 8

INSERTS = """
!t = tensor<?x6xi32>
func.func @main(%x: !t ATTRIBUTES, %a: i32, %b: i32, %i: index) -> !t {
  %c2 = arith.constant 2 : index
  %first = tensor.insert %a into %x[%i, %c2] : !t
  %other = tensor.insert %a into %first[%c2, %i] : !t
  %last = tensor.insert %b into %other[%i, %c2] : !t
  %y = arith.muli %last, %last : !t
  return %y : !t
}"""
x = integers(5, 6)
want = x.copy()
want[4, 2], want[2, 4] = 12, 11
check(INSERTS.replace("ATTRIBUTES", ""), [x, 11, 12, 4], want**2, 1)
# In place, one thread stores all three.
writable = INSERTS.replace("ATTRIBUTES", "{bufferization.writable = true}")
check(writable, [x, 11, 12, 4], want**2, 2)

STORES = """
func.func @main(%m: memref<4xcomplex<f32>>, %a: f32, %i: index) {
  %c0 = arith.constant 0 : index
  %z = complex.create %a, %a : complex<f32>
  memref.store %z, %m[%i] : memref<4xcomplex<f32>>
  %square = complex.mul %z, %z : complex<f32>
  memref.store %square, %m[%c0] : memref<4xcomplex<f32>>
  return
}"""
check(STORES, [np.ones(4, np.complex64), 2, 3], [8j, 1, 1, 2 + 2j], 1)

EACH_TRIP = """
func.func @main(%x: tensor<2xi32>, %n: index) -> tensor<2xi32> {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %one = arith.constant 1 : i32
  %y = scf.for %i = %c0 to %n step %c1 iter_args(%sum = %x) -> tensor<2xi32> {
    %trip = arith.index_cast %i : index to i32
    %step = tensor.from_elements %trip, %one : tensor<2xi32>
    %next = arith.addi %sum, %step : tensor<2xi32>
    scf.yield %next : tensor<2xi32>
  }
  return %y : tensor<2xi32>
}"""
check(EACH_TRIP, [np.zeros(2, np.int32), 4], [6, 4], 4)

VECTOR = """
func.func @main(%v: vector<2x3xi32>) -> tensor<2x3xi32> {
  %c0 = arith.constant 0 : index
  %e = tensor.empty() : tensor<2x3xi32>
  %w = arith.muli %v, %v : vector<2x3xi32>
  %y = vector.transfer_write %w, %e[%c0, %c0] : vector<2x3xi32>, tensor<2x3xi32>
  return %y : tensor<2x3xi32>
}"""
x = integers(2, 3)
check(VECTOR, [x], x**2, 1, uploads=-x.nbytes)
