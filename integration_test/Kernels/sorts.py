# raddle.sort against NumPy's stable sort: short rows that share a block, rows of several
# tiles, and the first few of each.
# REQUIRES: ml_dtypes
# RUN: %python %s

import ml_dtypes
import numpy as np
import raddle

rng = np.random.default_rng(0)
TYPES = {
    "f32": np.float32,
    "f64": np.float64,
    "f16": np.float16,
    "bf16": ml_dtypes.bfloat16,
    "i1": np.bool_,
    "i8": np.int8,
    "i32": np.int32,
    "i64": np.int64,
}


def build(element, words, rows="?", length="?", count="?"):
    first = "%k" if count == "?" else "%own"
    results = f"tensor<{rows}x{count}x{element}>, tensor<{rows}x{count}xi64>"
    source = f"tensor<{rows}x{length}x{element}>"
    return raddle.compile(f"""
    func.func @main(%x: {source}, %k: index) -> ({results}) {{
      %own = arith.constant {0 if count == "?" else count} : index
      %y, %at = raddle.sort {words} %x first {first} : {source} -> {results}
      return %y, %at : {results}
    }}""")


def draw(element, shape):
    """With many ties, and the type's extremes."""
    dtype = np.dtype(TYPES[element])
    if dtype.kind == "i":
        odd = [np.iinfo(dtype).min, np.iinfo(dtype).max]
    else:
        odd = [np.nan, -np.nan, np.inf, -np.inf, 0.0, -0.0]
    x = rng.integers(-100, 100, shape).astype(dtype)
    with np.errstate(invalid="ignore"):
        odd = np.array(odd).astype(dtype)
    return np.where(rng.random(shape) < 0.2, rng.choice(odd, shape), x)


def check(function, element, words, rows, length, count):
    x = draw(element, (rows, length))
    keys = x.view(f"u{x.itemsize}") if "unsigned" in words else x
    keys = keys.astype(np.float64) if element[0] != "i" else keys
    ranks = np.unique(keys, return_inverse=True)[1].reshape(x.shape)
    order = np.argsort(-ranks if "descending" in words else ranks, stable=True)
    y, at = function(x, count)
    np.testing.assert_array_equal(at, order[:, :count])
    assert y.tobytes() == np.take_along_axis(x, at, 1).tobytes()


SIZES = [(0, 5, 5), (3, 0, 0), (3, 7, 0), (700, 1, 1), (131, 9, 9), (37, 10, 3)]
SIZES += [(5, 300, 300), (2, 4608, 4608), (2, 4609, 4609), (1, 14000, 14000)]
SIZES += [(2, 14000, 50), (1, 30000, 1152), (2, 14000, 1153), (1, 14000, 5000)]
for element, words in ("f32", "descending"), ("i64", ""):
    function = build(element, words)
    for sizes in SIZES:
        check(function, element, words, *sizes)

for element, words, *sizes in [
    ("f32", "", 33, 20, 20),
    ("f32", "descending", 2, 9000, 1),
    ("f64", "descending", 2, 5000, 5000),
    ("f16", "", 3, 1000, 7),
    ("bf16", "descending", 1, 100, 100),
    ("i1", "unsigned", 2, 50, 50),
    ("i8", "descending", 2, 600, 600),
    ("i8", "unsigned", 2, 600, 600),
    ("i32", "unsigned descending", 2, 600, 600),
    ("i64", "unsigned", 2, 600, 600),
]:
    check(build(element, words, *sizes), element, words, *sizes)

try:
    function(np.zeros((2, 3), np.int64), 4)
    raise AssertionError("a count past the row is not refused")
except raddle.RunError as error:
    assert "the count is more than" in str(error), error
