# The short formulas keep the bound of docs/math.md, for every 16-bit argument.
# RUN: %python %s

import math

import numpy as np
from elementwise import apply

np.seterr(all="ignore")
FUNCTIONS = {"tanh": np.tanh, "erf": np.vectorize(math.erf), "log": np.log}
bits = np.arange(1 << 16, dtype=np.uint16)


def widen(array):
    if array.dtype.kind == "V":
        array = (array.view(np.uint16).astype(np.uint32) << 16).view(np.float32)
    return array.astype(np.float64)


def check(got, exact, digits, tiny, slack, what):
    """Half an ulp for the rounding, and 2^-14 of the value for the formula."""
    got, finite = widen(got), np.isfinite(exact)
    np.testing.assert_array_equal(got[~finite], exact[~finite], what)
    ulp = np.maximum(2 ** (np.floor(np.log2(abs(exact))) + 1 - digits), tiny)
    excess = abs(got - exact) - ulp / 2 - 2**-14 * abs(exact) - slack
    assert excess[finite].max() <= 0, (what, np.nanargmax(excess))


for t, x, digits, tiny in [
    ("f16", bits.view(np.float16), 11, 2.0**-24),
    ("bf16", bits.view("V2"), 8, 2.0**-133),
]:
    ops = [(t, f"%result = math.{name} %x : {t}") for name in FUNCTIONS]
    for got, name in zip(apply({"x": (t, x)}, ops), FUNCTIONS, strict=True):
        exact = FUNCTIONS[name](widen(x))
        check(got, exact, digits, tiny, 0, f"{name} in {t}")
        zeros = exact == 0
        assert (np.signbit(widen(got)) == np.signbit(exact))[zeros].all(), (name, t)

    # The tail of a GELU is a difference from 1, which may be off by 2^-22.
    body = (
        f"%w = arith.extf %x : {t} to f32\n%one = arith.constant 1.0 : f32\n"
        "%f = math.NAME %w : f32\n%sum = arith.addf %f, %one : f32\n"
        f"%result = arith.truncf %sum : f32 to {t}"
    )
    ops = [(t, body.replace("NAME", name)) for name in ("tanh", "erf")]
    for got, name in zip(apply({"x": (t, x)}, ops), ("tanh", "erf"), strict=True):
        exact = 1 + FUNCTIONS[name](widen(x))
        check(got, exact, digits, tiny, 2**-22, f"1 + {name} in {t}")
