# SciPy and Matrix Market files as they are saved, and damaged ones.
# REQUIRES: scipy
# RUN: %python %s %t

import gzip
import io

import numpy as np
import scipy.io
import scipy.sparse as sp
from harness import FORMATS, attempt, folder, run


def identity(types):
    names = ", ".join(f"%{number}" for number in range(len(types)))
    arguments = ", ".join(f"%{number}: {own}" for number, own in enumerate(types))
    arguments, names = arguments.replace("%", "%a"), names.replace("%", "%a")
    results = ", ".join(types)
    return (
        f"func.func @main({arguments}) -> ({results}) {{ return {names} : {results} }}"
    )


def write(name, contents):
    (folder / name).write_bytes(
        contents.encode() if isinstance(contents, str) else contents
    )
    return name


rng = np.random.default_rng(0)
places = tuple(rng.integers(0, 30, (2, 200)))
a = sp.coo_array((rng.integers(-9, 9, 200).astype("f8"), places), (32, 64))
unsorted = sp.csr_array((a.data, a.col, np.r_[0:200:10, [200] * 13]), a.shape)
band = sp.diags_array([1.0, 2, 3], offsets=[-3, 0, 40], shape=a.shape)
sp.save_npz(folder / "small.npz", a.astype("i2").tocsc(), compressed=True)
scipy.io.mmwrite(folder / "scipy.mtx", a)
inputs = [a, unsorted, a.tobsr((2, 4)), band, "small.npz", "scipy.mtx", a.toarray()]
expected = [a, unsorted, a, band, a, a, a]
types = [f"tensor<?x?xf64, #{name}>" for name in FORMATS]
run(identity(types), inputs, [matrix.toarray() for matrix in expected])

BANNER = "%%MatrixMarket matrix "
TEXTS = {
    "\ufeff%%matrixmarket MATRIX Coordinate Real General\r\n% a comment\r\n\r\n"
    "2 2 3\r\n 2\t1 +1.5E0\r\n\r\n1 2 -2\r\n% more\r\n2 1 1\r\n\r\n": [
        [0, -2],
        [2.5, 0],
    ],
    BANNER[1:] + "coordinate pattern symmetric\n2 2 2\n2 1\n2 2": [[0, 1], [1, 1]],
    BANNER + "coordinate integer skew-symmetric\n2 2 1\n2 1 7\n": [[0, -7], [7, 0]],
    BANNER + "array real symmetric\n2 2\n1\n2\n3\n": [[1, 2], [2, 3]],
    BANNER + "coordinate real general\n0 3 0\n": np.zeros((0, 3)),
}
names = [write(f"{number}.mtx", text) for number, text in enumerate(TEXTS)]
CSR = "tensor<?x?xf32, #CSR>"
run(identity([CSR] * len(TEXTS)), names, list(TEXTS.values()))


def refuse(name, message, own=CSR):
    done = attempt(identity([own]), [name])
    assert done.returncode == 1 and message in done.stderr, (message, done.stderr)
    assert "running on" not in done.stderr


REAL = BANNER + "coordinate real general\n"
for text, message in {
    REAL + "2 2 2\n1 1 1\n3 1 1\n": "line 4: row 3 is outside 1 to 2",
    REAL + "2 2 1\n1 0 1\n": "line 3: column 0 is outside 1 to 2",
    REAL + "2 2 3\n1 1 1\n": "line 3: the file is cut off: its header promises 3",
    REAL + "2 2 1\n1 1 1\n2 2 1\n": "line 4: the header promises only 1",
    REAL + "2 2 1\n1 1": "line 3: expected 3 numbers, found 2; the file is cut off",
    REAL + "2 2 1\n1 1 1,5\n": "line 3: the value is no number",
    REAL
    + "1 5000000000 1\n1 4294967297 1\n": "coordinates of level 1 reach 4294967296",
    REAL + "9000000000000000 1 0\n": "too large for this machine's memory",
    BANNER + "coordinate real symmetric\n2 3 0\n": "line 2: a symmetric matrix must be",
    BANNER + "coordinate complex general\n1 1 1\n1 1 1 2\n": "its values are complex",
    "": "line 1: expected a header",
}.items():
    refuse(write("bad.mtx", text), message)
name = write("bad.mtx", REAL + "1 1 1\n1 1 0.5\n")
refuse(name, "which is no integer of 32 bits", "tensor<?x?xi32, #CSR>")
refuse(name, "no multiple of the block's 16", "tensor<?x?xf32, #BSR>")
refuse(name, "expected size 2 in dimension 0", "tensor<2x2xf32, #CSR>")
for field, values, element, message in [
    (
        "real",
        [65520],
        "f16",
        "the value at index [0, 1] is 65520, which does not fit f16",
    ),
    ("integer", [4e4, 4e4], "f16", "the sum of the entries at index [0, 1] is 80000"),
    ("real", [1e308, 1e308], "f64", "does not fit f64"),
    ("real", ["1e400"], "f64", "line 3: the value is no number in the range of f64"),
    ("real", ["inf"], "f8E4M3FN", "does not fit f8E4M3FN"),
    ("integer", [100, 100], "i8", "is 200, which is no integer of 8 bits"),
    ("integer", [2**62, 2**62], "si64", "is no integer of 64 bits"),
    ("integer", [-1], "ui64", "is no unsigned integer of 64 bits"),
    ("unsigned-integer", [2**64 - 1], "si8", "is no integer of 8 bits"),
]:
    words = [int(value) if "integer" in field else value for value in values]
    text = f"{BANNER}coordinate {field} general\n1 2 {len(words)}\n"
    text += "".join(f"1 2 {word}\n" for word in words)
    for layout in "", ", #CSR":
        refuse(write("bad.mtx", text), message, f"tensor<?x?x{element}{layout}>")
refuse(write("bad.mtx.gz", gzip.compress(text.encode())[:-6]), "gzip data is cut off")

GOOD = {"format": b"csr", "shape": [2, 3], "indptr": [0, 1, 2], "indices": [0, 2]}


def archive(**changes):
    arrays = GOOD | {"data": [1.0, 2.0]} | changes
    file = io.BytesIO()
    np.savez(
        file, **{name: array for name, array in arrays.items() if array is not None}
    )
    return file.getvalue()


for contents, message in {
    archive(indices=[0, 3]): "element 1 of its array 'indices' is 3, which is outside",
    archive(indptr=[0, 2, 1]): "its array 'indptr' decreases at element 2",
    archive(indptr=[0, 1, 3]): "runs from 0 to 3, but 'indices' has 2 elements",
    archive(indptr=[0, 2]): "its array 'indptr' has 2 elements, expected 3",
    archive(data=[1.0]): "its array 'data' has 1 elements, expected 2",
    archive(format=None): "no array 'format'",
    archive(format="coo", row=[0, -1], col=[0, 0]): "its array 'row' is -1",
    archive()[:-30]: "it is cut off",
    archive().replace(
        np.float64(2).tobytes(), b"12345678"
    ): "its array 'data' is damaged",
}.items():
    refuse(write("bad.npz", contents), message)
