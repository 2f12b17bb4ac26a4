# Arrays of every dtype, order and format version come back as they went in.
# RUN: rm -rf %t && mkdir %t && cd %t && %python %s

import subprocess
from pathlib import Path

import numpy as np


def run_identity(types, inputs):
    names = ", ".join(f"%{n}" for n in range(len(types)))
    arguments = ", ".join(f"%{n}: {type_}" for n, type_ in enumerate(types))
    results = ", ".join(types)
    Path("identity.mlir").write_text(
        f"func.func @f({arguments}) -> ({results}) {{ return {names} : {results} }}"
    )
    command = ["raddle", "run", "identity.mlir"]
    for n, value in enumerate(inputs):
        Path(f"out{n}.npy").unlink(missing_ok=True)
        command += ["--input", value, "--output", f"out{n}.npy"]
    return subprocess.run(command, capture_output=True, text=True, check=False)


def round_trip(types, inputs):
    done = run_identity(types, inputs)
    assert done.returncode == 0, done.stderr
    return [np.load(f"out{n}.npy") for n in range(len(types))]


def refuses(type_, value, cause):
    done = run_identity([type_], [value])
    assert done.returncode == 1, done
    assert "identity.mlir:1:" in done.stderr and cause in done.stderr, done.stderr
    assert not Path("out0.npy").exists()


def save(name, array, version=None):
    with open(name, "wb") as file:
        np.lib.format.write_array(file, array, version)
    return name


DTYPES = {"i1": "?", "i8": "i1", "i16": "i2", "i32": "i4", "i64": "i8", "index": "i8"}
DTYPES |= {"ui8": "u1", "si16": "i2", "f16": "f2", "f32": "f4", "f64": "f8"}
DTYPES |= {"complex<f32>": "c8", "complex<f64>": "c16"}
values = np.arange(24).reshape(2, 3, 4) % 7
arrays = [
    (values * (1 + 2j) if dtype[0] == "c" else values).astype(dtype)
    for dtype in DTYPES.values()
]
for order, byte_order, version in [("C", "<", 1), ("F", "<", 2), ("F", ">", 3)]:
    inputs = [
        save(
            f"{n}.npy", x.astype(x.dtype.newbyteorder(byte_order), order), (version, 0)
        )
        for n, x in enumerate(arrays)
    ]
    outputs = round_trip([f"tensor<2x?x4x{name}>" for name in DTYPES], inputs)
    for got, expected in zip(outputs, arrays, strict=True):
        np.testing.assert_array_equal(got, expected, strict=True)

special = {
    "tensor<?xbf16>": np.array([0x3F80, 0xC000], "<u2").view("V2"),
    "tensor<?xf8E4M3FN>": np.array([0x38, 0xC0], "u1").view("V1"),
    "tensor<?xi4>": np.array([-8, -1, 7], "i1"),
    "tensor<?x3xf32>": np.zeros((0, 3), "f4"),
    "tensor<f32>": np.array(1.5, "f4"),
    "vector<2x3xi1>": np.array([[1, 0, 1], [0, 0, 1]], "?"),
    "vector<3x5xi16>": np.arange(15, dtype="i2").reshape(3, 5),
    "f64": np.array(-2.25),
}
inputs = [save(f"{n}.npy", x) for n, x in enumerate(special.values())]
for got, expected in zip(
    round_trip(list(special), inputs), special.values(), strict=True
):
    assert (got.dtype, got.shape) == (expected.dtype, expected.shape)
    assert got.tobytes() == expected.tobytes()

literals = [
    ("i1", "true", True),
    ("i8", "255", -1),
    ("i32", "010", 10),
    ("i64", "-9223372036854775808", -(2**63)),
    ("f16", "-1.5", -1.5),
    ("f32", "-inf", -np.inf),
    ("f64", "1e-3", 0.001),
    ("complex<f32>", "(1.5,-2)", 1.5 - 2j),
]
types, texts, expected = zip(*literals, strict=True)
assert tuple(x.item() for x in round_trip(types, texts)) == expected

types = ["tensor<?x50xf32>", "tensor<3x50xf32>"]
first, second = round_trip(types, ["random:3x50", "random"])
assert first.shape == (3, 50) and -1 <= first.min() < 0 < first.max() <= 1
assert (first != second).all()
np.testing.assert_array_equal(first, round_trip(types, ["random:3x50", "random"])[0])

good = Path(save("good.npy", np.zeros((2, 3), "f4"))).read_bytes()
for size, cause in [(0, "is empty"), (40, "cut off"), (len(good) - 1, "cut off")]:
    Path("cut.npy").write_bytes(good[:size])
    refuses("tensor<2x3xf32>", "cut.npy", cause)
np.savez("archive.npz", np.zeros(3), np.ones(3))
refuses("tensor<3xf64>", "archive.npz", "it has 2 arrays")
refuses("tensor<2x3xf32>", "absent.npy", "No such file")
refuses("tensor<2x3xf64>", "good.npy", "dtype float32, expected float64")
refuses("tensor<6xf32>", "good.npy", "rank 2 (shape 2x3), expected rank 1")
refuses("tensor<?x4xf32>", "good.npy", "expected size 4 in dimension 1")
refuses("tensor<?xf32>", save("text.npy", np.array(["a"])), "is not a numeric type")
refuses("tensor<?xi4>", save("wide.npy", np.array([16], "i1")), "does not fit in 4")
refuses("tensor<?xf32>", "random", "give a shape")
refuses("tensor<?x?xf32>", "random:9999999999x9999999999", "larger than")
refuses("i8", "256", "out of the type's range")
for type_, large in ("f16", "65520"), ("f8E4M3FN", "470"), ("f4E2M1FN", "7"):
    refuses(type_, large, "out of the type's range")
refuses("i32", "1.5", "expected an integer")
refuses("f32", "1,5", "expected a number")
