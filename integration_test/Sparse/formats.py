# Each file that SciPy or NumPy writes is read as they read it, and each output
# is what its name says.
# REQUIRES: scipy
# RUN: %python %s %t

import gzip

import numpy as np
import scipy.io
import scipy.sparse as sp
from harness import attempt, folder
from numpy.testing import assert_array_equal

a = np.array([[0, 1.5, 0], [-2, 0, 4]])
large = np.array([[0, 2**64 - 1], [2**63, 0]], "u8")
hermitian = np.array([[1, 2 - 1j], [2 + 1j, 0]])
edges = sp.coo_array(([True, True, False], ([0, 0, 1], [1, 1, 0])))
np.savez(folder / "one.npz", x=a)
sp.save_npz(folder / "a.npz", sp.csr_array(a))
sp.save_npz(folder / "large.npz", sp.csr_array(large))
sp.save_npz(folder / "edges.npz", edges)
scipy.io.mmwrite(folder / "large.mtx", large)
scipy.io.mmwrite(folder / "hermitian.mtx", hermitian)
scipy.io.mmwrite(folder / "column.mtx", a[1:].T)
scipy.io.mmwrite(folder / "scalar.mtx", [[2.5]])
with gzip.open(folder / "a.mtx.gz", "wb") as file:
    scipy.io.mmwrite(file, sp.coo_array(a))
np.save(folder / "cube.npy", cube := a.reshape(2, 1, 3))
CUBE = "#sparse_tensor.encoding<{map = (i, j, k) -> (k : compressed, i : dense, j : compressed)}>"

# The type, the input, the output's suffix, SciPy's format for it, and the values.
CASES = [
    ("?x?xf64, #CSR", "one.npz", "npz", "csr", a),
    ("?x?xf16, #CSC", "a.mtx.gz", "npz", "csc", a),
    ("?x?xf32, #DCSC", "a.npz", "npz", "coo", a),
    ("?x?xf32, #COO", "a.npz", "mtx.gz", "coo", a),
    (f"?x?x?xf64, {CUBE}", "cube.npy", "npz", "coo", cube),
    ("?x?xf32", "a.npz", "mtx", None, a),
    ("?x?xf32", "a.mtx.gz", "npz", None, a),
    ("?x?xui64, #CSR", "large.npz", "mtx", "coo", large),
    ("?x?xf64, #CSR", "large.npz", "npy", None, large.astype("f8")),
    ("?x?xui64", "large.mtx", "mtx.gz", None, large),
    ("?x?xi32, #CSR", "edges.npz", "npz", "csr", [[0, 1], [0, 0]]),
    ("?x?xi1, #CSR", "edges.npz", "npz", "csr", [[0, 1], [0, 0]]),
    ("?x?xcomplex<f32>", "hermitian.mtx", "mtx", None, hermitian),
    ("?xi8", "column.mtx", "npy", None, a[1]),
    ("f32", "scalar.mtx", "mtx", None, [[2.5]]),
]


def load(path, is_sparse):
    if ".mtx" in path.name:
        return scipy.io.mmread(path)
    if path.suffix == ".npz":
        return sp.load_npz(path) if is_sparse else np.load(path)["arr_0"]
    return np.load(path)


types = [f"tensor<{case[0]}>" for case in CASES]
arguments = ", ".join(f"%a{number}: {own}" for number, own in enumerate(types))
names = ", ".join(f"%a{number}" for number in range(len(types)))
results = ", ".join(types)
outputs = [folder / f"y{number}.{case[2]}" for number, case in enumerate(CASES)]
done = attempt(
    f"func.func @main({arguments}) -> ({results}) {{ return {names} : {results} }}",
    [case[1] for case in CASES],
    *(f"--output={path}" for path in outputs),
)
assert done.returncode == 0, done.stderr
for path, (*_, own, expected) in zip(outputs, CASES, strict=True):
    got = load(path, own is not None)
    assert getattr(got, "format", None) == own, path
    assert_array_equal(got.toarray() if own else got, expected, str(path))
